// Copies an operand that a kernel cannot read in its present layout, into rows of 16-byte chunks.
#include "../common/batch.cuh"
#include "../ptx/griddepcontrol.cuh"

// Bits is an unsigned type of the elements' size. `from` is stored as `rows` of `cols`, and `to`
// is the same or its TRANSPOSE. A block passes one tile through shared memory, so that both its
// loads and its stores are coalesced. In the batch, `from` counts as A and `to` as C.
template <typename Bits, bool TRANSPOSE, int TILE, int THREADS, int AXES>
__global__ void __launch_bounds__(THREADS)
copy_operand(const Bits* from, int from_ld, Bits* to, int to_ld, int rows, int cols,
             Batch<AXES> batch) {
    constexpr int PER_CHUNK = 16 / sizeof(Bits), CHUNKS = TILE / PER_CHUNK;  // in a row of the tile
    constexpr int PAD = sizeof(Bits) < 4 ? 4 / sizeof(Bits) : 1;  // a word, against bank conflicts
    __shared__ __align__(8) Bits tile[TILE][TILE + PAD];  // it lies as `to` does
    const unsigned down = (rows + TILE - 1) / TILE, across = (cols + TILE - 1) / TILE;
    const Offsets at = batch.offsets(blockIdx.x / across / down);
    const int top = blockIdx.x / across % down * TILE, left = blockIdx.x % across * TILE;
    const int r0 = threadIdx.x / TILE, c = threadIdx.x % TILE;
    constexpr int STEP = THREADS / TILE;
    wait_for_previous_kernel();
    from += at.a + min(left + c, cols - 1);  // past an edge, read the last row or column again
#pragma unroll
    for (int done = 0; done < TILE; done += STEP) {
        const int r = r0 + done;
        const Bits value = read_only(from + int64(min(top + r, rows - 1)) * from_ld);
        (TRANSPOSE ? tile[c][r] : tile[r][c]) = value;
    }
    __syncthreads();  // wait until the tile is complete

    const int to_top = TRANSPOSE ? left : top, to_rows = TRANSPOSE ? cols : rows;
    const int to_left = TRANSPOSE ? top : left, to_cols = TRANSPOSE ? rows : cols;
#pragma unroll
    for (int done = 0; done < TILE * CHUNKS; done += THREADS) {
        const int row = (done + threadIdx.x) / CHUNKS, col = threadIdx.x % CHUNKS * PER_CHUNK;
        if (to_top + row >= to_rows || to_left + col >= to_cols) continue;
        const unsigned* words = reinterpret_cast<const unsigned*>(&tile[row][col]);
        Bits* chunk = to + at.c + int64(to_top + row) * to_ld + to_left + col;
        __stwb(reinterpret_cast<uint4*>(chunk), {words[0], words[1], words[2], words[3]});
    }
}
