// A k-tile of A or B in shared memory, as TMA writes it and wgmma reads it.
#pragma once
#include "../common/shared_storage.cuh"
#include "../ptx/tma.cuh"
#include "../ptx/wgmma.cuh"

// What one TMA copy moves here: rows of 128 bytes, with the 128-byte swizzle. 16-byte chunk c of
// row r lies at place c ^ r % 8 in its row. The hardware takes r from bits 7 to 9 of the address,
// hence the alignment.
template <int ROWS>
struct alignas(1024) Box {
    char rows[ROWS][128];

    __device__ void* chunk(int r, int c) { return &rows[r][16 * (c ^ r % 8)]; }
};

// MN rows of A, or MN columns of B, by BK values of k. Boxes have 64 rows, if 64 divides MN.
// A box lies as it does in global memory: its rows run along k if the operand is K_MAJOR, and along
// m or n if not.
template <typename T, int MN, bool K_MAJOR, int ROWS = MN % 16 ? MN : MN % 64 ? MN / 2 : 64>
struct TmaTile {
    static constexpr int BK = 128 / sizeof(T), WGMMA_K = 32 / sizeof(T);
    static_assert(K_MAJOR || (sizeof(T) == 2 && ROWS == 64), "wgmma transposes only such boxes");
    Box<ROWS> boxes[MN / ROWS];

    // One thread calls this. The tile begins at row (of A) or column (of B) `first`, and at k0.
    template <typename Map>
    __device__ void load(const Map& map, int first, int k0, Mbarrier& barrier) {
#pragma unroll
        for (int i = 0; i < MN / ROWS; ++i) {
            const int mn = first + ROWS * i;
            tma_load_2d(&boxes[i], &map, K_MAJOR ? k0 : mn, K_MAJOR ? mn : k0, barrier);
        }
    }

    // The operand of one wgmma, which begins in this box and at k = kk.
    __device__ Descriptor descriptor(int box, int kk) const {
        const Descriptor start = make_descriptor(&boxes[box], sizeof(Box<64>), 8 * 128);
        return start + step(kk);
    }

    // How far a descriptor moves from k = 0 to k = kk.
    __device__ static int step(int kk) { return kk * (K_MAJOR ? int(sizeof(T)) : 128) / 16; }

    // `load`, for a tile that all the blocks of a cluster want. They take turns to fetch a box.
    template <int CLUSTER, typename Map>
    __device__ void load_multicast(const Map& map, int first, int k0, Mbarrier& barrier) {
        if (CLUSTER == 1) load(map, first, k0, barrier);
#pragma unroll
        for (int i = 0; i < MN / ROWS; ++i) {
            const int mn = first + ROWS * i;
            if (CLUSTER > 1 && i % CLUSTER == blockIdx.x % CLUSTER) {
                tma_load_2d_multicast(&boxes[i], &map, K_MAJOR ? k0 : mn, K_MAJOR ? mn : k0,
                                      barrier, (1 << CLUSTER) - 1);
            }
        }
    }
};

// All that a block needs for one k-tile.
template <typename T, bool A_K_MAJOR, bool B_K_MAJOR, int BM, int BN>
struct TmaStage {
    TmaTile<T, BM, A_K_MAJOR> a;
    TmaTile<T, BN, B_K_MAJOR> b;
    static constexpr int BK = decltype(a)::BK, WGMMA_K = decltype(a)::WGMMA_K;
};
