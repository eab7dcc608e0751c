// The softmax of a warp's 16 rows of scores, taken one tile of keys at a time.
//
// mma.sync and wgmma lay their accumulators out alike, so this serves both kernels. A lane holds
// parts of two rows, 8 apart, and shares each with the three other lanes of its group of four:
//
//     acc[i]    row lane / 4 + 8 · (i / 2 % 2)    column 8 · (i / 4) + 2 · (lane % 4) + i % 2
#pragma once
#include "../common/numbers.cuh"

__device__ inline float minus_infinity() { return __uint_as_float(0xff800000); }

// region: mask
// Hides the keys that do not exist and, if CAUSAL, those that come after the query. Their scores
// become minus infinity, so that their weights become 0.
template <bool CAUSAL, int COUNT>
__device__ void mask(float (&scores)[COUNT], int first_query, int first_key, int keys) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
        const int query = first_query + lane / 4 + i / 2 % 2 * 8;
        const int last_key = CAUSAL ? min(query, keys - 1) : keys - 1;
        if (i / 4 * 8 + i % 2 > last_key - first_key - lane % 4 * 2) scores[i] = minus_infinity();
    }
}

// Rounds the weights of 16 keys to FP16. In this order they are a fragment of A.
__device__ inline void to_fragment(unsigned (&fragment)[4], const float* weights) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const float first = weights[2 * i], second = weights[2 * i + 1];
#if GEMM_ARCH >= 80  // one instruction rounds and packs both
        asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(fragment[i]) : "f"(first), "f"(second));
#else
        fragment[i] = pack(round_to<float16>(first), round_to<float16>(second));
#endif
    }
}
// endregion

// region: softmax
template <int D>  // the head size
struct OnlineSoftmax {
    // exp(x / √D) is 2 to the power x · SCALE, where SCALE is log₂ e / √D.
    static constexpr float SCALE = 1.44269504f / (D == 64 ? 8.0f : 11.3137085f);
    static_assert(D == 64 || D == 128);

    float maximum[2] = {minus_infinity(), minus_infinity()};  // of each row's scores so far
    float sum[2] = {};  // of this lane's weights so far
    float correction[2];  // what the last `update` multiplied the earlier weights by

    // Turns a tile's scores into weights. The first tile must have a key that is not hidden.
    template <int COUNT>
    __device__ void update(float (&scores)[COUNT]) {
#pragma unroll
        for (int row = 0; row < 2; ++row) {
            float largest = maximum[row];
#pragma unroll
            for (int i = 2 * row; i < COUNT; i += 4) {
                largest = fmaxf(largest, fmaxf(scores[i], scores[i + 1]));
            }
            largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, 1));
            largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, 2));
            correction[row] = power_of_two((maximum[row] - largest) * SCALE);
            maximum[row] = largest;
            sum[row] *= correction[row];
        }
#pragma unroll
        for (int i = 0; i < COUNT; ++i) {
            // Subtracting first makes the largest weight exactly 1, however large the scores are.
            scores[i] = power_of_two((scores[i] - maximum[i / 2 % 2]) * SCALE);
            sum[i / 2 % 2] += scores[i];
        }
    }

    // Whether the last `update` raised the maximum of any of the warp's rows.
    __device__ bool maximum_rose() const {
        return !__all_sync(~0u, correction[0] == 1 && correction[1] == 1);
    }

    // Brings the weighted sum of the earlier tiles' values to the new maximum.
    __device__ void rescale(float (&acc)[D / 2]) const {
#pragma unroll
        for (int i = 0; i < D / 2; ++i) acc[i] *= correction[i / 2 % 2];
    }

    // Divides by the sum of the weights, and stores those of the 16 rows that exist.
    __device__ void store(const float (&acc)[D / 2], float16* out, int first_query, int queries) {
        const int lane = threadIdx.x % 32;
#pragma unroll
        for (int row = 0; row < 2; ++row) {
            sum[row] += __shfl_xor_sync(~0u, sum[row], 1);
            sum[row] += __shfl_xor_sync(~0u, sum[row], 2);
            const float factor = __fdividef(1, sum[row]);
            const int query = first_query + lane / 4 + 8 * row;
            if (query >= queries) continue;
            auto* pairs = reinterpret_cast<unsigned*>(out + size_t(query) * D);
#pragma unroll
            for (int i = 2 * row; i < D / 2; i += 4) {
                pairs[i / 4 * 4 + lane % 4] =
                    pack(round_to<float16>(acc[i] * factor), round_to<float16>(acc[i + 1] * factor));
            }
        }
    }
};
// endregion
