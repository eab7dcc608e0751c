// TMA, the tensor memory accelerator (sm_90): one thread names a box of a matrix, and the hardware
// copies it. What lies outside the matrix is read as zeros, and is not written.
#pragma once
#include "mbarrier.cuh"

// region: load
// Made on the host by cuTensorMapEncodeTiled: a matrix's address, its sides, its leading dimension,
// the sides of a box and the swizzle. <cuda.h> calls it CUtensorMap, and either will do below.
struct alignas(64) TensorMap {
    char opaque[128];
};

// Starts to fetch the box that begins at element x of row y, as the matrix is stored. Its bytes
// count at `barrier` as they land.
__device__ inline void tma_load_2d(void* to_shared, const void* map, int x, int y,
                                   Mbarrier& barrier) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3}], [%4];"
                 :: "r"(shared_address(to_shared)), "l"(map), "r"(x), "r"(y),
                    "r"(shared_address(&barrier)) : "memory");
}
// endregion

// The same for each block of the cluster that has its bit set in `ranks`: one read fills the same
// place in each of them, and counts at each one's own barrier.
__device__ inline void tma_load_2d_multicast(void* to_shared, const void* map, int x, int y,
                                             Mbarrier& barrier, short ranks) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;"
                 :: "r"(shared_address(to_shared)), "l"(map), "r"(x), "r"(y),
                    "r"(shared_address(&barrier)), "h"(ranks) : "memory");
}

// TMA has its own path to shared memory, the async proxy, which barriers alone do not order. A thread
// runs this after stores that TMA will read, and after loads of bytes that TMA will overwrite.
__device__ inline void fence_proxy_async() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Starts to copy a box out, as a group of its own.
__device__ inline void tma_store_2d(const void* map, int x, int y, const void* from_shared) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%1, {%2, %3}], [%0];"
                 "cp.async.bulk.commit_group;"
                 :: "r"(shared_address(from_shared)), "l"(map), "r"(x), "r"(y) : "memory");
}

// True in one lane of the warp, always the same. All lanes must call it. The compiler then knows that
// only one thread starts a copy, and leaves out a loop over the lanes.
__device__ inline bool elect_one() {
    int elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }" : "=r"(elected));
    return elected;
}

// Closes a group with no copy in it, which counts as a store in tma_store_wait.
__device__ inline void tma_store_commit() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Waits until at most PENDING of this thread's stores, the newest, still read shared memory.
template <int PENDING>
__device__ void tma_store_wait() {
    asm volatile("cp.async.bulk.wait_group.read %0;" :: "n"(PENDING) : "memory");
}

// Brings a box into the L2 cache only. That is safe even while another kernel writes it.
__device__ inline void tma_prefetch_2d(const void* map, int x, int y) {
    asm volatile("cp.async.bulk.prefetch.tensor.2d.L2.global [%0, {%1, %2}];"
                 :: "l"(map), "r"(x), "r"(y) : "memory");
}

// Brings a map into TMA's cache before the first copy needs it.
__device__ inline void prefetch_tensor_map(const void* map) {
    asm volatile("prefetch.tensormap [%0];" :: "l"(map) : "memory");
}
