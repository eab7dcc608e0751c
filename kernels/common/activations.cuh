// The functions that an epilogue can apply to each output. Each keeps NaN.
#pragma once
#include "numbers.cuh"

struct Activation {
    enum { none, relu, gelu, gelu_tanh, silu };
};

// x / (1 + e). Where e has overflowed, the quotient is the 0 that it should be.
__device__ inline double gated(double x, double e) { return x / (1 + e); }

__device__ inline float gated(float x, float e) {  // within 2 ulp, in three instructions
    float reciprocal;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(1 + e));
    return x * reciprocal;
}

// T is float or double.
template <int ACTIVATION, typename T>
__device__ T activate(T x) {
    if constexpr (ACTIVATION == Activation::relu) {
        return x < 0 ? T(0) : x;  // NaN is not < 0, so it stays
    } else if constexpr (ACTIVATION == Activation::gelu) {
        return T(0.5) * x * (1 + erf(x * T(0.70710678118654752)));
    } else if constexpr (ACTIVATION == Activation::gelu_tanh) {
        // With u = √(2/π) · (x + 0.044715 x³), the factor (1 + tanh u) / 2 is 1 / (1 + exp(−2u)).
        constexpr double LINEAR = -1.5957691216057308 * 1.4426950408889634;  // −2√(2/π) log₂e
        return gated(x, power_of_two(x * (T(LINEAR) + T(LINEAR * 0.044715) * (x * x))));
    } else if constexpr (ACTIVATION == Activation::silu) {
        return gated(x, exp(-x));
    } else {
        return x;
    }
}
