// The number types, under NumPy's names, and conversions between them. NVIDIA's own headers for
// the 16-bit types are slow to compile, and all that a GEMM needs of them fits on this page.
#pragma once
#include "arch.cuh"

struct float16 { unsigned short bits; };  // 5 bits of exponent, 10 of fraction
struct bfloat16 { unsigned short bits; };  // 8 and 7: the upper half of a float

using float32 = float;
using float64 = double;
using int8 = signed char;
using uint8 = unsigned char;
using int32 = int;
using uint32 = unsigned;
using int64 = long long;

struct float8_e4m3fn { unsigned char bits; };  // 4 bits of exponent, 3 of fraction, no infinity
struct float8_e5m2 { unsigned char bits; };  // 5 and 2: the upper half of a float16

// Stands for the operands' type where A is of one FP8 type and B of the other.
template <typename A, typename B> struct Mixed { unsigned char bits; };

template <typename T> struct Factors { using A = T; using B = T; };
template <typename A_, typename B_> struct Factors<Mixed<A_, B_>> { using A = A_; using B = B_; };

template <typename A, typename B> inline constexpr bool same_type = false;
template <typename A> inline constexpr bool same_type<A, A> = true;

template <bool FIRST, typename A, typename B> struct Either { using Type = A; };
template <typename A, typename B> struct Either<false, A, B> { using Type = B; };

template <typename T, typename A = typename Factors<T>::A>
inline constexpr bool is_float8 = same_type<A, float8_e4m3fn> || same_type<A, float8_e5m2>;

// The bits of an FP8 type's exponent. The fraction has the rest of 7.
template <typename T> inline constexpr int exponent_bits = same_type<T, float8_e5m2> ? 5 : 4;

// The types of <cuda_fp16.h> and <cuda_bf16.h> have the same bits, and serve wherever ours do.
struct __half;
struct __nv_bfloat16;
template <typename T>
inline constexpr bool is_float16 = same_type<T, float16> || same_type<T, __half>;
template <typename T>
inline constexpr bool is_bfloat16 = same_type<T, bfloat16> || same_type<T, __nv_bfloat16>;

// N neighbouring values that move in one instruction, and so must be aligned as a whole.
template <typename T, int N>
struct alignas(sizeof(T) * N) Vector {
    T at[N];
};

// A value as a type that C++ can compute with. Nothing is lost.
template <typename T>
__device__ auto widen(T x) {
    if constexpr (is_float16<T>) {
        float wide;
        asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(reinterpret_cast<unsigned short&>(x)));
        return wide;
    } else if constexpr (is_bfloat16<T>) {
        return __uint_as_float(unsigned(reinterpret_cast<unsigned short&>(x)) << 16);
    } else {
        return x;
    }
}

// Bytes 1 and 3 of a word, which are FP8 values, as two float16 values. Nothing is lost.
template <typename T>
__device__ unsigned widen_pair(unsigned word) {
    if constexpr (same_type<T, float8_e5m2>) return word & 0xff00ff00;
    // Moved into a float16's fields, e4m3's bits make a number that is 2⁸ times too small.
    const unsigned small = (word & 0x7f007f00) >> 1, signs = word & 0x80008000;
    const unsigned nans = small + 0x00800080 & 0x40004000;  // only NaN's seven ones carry this far
    unsigned wide;
    asm("mul.f16x2 %0, %1, %2;" : "=r"(wide) : "r"(signs | nans | small), "r"(0x5c005c00));  // 256
    return wide;
}

__device__ inline float widen(float8_e5m2 x) {
    unsigned short wide = reinterpret_cast<unsigned char&>(x) << 8;
    return widen(reinterpret_cast<float16&>(wide));
}

__device__ inline float widen(float8_e4m3fn x) {
    unsigned short wide = widen_pair<float8_e4m3fn>(reinterpret_cast<unsigned char&>(x) << 8);
    return widen(reinterpret_cast<float16&>(wide));
}

// The nearest value of type To; ties go to the even one. Integer types saturate.
template <typename To>
__device__ To round_to(float x) {
    if constexpr (is_float16<To>) {
        To narrow;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(reinterpret_cast<unsigned short&>(narrow)) : "f"(x));
        return narrow;
    } else if constexpr (is_bfloat16<To>) {
        To narrow;
        auto& upper = reinterpret_cast<unsigned short&>(narrow);
#if GEMM_ARCH >= 80
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(upper) : "f"(x));
#else
        const unsigned bits = __float_as_uint(x);
        upper = x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
        return narrow;
    } else if constexpr (same_type<To, int8>) {
        return min(max(__float2int_rn(x), -128), 127);
    } else if constexpr (same_type<To, uint8>) {
        return min(max(__float2int_rn(x), 0), 255);
    } else {
        static_assert(same_type<To, float>);
        return x;
    }
}

template <typename To>
__device__ To round_to(double x) {
    if constexpr (same_type<To, int32>) {
        return __double2int_rn(x);
    } else if constexpr (same_type<To, uint32>) {
        return __double2uint_rn(x);
    } else {
        static_assert(same_type<To, double>);
        return x;
    }
}

// Two 16-bit values in one register. `first` is in the low bits, and so comes first in memory.
template <typename T>
__device__ unsigned pack(T first, T second) {
    static_assert(sizeof(T) == 2);
    const unsigned low = reinterpret_cast<unsigned short&>(first);
    return low | unsigned(reinterpret_cast<unsigned short&>(second)) << 16;
}

// 2 to the power x, in one instruction. Results too small to be normal become 0.
__device__ inline float power_of_two(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

__device__ inline double power_of_two(double x) { return exp2(x); }

// The exponent in x's bits: that of the largest power of two up to |x|, if x is a normal number.
// Zero and subnormal numbers give one less than the smallest normal one.
__device__ inline int exponent_of(float x) { return (__float_as_int(x) >> 23 & 0xff) - 127; }
__device__ inline int exponent_of(double x) { return (__double2hiint(x) >> 20 & 0x7ff) - 1023; }

// 2^exponent, which must be a normal number of type Float.
template <typename Float = float>
__device__ Float two_to(int exponent) {
    if constexpr (same_type<Float, float>) return __int_as_float(exponent + 127 << 23);
    else return __hiloint2double(exponent + 1023 << 20, 0);
}

// A whole number modulo 2³². Every step is exact, whatever its size or sign.
__device__ inline unsigned wrap(double whole) {
    return __double2uint_rn(whole - floor(whole * 0x1p-32) * 0x1p32);
}

// a + b. Integers wrap, which C++ promises only for unsigned ones.
template <typename T>
__device__ T add(T a, T b) { return a + b; }
__device__ inline int32 add(int32 a, int32 b) { return uint32(a) + uint32(b); }
