// The tensor cores sum FP8 products with too few bits. So they sum only a k-tile, and the FP32 units
// add that to the accumulators, which is called promotion.
#pragma once
#include "../ptx/wgmma.cuh"

// acc += the product of a stage's tiles. While one warpgroup adds, the other has the tensor cores.
// `a` and `b` describe the warpgroup's K-major tiles.
template <typename T, int BN>
__device__ void multiply_and_promote(float (&acc)[BN / 2], Descriptor a, Descriptor b) {
    constexpr int WIDTH = BN == 256 ? 128 : BN;  // there are no registers for 256 columns twice
#pragma unroll
    for (int first_col = 0; first_col < BN; first_col += WIDTH) {
        float part[WIDTH / 2];
        wgmma_fence();
#pragma unroll
        for (int byte = 0; byte < 128; byte += 32) {  // along k. A descriptor counts in 16 bytes
            const Descriptor b_part = b + (128 * first_col + byte) / 16;
            wgmma_mma_async<T, WIDTH, true, true>(part, a + byte / 16, b_part, byte > 0);
        }
        wgmma_commit_group();
        wgmma_wait_group<0>();
        fence_operand(part);
#pragma unroll
        for (int i = 0; i < WIDTH / 2; ++i) acc[first_col / 2 + i] += part[i];
        fence_operand(acc);  // or the next wgmma may start first, and need registers of its own
    }
}
