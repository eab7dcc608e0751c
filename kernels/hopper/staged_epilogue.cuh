// An epilogue that stores a finished tile of C bit by bit, while the warp computes the next tile.
#pragma once
#include "../common/no_batch.cuh"
#include "../ptx/ldmatrix.cuh"
#include "accumulators.cuh"
#include "tma_tile.cuh"

using StagingBuffer = Box<16>[2];  // a warp's two slots: TMA reads one while the warp fills the other

// A warp has 16 × BN outputs. They leave one box at a time, which is 128 bytes of each row, through
// a slot of its staging buffer, and from there BY_TMA if C's layout allows. As many boxes as fit
// SPARE_REGISTERS wait there unrounded, so their activation waits too.
//
// TUNED needs two more things from the kernel: a tensor map for a first box that is narrower than the
// others, and an mbarrier for each slot, into which TMA then brings the old C ahead of time.
// ALONE says that a warp cannot count on the other three of its warpgroup.
template <int BN, bool BY_TMA, typename Out, int SPARE_REGISTERS = 0, bool TUNED = false,
          bool ALONE = false, typename Matrix = NoBatch>
struct StagedEpilogue {
    using Acc = typename Out::Acc;
    using Result = typename Out::Result;
    using Value = typename Either<Out::INTEGER, Acc, float>::Type;  // between the epilogue's two steps
    static constexpr bool NARROW = sizeof(Result) == 2;
    static constexpr bool TURNED = BY_TMA && Out::ORDER == Order::col;  // the boxes are transposed
    static constexpr int BOX_COLS = NARROW ? 64 : 32, PER_BOX = BOX_COLS / 2;  // a thread's outputs
    static constexpr int WHOLE = NARROW || BY_TMA ? BN / BOX_COLS : 0;  // boxes
    static constexpr int ROOM = SPARE_REGISTERS > 0 ? SPARE_REGISTERS / PER_BOX : 0;
    static constexpr int HELD = ROOM < WHOLE ? ROOM : WHOLE;
    // The columns of the narrower box. Any that no box takes are stored from their registers.
    static constexpr int PARTIAL = (BY_TMA ? TUNED || TURNED : NARROW) ? BN % BOX_COLS : 0;
    static constexpr int BOXES = WHOLE + (PARTIAL > 0), STAGED = PARTIAL + WHOLE * BOX_COLS;
    static constexpr bool TOGETHER = TURNED && !ALONE;  // see `fill`
    static constexpr bool FETCHES = TUNED && BY_TMA && !Out::INTEGER;

    struct Boxes {
        int row, col, count;  // the warp's first row, the tile's first column, and the boxes left
        Matrix matrix;  // in a batch, the one that they belong to
    };
    struct Bias {
        float at[Out::BIAS_BY_ROW ? 2 : BN / 4];  // for a thread's rows or columns
    };
    const Out& epilogue;  // of the whole batch, if there is one
    const TensorMap &c_map, *const partial_map;
    Box<16>* const staging;
    const int slots;  // 1 or 2
    Mbarrier* const old_c_landed;
    const unsigned warp_index = __shfl_sync(~0u, threadIdx.x / 32, 0);  // see warpgroup_index
    Boxes waiting = {}, next = {};  // of the finished tile, and of the one that is being multiplied
    Value held[HELD ? HELD * PER_BOX : 1];
    int slot = 0, fetched = 0, phases = 0;  // `fetched` slots hold old values, or soon will

    __device__ StagedEpilogue(const Out& out, const TensorMap& c_map, Box<16>* staging, int slots = 2,
                              const TensorMap* partial_map = nullptr, Mbarrier* old_c_landed = nullptr)
        : epilogue(out), c_map(c_map), partial_map(partial_map), staging(staging), slots(slots),
          old_c_landed(old_c_landed) {
        if (FETCHES && out.reads_c() && elect_one()) {
            mbarrier_init(old_c_landed[0], 1), mbarrier_init(old_c_landed[1], 1);
        }
        __syncwarp();
    }

    // Says which outputs the warpgroup is about to compute.
    __device__ void begin(int first_row, int first_col, Matrix matrix = {}) {
        next = {first_row + 16 * warp(), first_col, BOXES, matrix};
    }

    // Comes after each of a tile's k-tiles. Warpgroups store in turn, so one of them is always free
    // to multiply. The first k-tiles store nothing, which gives the old C time to arrive.
    __device__ void store_some(int k_tile, int k_tiles) {
        if (!((HELD && waiting.count) | (FETCHES && epilogue.reads_c()))) return;  // one quick test
        fetch_old_c();
        if (HELD == 0 || waiting.count == 0) return;
        const bool last = k_tile + 1 == k_tiles;
        if (!last && (k_tile < 2 || (k_tile + warp_index / 4) % 2)) return;
#pragma unroll 1
        do store_held_box();
        while (last && waiting.count);
    }

    // Starts to load the tile's bias, which can arrive while the last wgmmas run.
    __device__ Bias load_bias() const {
        const int row = next.row + lane() / 4, col = next.col + lane() % 4 * 2;
        Bias bias;
#pragma unroll
        for (int i = 0; i < sizeof(Bias) / 4; ++i) {
            bias.at[i] = epilogue.bias_at(row, col, 8 * i, i / 2 * 8 + i % 2);
        }
        return bias;
    }

    // Takes a warpgroup's accumulators, which leaves their registers free for the next tile.
    __device__ void take(Acc (&acc)[BN / 2], const Bias& bias, int slice = 0) {
        const Out& out = select_matrix(epilogue, next.matrix);
        const int first_row = next.row - 16 * warp();
        if (STAGED == 0 || (Out::INTEGER && (out.alpha != 1 || out.reads_c()))) {
            store_accumulators(acc, out.slice(slice), first_row, next.col);
            for (Value& each : held) each = 0;  // so that the compiler sees that these were free
            return;
        }
        Value values[BN / 2];
        if (out.template factors_in_range<64, BN>(first_row, next.col)) {
            first_step(values, out.in_range(), acc, bias);
        } else {
            first_step(values, out, acc, bias);
        }

        // The compiler takes the next tile's first wgmma to read the accumulators, and so never frees
        // their registers. Writing to them lets the values that leave now use those.
#pragma unroll
        for (int i = 0; i < BN / 2; ++i) {
            const bool waits = STAGED / 2 - HELD * PER_BOX <= i && i < STAGED / 2;
            if (!waits) acc[i] = reinterpret_cast<Acc&>(values[i]);
        }
        waiting = next, next.count = 0;
        if constexpr (PARTIAL > 0) store_box<PARTIAL>(values);
        const Value* whole = values + PARTIAL / 2;
#pragma unroll
        for (int box = 0; box < WHOLE - HELD; ++box) store_box<BOX_COLS>(whole + box * PER_BOX);
        if constexpr (0 < STAGED && STAGED < BN) {
            const auto& rest = reinterpret_cast<const Value(&)[(BN - STAGED) / 2]>(values[STAGED / 2]);
            store_accumulators(rest, second_step(), first_row, next.col + STAGED);
        }
#pragma unroll
        for (int i = 0; i < HELD * PER_BOX; ++i) held[i] = whole[(WHOLE - HELD) * PER_BOX + i];
    }

    // Stores what is left. Shared memory must outlast the copies that read it.
    __device__ void flush() {
#pragma unroll 1
        while (HELD && waiting.count) store_held_box();
        if (BY_TMA) tma_store_wait<0>();
    }

private:
    __device__ static int lane() { return threadIdx.x % 32; }
    __device__ int warp() const { return warp_index % 4; }

    template <typename Step>
    __device__ void first_step(Value* values, const Step& out, const Acc* acc, const Bias& bias) const {
#pragma unroll
        for (int i = 0; i < BN / 2; ++i) {
            const int row = next.row + lane() / 4 + i / 2 % 2 * 8;
            const int col = next.col + i / 4 * 8 + lane() % 4 * 2 + i % 2;
            const float addend = bias.at[Out::BIAS_BY_ROW ? i / 2 % 2 : i / 4 * 2 + i % 2];
            if constexpr (Out::INTEGER) values[i] = acc[i];
            else values[i] = out.first_step(row, col, acc[i], addend);
        }
    }

    // What is left to do to a Value. Integers have no first step.
    __device__ auto second_step() const {
        auto out = select_matrix(epilogue, waiting.matrix);
        if constexpr (Out::INTEGER) return out.alpha = 1, out.beta = 0, out;  // now the compiler knows
        else return out.second_step();
    }

    // The first column of the first of these boxes.
    __device__ static int first_col(const Boxes& boxes) {
        return boxes.col + (PARTIAL && boxes.count == BOXES ? 0 : STAGED - boxes.count * BOX_COLS);
    }

    // What this warp has TMA copy of the first of these boxes. It may have no columns at all.
    struct Copy {
        const TensorMap& map;
        int x, y, cols;
    };
    __device__ Copy copy_of(const Boxes& boxes, bool partial) const {
        const int own = TOGETHER ? 16 * warp() : 0, usual = TOGETHER ? 16 : BOX_COLS;
        const int cols = partial ? min(max(PARTIAL - own, 0), usual) : usual;
        const int col = first_col(boxes) + own;
        const TensorMap& map = TUNED && cols < usual ? *partial_map : c_map;
        return {map, TURNED ? boxes.row - own : col, TURNED ? col : boxes.row, cols};
    }

    // Starts to bring the old values of the next boxes into the free slots.
    __device__ void fetch_old_c() {
        const int wanted = min(slots, waiting.count + next.count);
#pragma unroll 1
        for (; FETCHES && epilogue.reads_c() && fetched < wanted; ++fetched) {
            const bool finished = fetched < waiting.count;
            Boxes boxes = finished ? waiting : next;
            boxes.count -= finished ? fetched : fetched - waiting.count;
            const Copy copy = copy_of(boxes, PARTIAL && boxes.count == BOXES);
            const auto& map = select_matrix(copy.map, boxes.matrix);
            tma_store_wait<0>();
            if (elect_one()) {
                Mbarrier& landed = old_c_landed[slot ^ fetched];
                mbarrier_arrive_expect_tx(landed, (TOGETHER ? 64 : 16) * sizeof(Result) * copy.cols);
                if (copy.cols) tma_load_2d(&staging[slot ^ fetched], &map, copy.x, copy.y, landed);
            }
        }
    }

    // A variable cannot index registers, so this stores the first held box and moves the others up.
    __device__ void store_held_box() {
        store_box<BOX_COLS>(held);
#pragma unroll
        for (int i = PER_BOX; i < HELD * PER_BOX; ++i) held[i - PER_BOX] = held[i];
    }

    // Stores the next box of the waiting tile, which has COLS columns.
    template <int COLS>
    __device__ void store_box(const Value* values) {
        const auto out = second_step();
        const int col = first_col(waiting);
        if (FETCHES && out.reads_c()) {
            if (!fetched) fetch_old_c();
            mbarrier_wait(old_c_landed[slot], phases >> slot & 1);
            phases ^= 1 << slot, --fetched;
        } else if (BY_TMA) {
            if (slots == 2) tma_store_wait<1>();
            else tma_store_wait<0>();
        }
        if (TOGETHER) warpgroup_sync();  // wait until this slot of all four buffers has been read
        else __syncwarp();
        if (out.reads_c()) fill<COLS, FETCHES>(out, values, col);
        else fill<COLS, false>(out, values, col);  // a copy that the compiler rids of loads of C
        if (BY_TMA) fence_proxy_async();
        if (TOGETHER) warpgroup_sync();  // wait until every warp's part is there
        else __syncwarp();

        const Copy copy = copy_of(waiting, COLS < BOX_COLS);
        const auto& map = select_matrix(copy.map, waiting.matrix);
        if (!BY_TMA) copy_out<COLS>(out, col);
        else if (copy.cols == 0) tma_store_commit();  // so that every box still counts as one store
        else if (elect_one()) tma_store_2d(&map, copy.x, copy.y, &staging[slot]);
        slot ^= slots - 1, --waiting.count;
    }

    // Finishes the outputs and writes them to the slot, 16 columns at a time, and perhaps 8 at the end.
    template <int COLS, bool OLD_IN_SLOT, typename Step>
    __device__ void fill(const Step& out, const Value* values, int first_col) {
        using Pair = Vector<Result, 2>;
        const unsigned l = lane();
        char* const start = reinterpret_cast<char*>(&staging[slot]);
        auto chunk = [&](int r, int c) -> void* {  // TMA swizzles only rows of 128 bytes
            const bool packed = BY_TMA && COLS < BOX_COLS;
            return packed ? start + r * COLS * sizeof(Result) + 16 * c : staging[slot].chunk(r, c);
        };
#pragma unroll
        for (int i = 0; 16 * i < COLS; ++i) {
            const int pairs = 16 * i + 8 < COLS ? 4 : 2;
            void* address = chunk(l % 16, 2 * i + (pairs == 4 ? l / 16 : 0));
            // In a column-major C, a warp has only 32 bytes of a column, and TMA is slow on such short
            // rows. So the four warps fill each other's boxes, and each then stores 16 whole columns.
            const int column = l / 16 * 8 + l % 8, half = l / 8 % 2;
            Box<16>* storer = staging + (i - warp()) * slots + slot;
            if (TOGETHER) address = storer->chunk(column, 2 * warp() + half);
            else if (TURNED) address = start + 32 * (16 * i + column) + 16 * half;
            unsigned words[4] = {};  // of 16-bit results
            if constexpr (NARROW && OLD_IN_SLOT) ldmatrix<TURNED>(words, address);
            if (NARROW && OLD_IN_SLOT && pairs == 2) __syncwarp();  // two lanes have read each row
#pragma unroll
            for (int j = 0; j < pairs; ++j) {
                const int r = l / 4 + j % 2 * 8, c = 16 * i + j / 2 * 8 + l % 4 * 2;
                const int row = waiting.row + r, col = first_col + c;
                Pair* place = NARROW ? reinterpret_cast<Pair*>(&words[j])
                                     : static_cast<Pair*>(chunk(r, c / 4)) + l % 2;
                const Value* sums = values + 8 * i + 2 * j;
                Pair pair;
                if constexpr (OLD_IN_SLOT) {
                    const Pair old = *place;
                    pair = {out.value(row, col, sums[0], old.at[0]),
                            out.value(row, col + 1, sums[1], old.at[1])};
                } else {
                    pair = {out.value(row, col, sums[0]), out.value(row, col + 1, sums[1])};
                }
                if constexpr (NARROW) words[j] = pack(pair.at[0], pair.at[1]);
                else *place = pair;
            }
            if (NARROW && pairs == 4) stmatrix<TURNED>(address, words);
            else if (NARROW) stmatrix<TURNED, 2>(address, words);
        }
    }

    // Stores the slot without TMA, one value at a time. Neighbouring lanes write neighbours in C.
    template <int COLS, typename Step>
    __device__ void copy_out(const Step& out, int col) const {
        constexpr bool ACROSS = Out::ORDER == Order::row;
        const int row = waiting.row;
        if (!out.has(row, col)) return;
        const int r0 = ACROSS ? 0 : lane() % 16, c0 = ACROSS ? lane() : lane() / 16;
        Result* to = out.at(row + r0, col + c0);
#pragma unroll 4
        for (int line = 0; line < (ACROSS ? 16 : COLS); line += ACROSS ? 1 : 2) {
#pragma unroll
            for (int i = 0; i < (ACROSS ? COLS : 1); i += 32) {
                const unsigned r = r0 + ACROSS * line, c = c0 + (ACROSS ? i : line);
                const Result value = static_cast<const Result*>(staging[slot].chunk(r, c / 8))[c % 8];
                if (c < COLS && out.has(row + r, col + c)) to[i] = value;
            }
            to += int64(out.ld) * (ACROSS ? 1 : 2);
        }
    }
};
