// The epilogue turns a finished accumulator into an element of C, in every kernel after the ladder.
//     C = activation(alpha · scale_a · scale_b · acc + beta · C + bias)
#pragma once
#include "../ptx/griddepcontrol.cuh"
#include "activations.cuh"
#include "numbers.cuh"

enum class Order { row, col };  // row-major or column-major

enum class Scales { none, one, each };  // one factor, or one for each row of A or column of B

struct ScalePointers {
    const float *a, *b;  // (rows) and (cols), or a single value
};
struct NoScales {};

// Acc is the accumulator's type, Result is C's, and Bias is the bias's. C's address, its leading
// dimension and the length of its contiguous side are all multiples of VECTOR elements, so such a
// vector is wholly inside C or wholly outside.
template <typename Acc_, typename Result_, Order ORDER_, int VECTOR_, bool BIAS, int ACTIVATION,
          Scales SCALE_A = Scales::none, Scales SCALE_B = Scales::none, typename Bias = Acc_,
          bool IN_RANGE = false>
struct Epilogue {
    using Acc = Acc_;
    using Result = Result_;
    static constexpr Order ORDER = ORDER_;
    static constexpr int VECTOR = VECTOR_;
    static constexpr bool INTEGER = same_type<Result, int32> || same_type<Result, uint32>;
    using Scale = typename Either<INTEGER || same_type<Result, double>, double, float>::Type;
    static constexpr bool SCALED = SCALE_A != Scales::none || SCALE_B != Scales::none;

    Result* c;
    const Bias* bias;  // (cols)
    Scale alpha, beta;
    int rows, cols, ld;  // of C, or of a padded slice of the split-K workspace
    typename Either<SCALED, ScalePointers, NoScales>::Type scales;

    __device__ bool has(int row, int col) const { return row < rows && col < cols; }

    __device__ Result* at(int row, int col) const {
        return c + (ORDER == Order::row ? int64(row) * ld + col : int64(col) * ld + row);
    }

    // The same epilogue for one slice of a split-K workspace. Slice 0 is this one.
    __device__ Epilogue slice(int index) const {
        Epilogue moved = *this;
        moved.c += int64(index) * (ORDER == Order::row ? rows : cols) * ld;
        return moved;
    }

    // The same epilogue for another matrix of a batch, given its `Offsets`.
    template <typename At>
    __device__ Epilogue matrix(const At& at) const {
        Epilogue moved = *this;
        moved.c += at.c;
        if constexpr (SCALED) moved.scales.a += at.scale_a, moved.scales.b += at.scale_b;
        return moved;
    }

    // Calls visit(scale) for the scale of A and the scale of B that belong to C[row, col]. All the
    // terms of its sum share these two, so they can wait until the sum is done.
    template <typename Visit>
    __device__ void for_each_scale(int row, int col, Visit visit) const {
        if constexpr (SCALE_A == Scales::one) visit(read_only(scales.a));
        if constexpr (SCALE_B == Scales::one) visit(read_only(scales.b));
        if constexpr (SCALE_A == Scales::each) visit(read_only(scales.a + min(row, rows - 1)));
        if constexpr (SCALE_B == Scales::each) visit(read_only(scales.b + min(col, cols - 1)));
    }

    // What multiplies the accumulator of C[row, col].
    __device__ Scale factor(int row, int col) const {
        Scale x = alpha;
        for_each_scale(row, col, [&](Scale scale) { x *= scale; });
        return x;
    }

    // Scales can take `factor` out of range, unless a kernel has checked that they do not.
    static constexpr bool SPLITS_FACTOR = SCALED && !IN_RANGE;

    // factor(row, col) · acc, even if the factor alone would overflow or underflow. Each of its
    // terms is split into a power of two near its square root, and the rest. The two products then
    // each have half the exponent, and take acc to the result in two steps of the same direction.
    // That serves factors of up to 2^250.
    __device__ Scale times_factor(Scale acc, int row, int col) const {
        if constexpr (!SPLITS_FACTOR) return factor(row, col) * acc;
        Scale root = 1, rest = 1;
        const auto split = [&](Scale term) {
            int exponent = exponent_of(term);
            // Every subnormal number reads as 2^-127, which would make the two steps unequal, and
            // one of them could underflow. A result of 16 bits is too coarse to show that loss.
            if constexpr (same_type<Result, float32>) {
                if (exponent == -127) exponent = exponent_of(term * 0x1p24f) - 24;
            }
            const int half = exponent >> 1;
            root *= two_to<Scale>(half), rest *= term * two_to<Scale>(-half);
        };
        split(alpha);
        for_each_scale(row, col, split);
        return acc * root * rest;
    }

    // Whether `factor` is sure to stay in range for these ROWS × COLS outputs, as it does for any
    // ordinary scales. The whole warp must call it.
    template <int ROWS, int COLS>
    __device__ bool factors_in_range(int first_row, int first_col) const {
        if constexpr (!SCALED) return true;
        bool moderate = true;
        const auto check = [&](Scale term, Scale limit) {
            moderate &= (term == 0) | (fabs(term) >= 1 / limit) & (fabs(term) <= limit);
        };
        check(alpha, 0x1p26f);  // with two scales, the product is then within 2^±126
#pragma unroll
        for (int done = 0; done < ROWS || done < COLS; done += 32) {
            const int lane = threadIdx.x % 32;
            for_each_scale(first_row + (done < ROWS ? done : 0) + lane,
                           first_col + (done < COLS ? done : 0) + lane,
                           [&](Scale scale) { check(scale, 0x1p50f); });
        }
        return __all_sync(~0u, moderate);
    }

    // The same epilogue for outputs that have passed that check. It saves the splitting.
    __device__ auto in_range() const {
        using Checked =
            Epilogue<Acc, Result, ORDER, VECTOR, BIAS, ACTIVATION, SCALE_A, SCALE_B, Bias, true>;
        return Checked{c, bias, alpha, beta, rows, cols, ld, scales};
    }

    // With beta == 0 the old value is never read: it may be NaN, and 0 · NaN is NaN.
    __device__ bool reads_c() const { return beta != 0; }

    // The arithmetic for C[row, col]. `old` is its old value, and both that and the bias may be zero.
    __device__ Result finish(Acc acc, Result old, Bias bias_value, int row = 0, int col = 0) const {
        if constexpr (INTEGER) {
            if (alpha == floor(alpha) && beta == floor(beta)) {  // exact, and wraps as acc does
                const Result x = wrap(alpha) * acc + wrap(beta) * old + bias_value;
                return ACTIVATION == Activation::relu && x <= 0 ? 0 : x;
            }
        }
        Scale x = times_factor(acc, row, col);  // which is alpha · acc, if there are no scales
        if (reads_c()) x += beta * Scale(widen(old));
        if (BIAS) x += Scale(widen(bias_value));
        return round_to<Result>(activate<ACTIVATION>(x));
    }

    // What C[row, col] should become, for a kernel that stores it by other means.
    __device__ Result value(int row, int col, Acc acc) const {
        return value(row, col, acc, reads_c() && has(row, col) ? *at(row, col) : Result{});
    }

    // The same, for a kernel that has fetched the old value itself.
    __device__ Result value(int row, int col, Acc acc, Result old) const {
        if constexpr (BIAS && sizeof(Bias) == 2) {
            // With no condition on the load, the compiler loads and widens each value only once
            // for all of a thread's rows. Outputs past the last column are never stored.
            return finish(acc, old, read_only(bias + min(col, cols - 1)), row, col);
        } else {
            return finish(acc, old, BIAS && col < cols ? read_only(bias + col) : Bias{}, row, col);
        }
    }

    // A kernel may do the arithmetic in two steps, and keep floats between them. The first step is
    // factor · acc + bias. The second is this epilogue, which takes those floats as its accumulators.
    __device__ auto second_step() const {
        using Second = Epilogue<Scale, Result, ORDER, VECTOR, false, ACTIVATION>;
        return Second{c, nullptr, 1, beta, rows, cols, ld};
    }

    __device__ Scale first_step(int row, int col, Acc acc, Scale bias_value) const {
        return BIAS ? times_factor(acc, row, col) + bias_value : times_factor(acc, row, col);
    }

    // The bias of C[row + down, col + across]. Constant offsets cost no arithmetic on addresses.
    __device__ Scale bias_at(int row, int col, int down, int across) const {
        return widen(BIAS && across < cols - col ? read_only(bias + col + across) : Bias{});
    }

    static constexpr bool BIAS_BY_ROW = false;  // it is true if the operands are swapped

    // acc[0] to acc[N - 1] go to neighbours in a row (or in a column, if ALONG says so), of
    // which the first is at a multiple of N. Those outside C are dropped.
    template <int N = 1, Order ALONG = Order::row>
    __device__ void store(int row, int col, const Acc* acc) const {
        constexpr int WIDTH = ALONG != ORDER ? 1 : N < VECTOR ? N : VECTOR;
        constexpr int ACROSS = ALONG == Order::row, DOWN = !ACROSS;
#pragma unroll
        for (int i = 0; i < N; i += WIDTH) {
            if (!has(row + i * DOWN, col + i * ACROSS)) continue;
            auto* to =
                reinterpret_cast<Vector<Result, WIDTH>*>(at(row + i * DOWN, col + i * ACROSS));
            Vector<Result, WIDTH> values = {};
            if (reads_c()) values = *to;
#pragma unroll
            for (int j = 0; j < WIDTH; ++j) {
                const int down = (i + j) * DOWN, across = (i + j) * ACROSS;
                const Bias bias_value = BIAS ? read_only(bias + col + across) : Bias{};
                values.at[j] = finish(acc[i + j], values.at[j], bias_value, row + down, col + across);
            }
            *to = values;
        }
    }
};
