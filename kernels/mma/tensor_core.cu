// Tensor cores, fed from a pipeline of swizzled tiles that fills in the background. It is
// mma_tiles.cu with async_copy.cu's mainloop, for every narrow type and layout.
#include "../common/block_order.cuh"
#include "../common/shared_storage.cuh"
#include "batch_order.cuh"
#include "tile_loader.cuh"
#include "warp_mma.cuh"

template <typename T, bool A_K_MAJOR, bool B_K_MAJOR, int BM, int BN, int BK, int WM, int WN,
          int STAGES, typename Out, typename Tiles = BlockOrder,
          int THREADS = BM / WM * (BN / WN) * 32>
__global__ void __launch_bounds__(THREADS)
tensor_core(int m, int n, int k, const T* a, int lda, const T* b, int ldb,
            Tiles order, int k_per_slice, Out out) {
    if constexpr (!same_type<Tiles, BlockOrder>) order.move_to_matrix(a, b, out);  // in a batch
    using ATile = SharedTile<T, BM, BK, A_K_MAJOR>;
    using BTile = SharedTile<T, BN, BK, B_K_MAJOR>;
    using Warp = WarpMma<ATile, BTile, BN, WM, WN, typename Out::Acc>;
    constexpr int K_STEPS = BK / Warp::MMA_K, STAGE_BYTES = ATile::BYTES + BTile::BYTES;
    static_assert(STAGES >= 2 && K_STEPS >= 2, "one is multiplied while the next is fetched");
    char* stages = shared_storage<char[STAGES * STAGE_BYTES]>();  // (stage, A's tile and then B's)
    auto a_shared = [&](int stage) { return stages + stage * STAGE_BYTES; };
    auto b_shared = [&](int stage) { return a_shared(stage) + ATile::BYTES; };

    const auto [block_row, block_col] = order.template corner<BM, BN>(blockIdx.x);
    const int k_begin = blockIdx.z * k_per_slice, k_end = k_begin + min(k_per_slice, k - k_begin);
    TileLoader<ATile, THREADS> a_loader(a, lda, block_row, m, k_begin, k_end);
    TileLoader<BTile, THREADS> b_loader(b, ldb, block_col, n, k_begin, k_end);
    Warp warp;

    auto start = [&](int stage, int part, int parts) {
        a_loader.start(a_shared(stage), part, parts);
        b_loader.start(b_shared(stage), part, parts);
    };
    auto finish = [&](int stage) {
        a_loader.finish(a_shared(stage));
        b_loader.finish(b_shared(stage));
        cp_async_commit_group();
    };

    // The prologue fills all the stages but one.
    wait_for_previous_kernel();  // does nothing, unless this is a dependent launch (sm_90)
    for (int stage = 0; stage < STAGES - 1; ++stage) start(stage, 0, 1), finish(stage);
    cp_async_wait_group<STAGES - 2>();
    __syncthreads();  // wait until everyone's copies of the first tiles have landed

    int reading = 0, filling = STAGES - 1;
    auto fragments = warp.read(a_shared(0), b_shared(0), 0);
#pragma unroll 1
    for (int k0 = k_begin; k0 < k_end; k0 += BK) {  // the mainloop
#pragma unroll
        for (int k_step = 0; k_step < K_STEPS; ++k_step) {
            if (k_step == K_STEPS - 1) {  // the next fragments belong to the next tiles
                finish(filling);
                cp_async_wait_group<STAGES - 2>();
                __syncthreads();  // wait until the next tiles have landed and these are read
                filling = reading;
                reading = reading + 1 == STAGES ? 0 : reading + 1;
            }
            const int next_step = (k_step + 1) % K_STEPS;
            const auto next = warp.read(a_shared(reading), b_shared(reading), next_step);  // ldmatrix
            if (k_step < K_STEPS - 1) start(filling, k_step, K_STEPS - 1);  // a few cp.async
            warp.multiply(fragments);  // mma.sync
            fragments = next;
        }
    }

    cp_async_wait_group<0>();
    __syncthreads();  // wait until nobody fills or reads a stage, so that the epilogue can use them
    auto& staging = shared_storage<typename Warp::StagingBuffer[THREADS / 32]>();
    warp.store_staged(out.slice(blockIdx.z), block_row, block_col, staging[warp.warp]);
}
