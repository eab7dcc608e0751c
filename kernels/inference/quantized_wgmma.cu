// Packed weights on Hopper. It is a persistent kernel with the operands swapped: the tokens are
// wgmma's B, in shared memory, and the weights its A, which may be in registers.
#include "../common/tile_scheduler.cuh"
#include "../common/transposed.cuh"
#include "../hopper/pipeline.cuh"
#include "../hopper/staged_epilogue.cuh"
#include "../ptx/griddepcontrol.cuh"
#include "../ptx/setmaxnreg.cuh"
#include "../ptx/tma_4d.cuh"
#include "packed_weights.cuh"

// a · b, for two values in each word.
template <typename T>
__device__ unsigned multiply_pairs(unsigned a, unsigned b) {
    unsigned product;
    if constexpr (is_float16<T>) asm("mul.f16x2 %0, %1, %2;" : "=r"(product) : "r"(a), "r"(b));
    else asm("mul.bf16x2 %0, %1, %2;" : "=r"(product) : "r"(a), "r"(b));
    return product;
}

// All that a block needs for BK values of k. GROUPS is the most groups that those can touch.
template <typename T, int BM, int BN, int BK, int GROUPS, typename Weights>
struct PackedStage {
    static constexpr int STRIPS = BN / 16, TILES = BK / Weights::TILE_K;
    TmaTile<T, BM, true, BM < 64 ? BM : 64> x[BK / 64];
    Box<STRIPS * TILES * 4> codes;  // a tile is four of its rows
    Vector<bfloat16, 2> scales[STRIPS][GROUPS][8];
    static constexpr int BYTES = sizeof(x) + sizeof(codes) + sizeof(scales);

    // Those of a lane's two rows at k0 + kk, where the stage begins at k0.
    __device__ Vector<bfloat16, 2> scales_at(int strip, unsigned k0, int kk) const {
        const int group = (k0 + kk) / Weights::GROUP - k0 / Weights::GROUP;
        return scales[strip][GROUPS > 1 ? group : 0][threadIdx.x % 32 / 4];
    }

    // A warp's fragments for the 64 values of k from k0 + kk on: whole numbers, or SCALED ones.
    template <bool SCALED>
    __device__ void unpack(unsigned (&weights)[4][4], int strip, unsigned k0, int kk) {
        // A small scale would lose bits as a float16, so it takes a power of two from the codes.
        constexpr int SHIFT = SCALED && is_float16<T> ? Weights::BITS - 2 : 0;
        constexpr int TILE_K = Weights::TILE_K;
        const int lane = threadIdx.x % 32, place = lane % 8 * 4 + lane / 8;
        unsigned words[4], factors[2];
#pragma unroll
        for (int step = 0; step < 4; ++step, kk += 16) {
            if (kk % TILE_K == 0) {  // wgmma takes k in its true order, so four lanes trade words
                const int tile = strip * TILES + kk / TILE_K;
                ldmatrix<false>(words, codes.chunk(4 * tile + place / 8, place % 8));
            }
            unsigned (&regs)[4] = weights[step];
            unpack_fragment<T, Weights::BITS, SHIFT>(regs, words, kk % TILE_K / 16);
#pragma unroll
            for (int i = 0; i < 4 * SCALED; ++i) {
                if (i < 2 && (step == 0 || (step == 2 && Weights::GROUP % 64))) {
                    const T factor = round_to<T>(widen(scales_at(strip, k0, kk).at[i]) * (1 << SHIFT));
                    factors[i] = pack(factor, factor);
                }
                regs[i] = multiply_pairs<T>(regs[i], factors[i % 2]);
            }
            fence_operand(regs);
        }
    }
};

// The consumers of later turns hand their accumulators to those of the first, `apart` warps away,
// through their staging buffers.
template <int TURNS, int N, typename Buffer>
__device__ void add_up_turns(float (&acc)[N], Buffer* own, int turn, int apart) {
    static_assert(32 * sizeof(acc) <= sizeof(Buffer));
    const auto share = [&](int later) { return reinterpret_cast<float*>(own + later * apart); };
    const auto meet = [&] { asm volatile("bar.sync 15, %0;" :: "r"(32 * apart * TURNS) : "memory"); };
    const int lane = threadIdx.x % 32;
    if (turn > 0) for (int r = 0; r < N; ++r) share(0)[32 * r + lane] = acc[r];
    meet();  // wait until every share is there
#pragma unroll
    for (int later = 1; turn == 0 && later < TURNS; ++later) {
        for (int r = 0; r < N; ++r) acc[r] += share(later)[32 * r + lane];
    }
    meet();  // wait until they have been read
}

// A block takes BM tokens and BN rows of W, so each of its consumer warps has a strip. If those are
// too few to keep an SM busy, TURNS warps share a strip, and take the stages in turn. After them
// comes the producer: a warp, or a warpgroup if it has to give its registers away.
template <typename T, int BM, int BN, int BK, int STAGES, int TURNS, int GROUPS, int RESIDENT,
          bool C_BY_TMA, typename Weights, typename Out, int CONSUMERS = BN / 64 * TURNS,
          bool TRADE = BM == 256>
__global__ void __launch_bounds__(CONSUMERS * WARPGROUP + (TRADE ? WARPGROUP : 32), RESIDENT)
quantized_wgmma(const __grid_constant__ TensorMap a_map, const __grid_constant__ TensorMap b_map,
                const __grid_constant__ TensorMap scale_map, const __grid_constant__ TensorMap c_map,
                TileScheduler<BN, BM> scheduler, Transposed<Out> out) {
    using Stage = PackedStage<T, BM, BN, BK, GROUPS, Weights>;
    // So many neighbouring values of k are sure to share a scale. If there are registers for a sum
    // over each such part, the scales wait for those sums.
    constexpr int POWER = Weights::GROUP & -Weights::GROUP, PART_K = POWER < BK ? POWER : BK;
    constexpr bool IN_PARTS = BK / PART_K * BM <= 32;
    constexpr int SIDES = BM > 64 ? 2 : 1;
    struct Storage {
        Box<16> staging[4 * CONSUMERS][SIDES];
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

    const int warpgroup = warpgroup_index(), warp = threadIdx.x / 32;
    PipelineState<STAGES> state;

    if (warpgroup == CONSUMERS) {  // the producer
        if (TRADE && CONSUMERS == 2) setmaxnreg_dec<40>();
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
                Stage& stage = shared.stages[state.stage];
                const int k0 = k_tile * BK;
                tma_load_2d(&stage.codes, &strips, 0, k_tile * Stage::TILES * 4, full_barrier);
                tma_load_2d(stage.scales, &scale_map, k0 / Weights::GROUP * 8, strip, full_barrier);
#pragma unroll
                for (int kk = 0; kk < BK; kk += 64) {
                    stage.x[kk / 64].load(a_map, work.col, k0 + kk, full_barrier);
                }
            }
        });
    } else {  // a consumer
        if (TRADE && CONSUMERS == 2) setmaxnreg_inc<232>();
        const int turn = TURNS > 1 ? warpgroup / (BN / 64) : 0, strip = warp - turn * Stage::STRIPS;
        scheduler.for_each([&](WorkTile work) {
            wait_for_previous_kernel();
            float acc[BM / 2] = {};
            for (int k_tile = work.k_begin; k_tile < work.k_end; ++k_tile, state.advance()) {
                if (state.stage % TURNS != turn) continue;
                // region: mainloop
                pipeline.consumer_wait(state);
                Stage& stage = shared.stages[state.stage];
                unsigned weights[BK / 64][4][4];
                float parts[BK / PART_K][BM / 2];  // whole numbers times x, with no scale yet
#pragma unroll
                for (int i = 0; i < BK / 64; ++i) {
                    stage.template unpack<!IN_PARTS>(weights[i], strip, k_tile * BK, 64 * i);
                    wgmma_fence();
#pragma unroll
                    for (int step = 0; step < 4; ++step) {
                        const int kk = 64 * i + 16 * step;
                        const Descriptor x = stage.x[i].descriptor(0, 16 * step);
                        wgmma_from_registers<T, BM>(IN_PARTS ? parts[kk / PART_K] : acc,
                                                    weights[i][step], x, !IN_PARTS || kk % PART_K);
                    }
                    wgmma_commit_group();
                }
                wgmma_wait_group<0>();  // meanwhile the other warpgroups unpack
#pragma unroll
                for (int p = 0; IN_PARTS && p < BK / PART_K; ++p) {
                    const auto scales = stage.scales_at(strip, k_tile * BK, p * PART_K);
                    fence_operand(parts[p]);
#pragma unroll
                    for (int r = 0; r < BM / 2; ++r) acc[r] += widen(scales.at[r % 4 / 2]) * parts[p][r];
                }
                __syncwarp();  // wait until every lane has read its scales
                pipeline.consumer_release(state);
                // endregion
            }
            fence_operand(acc);
            if constexpr (TURNS > 1) add_up_turns<TURNS>(acc, shared.staging + warp, turn, Stage::STRIPS);
            if (turn > 0) return;
            if constexpr (C_BY_TMA) {
                using Staged = StagedEpilogue<BM, true, Transposed<Out>, Lone, SIDES>;
                Staged epilogue(out, c_map, shared.staging[warp]);
                epilogue.take(acc, 0, work.row + 64 * warpgroup, work.col);
                epilogue.flush();
            } else {
                store_accumulators(acc, out.slice(work.slice), work.row + 64 * warpgroup, work.col);
            }
        });
    }
}
