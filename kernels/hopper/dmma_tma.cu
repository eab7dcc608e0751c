// FP64 on Hopper's tensor cores. wgmma has no FP64, so the consumers of hopper.cu's pipeline read their
// fragments with ordinary loads and multiply with mma.sync. No warp ever waits for another consumer.
#include "../common/epilogue.cuh"
#include "../ptx/dmma.cuh"
#include "../ptx/setmaxnreg.cuh"
#include "cluster_split_k.cuh"

// One value from a square of 16 rows of A (or columns of B) by 16 values of k, which takes 2 KB. A lane
// reads two of the rows, 8 apart, at four values of k. The sum may take k in any order, and this order
// avoids bank conflicts in TMA's swizzle, whichever way the square lies.
template <bool K_MAJOR>
__device__ double read_square(const char* square, int half, int which_k) {
    const unsigned mn = threadIdx.x % 32 / 4 + 8 * half, member = threadIdx.x % 4;
    const unsigned k = member % 2 + member / 2 * 8 + 2 * (which_k ^ member);
    const unsigned row = K_MAJOR ? mn : k, col = K_MAJOR ? k : mn;
    return *reinterpret_cast<const double*>(square + 128 * row + (8 * col ^ row % 8 * 16));
}

template <bool A_K_MAJOR, bool B_K_MAJOR, int BM, int BN, int WM, int WN, bool DIVIDES_K, typename Out,
          typename Scheduler = TileScheduler<1, 1>, int WARPS = BM / WM * (BN / WN)>
__global__ void __launch_bounds__(32 * WARPS + 128, 1)
dmma_tma(const __grid_constant__ TensorMap a_map, const __grid_constant__ TensorMap b_map,
         Scheduler scheduler, int stages, Out out) {
    constexpr int DOWN = WM / 16, ACROSS = WN / 8;  // a warp's fragments of 16 × 8 outputs
    if (threadIdx.x == 32) prefetch_tensor_map(&a_map), prefetch_tensor_map(&b_map);
    const ClusterPipeline<double, A_K_MAJOR, B_K_MAJOR, BM, BN, DIVIDES_K> pipeline(stages, WARPS);

    const unsigned warp = __shfl_sync(~0u, threadIdx.x / 32, 0), lane = threadIdx.x % 32;
    if (warp >= WARPS) {
        if (WARPS == 8) setmaxnreg_dec<40>();
        pipeline.produce(a_map, b_map, scheduler, 4);
        return;
    }
    if (WARPS == 8) setmaxnreg_inc<232>();
    const unsigned first_row = warp / (BN / WN) * WM, first_col = warp % (BN / WN) * WN;
    StageCursor cursor{stages};
    for (unsigned number = cluster_index(); number < scheduler.count(); number += cluster_count()) {
        const auto work = block_work<BM, BN, DIVIDES_K>(scheduler, number);
        wait_for_previous_kernel();
        double acc[DOWN][ACROSS][4] = {};
#pragma unroll 1
        for (int k_tile = work.k_begin; k_tile < work.k_end; ++k_tile, cursor.advance()) {
            const char* a_tile = pipeline.consumer_wait(cursor) + 128 * first_row;
            const char* b_tile = a_tile + 128 * (BM + first_col - first_row);
#pragma unroll
            for (int which_k = 0; which_k < 4; which_k += 2) {
                double a_regs[DOWN][4], b_regs[ACROSS][2];
#pragma unroll
                for (int i = 0; i < 4 * DOWN; ++i) {
                    a_regs[i / 4][i % 4] =
                        read_square<A_K_MAJOR>(a_tile + i / 4 * 2048, i % 2, which_k + i / 2 % 2);
                }
#pragma unroll
                for (int j = 0; j < 2 * ACROSS; ++j) {
                    b_regs[j / 2][j % 2] =
                        read_square<B_K_MAJOR>(b_tile + j / 4 * 2048, j / 2 % 2, which_k + j % 2);
                }
#pragma unroll
                for (int i = 0; i < DOWN * ACROSS; ++i) {
                    mma_f64<8>(acc[i / ACROSS][i % ACROSS], a_regs[i / ACROSS], b_regs[i % ACROSS]);
                }
            }
            fence_proxy_async();
            __syncwarp();  // wait until every lane has passed the proxy fence
            pipeline.consumer_release(cursor.stage);
        }
        if constexpr (DIVIDES_K) {
            auto& all = reinterpret_cast<double(&)[WM * WN / 32]>(acc);
            if (!sum_over_cluster(all, pipeline.first_stage, pipeline.barriers)) return;
        }

        const Out to = select_matrix(out, work.c).slice(work.slice);
        const int row = work.row + first_row + lane / 4, col = work.col + first_col + lane % 4 * 2;
#pragma unroll
        for (int i = 0; i < 2 * DOWN; ++i) {
#pragma unroll
            for (int j = 0; j < ACROSS; ++j) {
                to.template store<2>(row + 8 * i, col + 8 * j, &acc[i / 2][j][i % 2 * 2]);
            }
        }
    }
}
