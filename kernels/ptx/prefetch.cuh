// A bulk prefetch (sm_90): TMA brings a run of bytes into the L2 cache, and no thread waits for it.
#pragma once

// The run begins and ends on 16-byte boundaries. This is safe even while another kernel writes it.
template <typename T>
__device__ void prefetch_l2(const T* first, int count) {
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;"
                 :: "l"(first), "r"(count * int(sizeof(T))) : "memory");
}
