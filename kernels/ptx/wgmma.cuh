// wgmma (sm_90a): the four warps of a warpgroup multiply 64 × 16 by 16 × N, straight from shared
// memory and in the background.
#pragma once
#include "../common/numbers.cuh"
#include "mbarrier.cuh"

constexpr int WARPGROUP = 128;  // threads

// The shuffle tells the compiler that the whole warp agrees, which makes descriptors cheaper.
__device__ inline int warpgroup_index() { return __shfl_sync(~0u, threadIdx.x / WARPGROUP, 0); }

// region: descriptor
// Where an operand lies in shared memory, in rows of 128 swizzled bytes. Addresses and distances
// count in units of 16 bytes:
//
//     bits  0 to 13   its start
//     bits 16 to 29   the leading byte offset: if M- or N-major, to the next 128 bytes of m or n
//     bits 32 to 45   the stride byte offset: from one group of 8 rows to the next
//     bits 62 to 63   the swizzle: 1 for 128 bytes
using Descriptor = unsigned long long;

__device__ inline Descriptor make_descriptor(const void* start, Descriptor leading_bytes,
                                             Descriptor stride_bytes) {
    const Descriptor address = shared_address(start) & 0x3ffff, swizzle_128 = 1;
    return address / 16 | leading_bytes / 16 << 16 | stride_bytes / 16 << 32 | swizzle_128 << 62;
}
// endregion

// PTX wants each of a thread's N / 2 accumulators spelled out, in the text and as an operand.
// LIST_N applies E to each four of their numbers, with AND between.
#define LIST_8(E, AND) E(0, 1, 2, 3)
#define LIST_16(E, AND) LIST_8(E, AND) AND() E(4, 5, 6, 7)
#define LIST_24(E, AND) LIST_16(E, AND) AND() E(8, 9, 10, 11)
#define LIST_32(E, AND) LIST_24(E, AND) AND() E(12, 13, 14, 15)
#define LIST_40(E, AND) LIST_32(E, AND) AND() E(16, 17, 18, 19)
#define LIST_48(E, AND) LIST_40(E, AND) AND() E(20, 21, 22, 23)
#define LIST_56(E, AND) LIST_48(E, AND) AND() E(24, 25, 26, 27)
#define LIST_64(E, AND) LIST_56(E, AND) AND() E(28, 29, 30, 31)
#define LIST_72(E, AND) LIST_64(E, AND) AND() E(32, 33, 34, 35)
#define LIST_80(E, AND) LIST_72(E, AND) AND() E(36, 37, 38, 39)
#define LIST_88(E, AND) LIST_80(E, AND) AND() E(40, 41, 42, 43)
#define LIST_96(E, AND) LIST_88(E, AND) AND() E(44, 45, 46, 47)
#define LIST_104(E, AND) LIST_96(E, AND) AND() E(48, 49, 50, 51)
#define LIST_112(E, AND) LIST_104(E, AND) AND() E(52, 53, 54, 55)
#define LIST_120(E, AND) LIST_112(E, AND) AND() E(56, 57, 58, 59)
#define LIST_128(E, AND) LIST_120(E, AND) AND() E(60, 61, 62, 63)
#define LIST_136(E, AND) LIST_128(E, AND) AND() E(64, 65, 66, 67)
#define LIST_144(E, AND) LIST_136(E, AND) AND() E(68, 69, 70, 71)
#define LIST_152(E, AND) LIST_144(E, AND) AND() E(72, 73, 74, 75)
#define LIST_160(E, AND) LIST_152(E, AND) AND() E(76, 77, 78, 79)
#define LIST_168(E, AND) LIST_160(E, AND) AND() E(80, 81, 82, 83)
#define LIST_176(E, AND) LIST_168(E, AND) AND() E(84, 85, 86, 87)
#define LIST_184(E, AND) LIST_176(E, AND) AND() E(88, 89, 90, 91)
#define LIST_192(E, AND) LIST_184(E, AND) AND() E(92, 93, 94, 95)
#define LIST_200(E, AND) LIST_192(E, AND) AND() E(96, 97, 98, 99)
#define LIST_208(E, AND) LIST_200(E, AND) AND() E(100, 101, 102, 103)
#define LIST_216(E, AND) LIST_208(E, AND) AND() E(104, 105, 106, 107)
#define LIST_224(E, AND) LIST_216(E, AND) AND() E(108, 109, 110, 111)
#define LIST_232(E, AND) LIST_224(E, AND) AND() E(112, 113, 114, 115)
#define LIST_240(E, AND) LIST_232(E, AND) AND() E(116, 117, 118, 119)
#define LIST_248(E, AND) LIST_240(E, AND) AND() E(120, 121, 122, 123)
#define LIST_256(E, AND) LIST_248(E, AND) AND() E(124, 125, 126, 127)
#define FOUR_NAMES(a, b, c, d) "%" #a ",%" #b ",%" #c ",%" #d
#define FOUR_FLOATS(a, b, c, d) "+f"(acc[a]), "+f"(acc[b]), "+f"(acc[c]), "+f"(acc[d])
#define FOUR_INTEGERS(a, b, c, d) "+r"(acc[a]), "+r"(acc[b]), "+r"(acc[c]), "+r"(acc[d])
#define TEXT_COMMA() ","
#define CODE_COMMA() ,

// For FP16, N = 128 and two K-major operands, these macros spell
//
//     wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {%0, ..., %63}, a, b, p, 1, 1, 0, 0;
//
// After the accumulators come two descriptors, whether to accumulate, the signs of A and B, and
// whether each is transposed: 1 if it is M- or N-major. The other types lack some of the last four.
#define WGMMA_OF(WIDTH, A, B, P, K_AND_TYPES, FOUR_OPERANDS, LAST, ...)                           \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %" #P ", 0;"                                     \
                 "wgmma.mma_async.sync.aligned.m64n" #WIDTH K_AND_TYPES                           \
                 " {" LIST_##WIDTH(FOUR_NAMES, TEXT_COMMA) "}, %" #A ", %" #B ", p" LAST "; }"    \
                 : LIST_##WIDTH(FOUR_OPERANDS, CODE_COMMA)                                        \
                 : "l"(a), "l"(b), "r"(int(accumulate)), ##__VA_ARGS__)

// The arguments after WIDTH number the operands that follow the accumulators.
#define WGMMA(WIDTH, A, B, P, W, X, Y, Z)                                                         \
    if constexpr (N != WIDTH) {                                                                   \
    } else if constexpr (is_float16<T>) {                                                         \
        WGMMA_OF(WIDTH, A, B, P, "k16.f32.f16.f16", FOUR_FLOATS, ", 1, 1, %" #W ", %" #X,         \
                 "n"(int(!A_K_MAJOR)), "n"(int(!B_K_MAJOR)));                                     \
    } else if constexpr (is_bfloat16<T>) {                                                        \
        WGMMA_OF(WIDTH, A, B, P, "k16.f32.bf16.bf16", FOUR_FLOATS, ", 1, 1, %" #W ", %" #X,       \
                 "n"(int(!A_K_MAJOR)), "n"(int(!B_K_MAJOR)));                                     \
    } else if constexpr (is_float8<T>) {                                                          \
        WGMMA_OF(WIDTH, A, B, P, "k32.f32.e%" #W "m%" #X ".e%" #Y "m%" #Z, FOUR_FLOATS,           \
                 ", 1, 1", "n"(A_BITS), "n"(7 - A_BITS), "n"(B_BITS), "n"(7 - B_BITS));           \
    } else if constexpr (same_type<T, float32>) {                                                 \
        WGMMA_OF(WIDTH, A, B, P, "k8.f32.tf32.tf32", FOUR_FLOATS, ", 1, 1");                      \
    } else if constexpr (same_type<T, int8>) {                                                    \
        WGMMA_OF(WIDTH, A, B, P, "k32.s32.s8.s8", FOUR_INTEGERS, "");                             \
    } else {                                                                                      \
        WGMMA_OF(WIDTH, A, B, P, "k32.s32.u8.u8", FOUR_INTEGERS, "");                             \
    }

// Starts acc = A · B + (accumulate ? acc : 0), over 32 bytes along k.
template <typename T, int N, bool A_K_MAJOR, bool B_K_MAJOR, typename Acc>
__device__ void wgmma_mma_async(Acc (&acc)[N / 2], Descriptor a, Descriptor b, bool accumulate) {
    static_assert(N % 8 == 0 && N >= 8 && N <= 256, "wgmma has these widths");
    static_assert(sizeof(T) == 2 || (A_K_MAJOR && B_K_MAJOR), "only 16-bit values are transposed");
    constexpr int A_BITS = exponent_bits<typename Factors<T>::A>;
    constexpr int B_BITS = exponent_bits<typename Factors<T>::B>;
    WGMMA(8, 4, 5, 6, 7, 8, 9, 10)
    WGMMA(16, 8, 9, 10, 11, 12, 13, 14)
    WGMMA(24, 12, 13, 14, 15, 16, 17, 18)
    WGMMA(32, 16, 17, 18, 19, 20, 21, 22)
    WGMMA(40, 20, 21, 22, 23, 24, 25, 26)
    WGMMA(48, 24, 25, 26, 27, 28, 29, 30)
    WGMMA(56, 28, 29, 30, 31, 32, 33, 34)
    WGMMA(64, 32, 33, 34, 35, 36, 37, 38)
    WGMMA(72, 36, 37, 38, 39, 40, 41, 42)
    WGMMA(80, 40, 41, 42, 43, 44, 45, 46)
    WGMMA(88, 44, 45, 46, 47, 48, 49, 50)
    WGMMA(96, 48, 49, 50, 51, 52, 53, 54)
    WGMMA(104, 52, 53, 54, 55, 56, 57, 58)
    WGMMA(112, 56, 57, 58, 59, 60, 61, 62)
    WGMMA(120, 60, 61, 62, 63, 64, 65, 66)
    WGMMA(128, 64, 65, 66, 67, 68, 69, 70)
    WGMMA(136, 68, 69, 70, 71, 72, 73, 74)
    WGMMA(144, 72, 73, 74, 75, 76, 77, 78)
    WGMMA(152, 76, 77, 78, 79, 80, 81, 82)
    WGMMA(160, 80, 81, 82, 83, 84, 85, 86)
    WGMMA(168, 84, 85, 86, 87, 88, 89, 90)
    WGMMA(176, 88, 89, 90, 91, 92, 93, 94)
    WGMMA(184, 92, 93, 94, 95, 96, 97, 98)
    WGMMA(192, 96, 97, 98, 99, 100, 101, 102)
    WGMMA(200, 100, 101, 102, 103, 104, 105, 106)
    WGMMA(208, 104, 105, 106, 107, 108, 109, 110)
    WGMMA(216, 108, 109, 110, 111, 112, 113, 114)
    WGMMA(224, 112, 113, 114, 115, 116, 117, 118)
    WGMMA(232, 116, 117, 118, 119, 120, 121, 122)
    WGMMA(240, 120, 121, 122, 123, 124, 125, 126)
    WGMMA(248, 124, 125, 126, 127, 128, 129, 130)
    WGMMA(256, 128, 129, 130, 131, 132, 133, 134)
}

// wgmma for 16-bit values, with A in registers: each warp's 16 rows are a fragment as for mma.sync.
// They must stay as they are until the wgmma has ended.
#define WGMMA_FROM_REGISTERS(WIDTH, TYPES, INPUTS, P, TRANSPOSED)                                 \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %" #P ", 0;"                                     \
                 "wgmma.mma_async.sync.aligned.m64n" #WIDTH "k16.f32." TYPES                      \
                 " {" LIST_##WIDTH(FOUR_NAMES, TEXT_COMMA) "}, " INPUTS                           \
                 ", p, 1, 1, %" #TRANSPOSED "; }"                                                 \
                 : LIST_##WIDTH(FOUR_FLOATS, CODE_COMMA)                                          \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int(accumulate)),      \
                   "n"(int(!B_K_MAJOR)))
#define WGMMA_16_BITS(WIDTH, ...)                                                                 \
    if constexpr (N != WIDTH) {}                                                                  \
    else if constexpr (is_float16<T>) WGMMA_FROM_REGISTERS(WIDTH, "f16.f16", __VA_ARGS__);        \
    else WGMMA_FROM_REGISTERS(WIDTH, "bf16.bf16", __VA_ARGS__)

template <typename T, int N, bool B_K_MAJOR = true>
__device__ void wgmma_from_registers(float (&acc)[N / 2], const unsigned (&a)[4], Descriptor b,
                                     bool accumulate) {
    static_assert(N >= 16 && N <= 256 && (N & N - 1) == 0, "only these widths are spelled here");
    WGMMA_16_BITS(16, "{%8, %9, %10, %11}, %12", 13, 14);
    WGMMA_16_BITS(32, "{%16, %17, %18, %19}, %20", 21, 22);
    WGMMA_16_BITS(64, "{%32, %33, %34, %35}, %36", 37, 38);
    WGMMA_16_BITS(128, "{%64, %65, %66, %67}, %68", 69, 70);
    WGMMA_16_BITS(256, "{%128, %129, %130, %131}, %132", 133, 134);
}

// region: groups
// Comes before a group of wgmmas: whatever the warp did to their registers happens first.
__device__ inline void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

// Closes a group: all the wgmmas that this warpgroup has started since the last one.
__device__ inline void wgmma_commit_group() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits until at most PENDING groups, the newest ones, are still under way.
template <int PENDING>
__device__ void wgmma_wait_group() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(PENDING) : "memory");
}

// An operand fence, which is no instruction. The compiler takes a wgmma to be over as soon as it
// has started. This keeps it from moving arithmetic on `acc` across a wait or a wgmma_fence.
template <int COUNT>
__device__ void fence_operand(float (&acc)[COUNT]) {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) asm volatile("" : "+f"(acc[i]) :: "memory");
}
// endregion

template <typename Integer, int COUNT>
__device__ void fence_operand(Integer (&words)[COUNT]) {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) asm volatile("" : "+r"(words[i]) :: "memory");
}

// __syncthreads for one warpgroup. A block has 16 barriers, and __syncthreads itself uses number 0.
__device__ inline void warpgroup_sync() {
    asm volatile("bar.sync %0, 128;" :: "r"(1 + threadIdx.x / WARPGROUP) : "memory");
}
