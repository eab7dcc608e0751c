// FP64 on the tensor cores. The pipeline is that of tensor_core.cu. But a double takes two
// registers, so a warp reads only one fragment of A ahead, and not a whole k-step's.
#include "../common/block_order.cuh"
#include "../common/epilogue.cuh"
#include "../common/shared_storage.cuh"
#include "../ptx/dmma.cuh"
#include "batch_order.cuh"
#include "tile_loader.cuh"

// Reads fragments a double at a time, since ldmatrix would give each lane half of one. A pass serves
// 16 lanes, which want 32 bytes from each of four rows of the tile, whichever its major.
template <typename Tile, int MN, int K>  // a fragment spans MN rows of A, or columns of B
struct DoubleReader {
    using Fragment = Vector<double, MN * K / 32>;
    unsigned start;  // this lane's offset for the warp's first fragment

    // `first` is the warp's first row of A's tile, or first column of B's.
    __device__ DoubleReader(unsigned first, unsigned lane)
        : start(Tile::K_MAJOR ? Tile::offset(first + lane / 4, lane % 4)
                              : Tile::offset(lane % 4, first + lane / 4)) {}

    // The warp's fragment number `index`, for one k-step.
    __device__ Fragment read(char* tile, int index, int k_step) const {
        Fragment fragment;
#pragma unroll
        for (int i = 0; i < MN * K / 32; ++i) {
            const int mn = index * MN + i * 8 % MN, kk = k_step * K + i * 8 / MN * 4;
            char* from = Tile::K_MAJOR ? Tile::at(tile, start, mn, kk) : Tile::at(tile, start, kk, mn);
            fragment.at[i] = *reinterpret_cast<const double*>(from);
        }
        return fragment;
    }
};

template <bool A_K_MAJOR, bool B_K_MAJOR, int BM, int BN, int BK, int WM, int WN, int MMA_K,
          int STAGES, typename Out, typename Tiles = BlockOrder,
          int THREADS = BM / WM * (BN / WN) * 32>
__global__ void __launch_bounds__(THREADS)
dmma(int m, int n, int k, const double* a, int lda, const double* b, int ldb,
     Tiles order, int k_per_slice, Out out) {
    if constexpr (!same_type<Tiles, BlockOrder>) order.move_to_matrix(a, b, out);  // in a batch
    using ATile = SharedTile<double, BM, BK, A_K_MAJOR>;
    using BTile = SharedTile<double, BN, BK, B_K_MAJOR>;
    using AReader = DoubleReader<ATile, 16, MMA_K>;
    using BReader = DoubleReader<BTile, 8, MMA_K>;
    constexpr int DOWN = WM / 16, ACROSS = WN / 8;  // a warp's grid of 16 × 8 tiles
    constexpr int STEPS = BK / MMA_K * DOWN;  // a step is one row of that grid, for one k-step
    constexpr int STAGE_BYTES = ATile::BYTES + BTile::BYTES;
    static_assert(STAGES >= 2 && STEPS >= 2, "one is multiplied while the next is fetched");
    char* stages = shared_storage<char[STAGES * STAGE_BYTES]>();  // (stage, A's tile and then B's)
    auto a_shared = [&](int stage) { return stages + stage * STAGE_BYTES; };
    auto b_shared = [&](int stage) { return a_shared(stage) + ATile::BYTES; };

    const auto [block_row, block_col] = order.template corner<BM, BN>(blockIdx.x);
    const int k_begin = blockIdx.z * k_per_slice, k_end = k_begin + min(k_per_slice, k - k_begin);
    TileLoader<ATile, THREADS> a_loader(a, lda, block_row, m, k_begin, k_end);
    TileLoader<BTile, THREADS> b_loader(b, ldb, block_col, n, k_begin, k_end);
    const unsigned warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const unsigned first_row = warp / (BN / WN) * WM, first_col = warp % (BN / WN) * WN;
    const AReader a_reader(first_row, lane);
    const BReader b_reader(first_col, lane);

    auto start = [&](int stage, int part, int parts) {
        a_loader.start(a_shared(stage), part, parts);
        b_loader.start(b_shared(stage), part, parts);
    };
    auto finish = [&](int stage) {
        a_loader.finish(a_shared(stage));
        b_loader.finish(b_shared(stage));
        cp_async_commit_group();
    };

    // The prologue fills all the stages but one, and reads the first step's fragments.
    for (int stage = 0; stage < STAGES - 1; ++stage) start(stage, 0, 1), finish(stage);
    cp_async_wait_group<STAGES - 2>();
    __syncthreads();  // wait until everyone's copies of the first tiles have landed
    typename AReader::Fragment a_regs = a_reader.read(a_shared(0), 0, 0);
    typename BReader::Fragment b_regs[ACROSS];
#pragma unroll
    for (int j = 0; j < ACROSS; ++j) b_regs[j] = b_reader.read(b_shared(0), j, 0);

    double acc[DOWN][ACROSS][4] = {};
    int reading = 0, filling = STAGES - 1;
#pragma unroll 1
    for (int k0 = k_begin; k0 < k_end; k0 += BK) {
#pragma unroll
        for (int step = 0; step < STEPS; ++step) {
            if (step == STEPS - 1) {  // the next fragments belong to the next tiles
                finish(filling);
                cp_async_wait_group<STAGES - 2>();
                __syncthreads();  // wait until the next tiles have landed and these are read
                filling = reading;
                reading = reading + 1 == STAGES ? 0 : reading + 1;
            }
            const int next_row = (step + 1) % DOWN, next_k_step = (step + 1) % STEPS / DOWN;
            const auto a_next = a_reader.read(a_shared(reading), next_row, next_k_step);
            if (step < STEPS - 1) start(filling, step, STEPS - 1);  // a few cp.async
#pragma unroll
            for (int j = 0; j < ACROSS; ++j) {
                mma_f64<MMA_K>(acc[step % DOWN][j], a_regs.at, b_regs[j].at);
                // After its last use, a fragment of B gives its registers to the next k-step's.
                if (next_row == 0) b_regs[j] = b_reader.read(b_shared(reading), j, next_k_step);
            }
            a_regs = a_next;
        }
    }
    cp_async_wait_group<0>();

    // A group's four lanes hold 64 neighbouring bytes of a row, and the eight groups 64 of a column.
    // So the stores fill their sectors whichever way C lies, with no staging buffer.
    const Out to = out.slice(blockIdx.z);
    const int row = block_row + first_row + lane / 4, col = block_col + first_col + lane % 4 * 2;
#pragma unroll
    for (int i = 0; i < 2 * DOWN; ++i) {
#pragma unroll
        for (int j = 0; j < ACROSS; ++j) {
            to.template store<2>(row + 8 * i, col + 8 * j, &acc[i / 2][j][i % 2 * 2]);
        }
    }
}
