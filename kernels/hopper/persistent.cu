// A persistent grid: one block stays on each SM and computes tile after tile. The next tile's
// loads and the last tile's stores then both overlap with multiplying.
#include "../common/tile_scheduler.cuh"
#include "../ptx/setmaxnreg.cuh"
#include "pipeline.cuh"
#include "staged_epilogue.cuh"

template <typename T, bool A_K_MAJOR, bool B_K_MAJOR, int BM, int BN, int STAGES,
          bool C_BY_TMA, typename Out, int CONSUMERS = BM / 64>
__global__ void __launch_bounds__((CONSUMERS + 1) * WARPGROUP, 1)
persistent(const __grid_constant__ TensorMap a_map, const __grid_constant__ TensorMap b_map,
           const __grid_constant__ TensorMap c_map, TileScheduler<BM, BN> scheduler, Out out) {
    using Stage = TmaStage<T, A_K_MAJOR, B_K_MAJOR, BM, BN>;
    struct Storage {
        StagingBuffer staging[4 * CONSUMERS];  // one for each consumer warp
        Stage stages[STAGES];
        Pipeline<STAGES> pipeline;
    };
    Storage& shared = shared_storage<Storage>();
    auto& pipeline = shared.pipeline;
    if (threadIdx.x == 32) {
        prefetch_tensor_map(&a_map), prefetch_tensor_map(&b_map), prefetch_tensor_map(&c_map);
    }
    pipeline.init(4 * CONSUMERS);

    const int warpgroup = warpgroup_index();
    PipelineState<STAGES> state;  // goes on from one tile of C to the next

    if (warpgroup == CONSUMERS) {  // the producer
        // Three warpgroups start with 168 registers a thread. This one gives most of its own away.
        if (CONSUMERS == 2) setmaxnreg_dec<40>();
        if (threadIdx.x % WARPGROUP != 0) return;
        scheduler.for_each([&](WorkTile work) {
            for (int k_tile = work.k_begin; k_tile < work.k_end; ++k_tile, state.advance()) {
                Mbarrier& full_barrier = pipeline.producer_acquire(state, sizeof(Stage));
                Stage& stage = shared.stages[state.stage];
                const int k0 = k_tile * Stage::BK;
                stage.a.load(a_map, work.row, k0, full_barrier);
                stage.b.load(b_map, work.col, k0, full_barrier);
            }
        });
    } else {  // a consumer
        if (CONSUMERS == 2) setmaxnreg_inc<232>();
        constexpr int SPARE_REGISTERS = 192 - BN / 2;  // in which a part of the last tile can wait
        StagedEpilogue<BN, C_BY_TMA, Out, SPARE_REGISTERS> epilogue(out, c_map,
                                                                    shared.staging[threadIdx.x / 32]);
        float acc[BN / 2];  // this thread's share of its warpgroup's 64 × BN outputs
        scheduler.for_each([&](WorkTile work) {
            epilogue.begin(work.row + 64 * warpgroup, work.col);
            PipelineState<STAGES> previous;
            for (int k_tile = work.k_begin; k_tile < work.k_end; ++k_tile, state.advance()) {
                pipeline.consumer_wait(state);
                const Stage& stage = shared.stages[state.stage];
                const bool begun = k_tile > work.k_begin;
                wgmma_fence();
#pragma unroll
                for (int kk = 0; kk < Stage::BK; kk += Stage::WGMMA_K) {
                    const Descriptor a = stage.a.descriptor(warpgroup, kk);
                    const Descriptor b = stage.b.descriptor(0, kk);
                    wgmma_mma_async<T, BN, A_K_MAJOR, B_K_MAJOR>(acc, a, b, begun || kk > 0);
                }
                wgmma_commit_group();
                wgmma_wait_group<1>();  // the newest stay under way, so the tensor cores never idle
                if (begun) pipeline.consumer_release(previous);
                previous = state;
                // The last tile of C leaves bit by bit.
                epilogue.store_some(k_tile - work.k_begin, work.k_end - work.k_begin);
            }
            const auto bias = epilogue.load_bias();
            wgmma_wait_group<0>();
            pipeline.consumer_release(previous);
            fence_operand(acc);
            epilogue.take(acc, bias, work.slice);
        });
        epilogue.flush();
    }
}
