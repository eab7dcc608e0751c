// Split-K with no second kernel. The blocks of a cluster each take a slice of K for the same tile,
// and add up their accumulators in each other's shared memory.
#pragma once
#include "../ptx/st_async.cuh"

// A block's tile is STRIPS by ACROSS fragments of 16 × 8 accumulators. Each fragment has an owner
// among the blocks, and comes to it in a share from each of the TURNS warps of each block.
template <int CLUSTER, int TURNS, int STRIPS, int ACROSS>
struct ClusterSum {
    static constexpr int FRAGMENTS = STRIPS * ACROSS, SHARES = CLUSTER * TURNS;
    static_assert(FRAGMENTS >= CLUSTER, "every block waits for shares, and so outlasts them");
    float4 shares[(FRAGMENTS + CLUSTER - 1) / CLUSTER][SHARES][32];
    Mbarrier landed;

    __device__ static int rank() { return blockIdx.x % CLUSTER; }

    __device__ static int owned() { return (FRAGMENTS - rank() + CLUSTER - 1) / CLUSTER; }

    // One thread calls this, ahead of a cluster barrier.
    __device__ void init() {
        mbarrier_init(landed, CLUSTER > 1 ? 1 : 32 * STRIPS * TURNS);
        if (CLUSTER > 1) mbarrier_arrive_expect_tx(landed, owned() * sizeof(shares[0]));
    }

    // A warp sends its strip's accumulators to their owners.
    __device__ void send(const float (&acc)[4 * ACROSS], int strip, int turn) {
#pragma unroll
        for (int j = 0; j < ACROSS; ++j) {
            const int fragment = strip * ACROSS + j;
            const float4 share = {acc[4 * j], acc[4 * j + 1], acc[4 * j + 2], acc[4 * j + 3]};
            float4& place = shares[fragment / CLUSTER][rank() * TURNS + turn][threadIdx.x % 32];
            if (CLUSTER > 1) st_async(place, share, landed, fragment % CLUSTER);
            else place = share;
        }
        if (CLUSTER == 1) mbarrier_arrive(landed);
    }

    // The same warps then finish this block's fragments. The order of the additions is fixed.
    template <typename Out>
    __device__ void store(const Out& out, int first_row, int first_col) {
        const int lane = threadIdx.x % 32;
        for (int i = threadIdx.x / 32; i < owned(); i += STRIPS * TURNS) {
            mbarrier_wait(landed, 0);
            float total[4] = {};
#pragma unroll
            for (int other = 0; other < SHARES; ++other) {
                const float4 share = shares[i][other][lane];
                total[0] += share.x, total[1] += share.y, total[2] += share.z, total[3] += share.w;
            }
            const int fragment = i * CLUSTER + rank();
            const int row = first_row + fragment / ACROSS * 16 + lane / 4;
            const int col = first_col + fragment % ACROSS * 8 + lane % 4 * 2;
            out.template store<2>(row, col, total);
            out.template store<2>(row + 8, col, total + 2);
        }
    }
};
