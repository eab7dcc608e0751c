// Packed weights on Hopper, for many tokens: a persistent kernel with the operands swapped. Tokens are
// wgmma's B, in shared memory, and the weights its A, which may be in registers.
#include "../common/tile_scheduler.cuh"
#include "../common/transposed.cuh"
#include "../hopper/pipeline.cuh"
#include "../hopper/staged_epilogue.cuh"
#include "../ptx/griddepcontrol.cuh"
#include "../ptx/setmaxnreg.cuh"
#include "weight_scaler.cuh"

// Waits for the wgmmas that read a stage, and orders this lane's own loads before TMA's next writes
// to it. Either order is right. The fence costs least while the wgmmas run, but there it crashes
// CUDA 12's compiler.
__device__ inline void finish_reading_stage() {
#if __CUDACC_VER_MAJOR__ >= 13
    fence_proxy_async();
    wgmma_wait_group<0>();
#else
    wgmma_wait_group<0>();
    fence_proxy_async();
#endif
}

// Adds a strip's product for the stage that begins at k0. Each run of PART_K values of k has one
// scale, and gets a partial sum of its own, as in quantized_mma.cu.
template <typename T, int BM, int PART_K, typename Range, typename Stage>
__device__ void multiply_then_scale(float (&acc)[BM / 2], Stage& stage, int strip, int k0) {
    constexpr int BK = Stage::K, PARTS = BK / PART_K;
    unsigned weights[BK / 64][4][4];
    float parts[PARTS][BM / 2];  // whole numbers times x, with no scale yet
#pragma unroll
    for (int i = 0; i < BK / 64; ++i) {
        stage.template unpack<Range::SHIFT>(weights[i], strip, 64 * i);
        wgmma_fence();
#pragma unroll
        for (int step = 0; step < 4; ++step) {
            const int kk = 64 * i + 16 * step;
            const Descriptor x = stage.x[i].descriptor(0, 16 * step);
            wgmma_from_registers<T, BM>(parts[kk / PART_K], weights[i][step], x, kk % PART_K);
        }
        wgmma_commit_group();
    }
    Vector<bfloat16, 2> scales[PARTS];
#pragma unroll
    for (int p = 0; p < PARTS; ++p) scales[p] = stage.scales_at(strip, k0, p * PART_K);
    finish_reading_stage();  // meanwhile the other warpgroups unpack
#pragma unroll
    for (int p = 0; p < PARTS; ++p) {
        fence_operand(parts[p]);
#pragma unroll
        for (int r = 0; r < BM / 2; ++r) acc[r] += Range::scale(scales[p].at[r % 4 / 2]) * parts[p][r];
    }
}

// Adds a strip's product for the stage that begins at k0, with no partial sums: the weights are
// multiplied by their scales first. Each run of PART_K values of k has one scale.
template <typename T, int BM, int PART_K, typename Stage, typename Scaler>
__device__ void scale_then_multiply(float (&acc)[BM / 2], Stage& stage, int strip, int k0,
                                    Scaler& scaler) {
    constexpr int BK = Stage::K, PARTS = BK / PART_K;
    Vector<bfloat16, 2> scales[PARTS];
#pragma unroll
    for (int p = 0; p < PARTS; ++p) scales[p] = stage.scales_at(strip, k0, p * PART_K);
    unsigned weights[BK / 64][4][4];
#pragma unroll
    for (int i = 0; i < BK / 64; ++i) {
        stage.unpack(weights[i], strip, 64 * i);
#pragma unroll
        for (int step = 0; step < 4; ++step) {
            scaler.apply(weights[i][step], scales[(64 * i + 16 * step) / PART_K]);
            fence_operand(weights[i][step]);
        }
        wgmma_fence();
#pragma unroll
        for (int step = 0; step < 4; ++step) {
            const Descriptor x = stage.x[i].descriptor(0, 16 * step);
            wgmma_from_registers<T, BM>(acc, weights[i][step], x, true);
        }
        wgmma_commit_group();
    }
    bool exact = true;  // whether T could hold every scale
#pragma unroll
    for (int p = 0; p < PARTS; ++p) exact &= scaler.is_exact(scales[p]);
    exact = __all_sync(~0u, exact);
    finish_reading_stage();  // meanwhile the other warpgroups unpack
    if (__builtin_expect(!exact, false)) {
        fence_operand(acc);
        scaler.add_remainders(acc, stage, strip, k0);
        fence_operand(acc);
        fence_proxy_async();  // that has read the stage again
    }
}

// Where TURNS warps share a strip, those of the later turns hand their accumulators to the warp of
// the first turn, through their staging buffers. The warps of a strip are `stride` warps apart.
template <int TURNS, int N, typename Buffer>
__device__ void add_up_turns(float (&acc)[N], Buffer* own, int turn, int stride) {
    static_assert(32 * sizeof(acc) <= sizeof(Buffer));
    const auto buffer = [&](int later) { return reinterpret_cast<float*>(own + later * stride); };
    const auto sync_consumers = [&] {
        asm volatile("bar.sync 15, %0;" :: "r"(32 * stride * TURNS) : "memory");
    };
    const int lane = threadIdx.x % 32;
    if (turn > 0) for (int r = 0; r < N; ++r) buffer(0)[32 * r + lane] = acc[r];
    sync_consumers();  // wait until every partial sum is there
#pragma unroll
    for (int later = 1; turn == 0 && later < TURNS; ++later) {
        for (int r = 0; r < N; ++r) acc[r] += buffer(later)[32 * r + lane];
    }
    sync_consumers();  // wait until they have been read
}

// A block takes BM tokens and BN rows of W, and each of its consumer warps takes a strip of 16 rows.
// If that makes too few warps to keep an SM busy, TURNS warps share a strip, and take the stages in
// turn. The producer comes after the consumers. It is one warp, or a whole warpgroup if it has to
// give its registers to the consumers (REALLOC_REGS).
template <typename T, int BM, int BN, int BK, int STAGES, int TURNS, int GROUPS, int RESIDENT,
          bool C_BY_TMA, typename Weights, typename Out, int CONSUMERS = BN / 64 * TURNS,
          bool REALLOC_REGS = BM == 256>
__global__ void __launch_bounds__(CONSUMERS * WARPGROUP + (REALLOC_REGS ? WARPGROUP : 32), RESIDENT)
quantized_wgmma(const __grid_constant__ TensorMap a_map, const __grid_constant__ TensorMap b_map,
                const __grid_constant__ TensorMap scale_map, const __grid_constant__ TensorMap c_map,
                TileScheduler<BN, BM> scheduler, Transposed<Out> out) {
    using Stage = PackedStage<T, BM, BN, BK, GROUPS, Weights>;
    // Each run of PART_K values of k has one scale. If there are registers for a partial sum of
    // every run in a stage, the scales are applied to those sums, and otherwise to the weights.
    constexpr int PART_K = values_per_scale<Weights>(BK);
    constexpr bool PARTIAL_SUMS = BK / PART_K * BM <= 32;
    using Range = Headroom<T, Weights::BITS, PART_K>;

    // ---- Setup: lay out shared memory, and initialize the pipeline's barriers.
    constexpr int STAGING_BOXES = BM > 64 ? 2 : 1;
    struct Storage {
        Box<16> staging[4 * CONSUMERS][STAGING_BOXES];  // for each consumer warp's part of C
        Stage stages[STAGES];
        Pipeline<STAGES> pipeline;
    };
    Storage& shared = shared_storage<Storage>();
    auto& pipeline = shared.pipeline;
    if (threadIdx.x == 32) {
        prefetch_tensor_map(&a_map), prefetch_tensor_map(&b_map);
        prefetch_tensor_map(&scale_map), prefetch_tensor_map(&c_map);
    }
    pipeline.init(Stage::STRIPS);

    // The shuffle tells the compiler that all lanes agree, which saves small tiles some registers.
    const int warp = BM > 64 ? threadIdx.x / 32 : __shfl_sync(~0u, threadIdx.x / 32, 0);
    const int warpgroup = warpgroup_index();
    PipelineState<STAGES> state;  // goes on from one tile of C to the next

    if (warpgroup == CONSUMERS) {
        // ---- Producer: one thread has TMA copy tokens, codes and scales into each free stage.
        if (REALLOC_REGS && CONSUMERS == 2) setmaxnreg_dec<40>();
        if (threadIdx.x % WARPGROUP != 0) return;
        scheduler.for_each([&](WorkTile work) {
            const int strip = work.row / 16;
            const MatrixMap strips{&b_map, strip, 0};
            if (PDL) {  // the first weights can be on their way from DRAM during the wait
                tma_prefetch_2d(&strips, 0, work.k_begin * Stage::TILES * 4);
                tma_prefetch_2d(&scale_map, work.k_begin * BK / Weights::GROUP * 8, strip);
            }
            wait_for_previous_kernel();
            for (int k_tile = work.k_begin; k_tile < work.k_end; ++k_tile, state.advance()) {
                Mbarrier& full_barrier = pipeline.producer_acquire(state, Stage::BYTES);
                shared.stages[state.stage].load(a_map, b_map, scale_map, work.col, strip, k_tile,
                                                full_barrier);
            }
        });
    } else {
        if (REALLOC_REGS && CONSUMERS == 2) setmaxnreg_inc<232>();
        const int turn = TURNS > 1 ? warpgroup / (BN / 64) : 0, strip = warp - turn * Stage::STRIPS;
        scheduler.for_each([&](WorkTile work) {
            wait_for_previous_kernel();
            float acc[BM / 2] = {};

            // ---- Consumer, phase 1: in FP16, choose each row's boost from this warp's first stage.
            WeightScaler<T, Weights> scaler;
            if constexpr (!PARTIAL_SUMS && is_float16<T>) {
                int k_tile = work.k_begin;
                PipelineState<STAGES> first = state;
                for (; first.stage % TURNS != turn; first.advance()) ++k_tile;
                if (TURNS == 1 || k_tile < work.k_end) {
                    pipeline.consumer_wait(first);
                    scaler.choose_boosts(shared.stages[first.stage].scales_at(strip, k_tile * BK, 0));
                }
            }

            // ---- Consumer, phase 2: the mainloop unpacks and multiplies one stage after another.
            for (int k_tile = work.k_begin; k_tile < work.k_end; ++k_tile, state.advance()) {
                if (state.stage % TURNS != turn) continue;
                pipeline.consumer_wait(state);
                Stage& stage = shared.stages[state.stage];
                if constexpr (PARTIAL_SUMS) {
                    multiply_then_scale<T, BM, PART_K, Range>(acc, stage, strip, k_tile * BK);
                } else {
                    scale_then_multiply<T, BM, PART_K>(acc, stage, strip, k_tile * BK, scaler);
                }
                __syncwarp();  // wait until every lane has passed the proxy fence
                pipeline.consumer_release(state);
            }

            // ---- Consumer, phase 3: undo the powers of two, and add up the warps of each strip.
            fence_operand(acc);
            if constexpr (PARTIAL_SUMS) Range::restore(acc);
            else if (is_float16<T>) scaler.remove_boosts(acc);
            if constexpr (TURNS > 1) {
                add_up_turns<TURNS>(acc, shared.staging + warp, turn, Stage::STRIPS);
            }
            if (turn > 0) return;

            // ---- Consumer, phase 4: the epilogue stores C, by TMA if its type and layout allow.
            if constexpr (C_BY_TMA) {
                using Staged = StagedEpilogue<BM, true, Transposed<Out>>;
                Staged epilogue(out, c_map, shared.staging[warp], STAGING_BOXES);
                epilogue.begin(work.row + 64 * warpgroup, work.col);
                epilogue.take(acc, epilogue.load_bias());
                epilogue.flush();
            } else {
                store_accumulators(acc, out.slice(work.slice), work.row + 64 * warpgroup, work.col);
            }
        });
    }
}
