// st.async (sm_90): a store into the shared memory of a block of the cluster. Like a TMA copy, it
// counts its bytes at an mbarrier there when they land, so neither side needs a fence.
#pragma once
#include "mbarrier.cuh"

// `to` and `barrier` are this block's. They stand for the same places in the block of this rank.
__device__ inline void st_async(float4& to, float4 value, Mbarrier& barrier, int rank) {
    asm volatile("{ .reg .b32 to, barrier;"
                 "mapa.shared::cluster.u32 to, %0, %2;"
                 "mapa.shared::cluster.u32 barrier, %1, %2;"
                 "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32"
                 " [to], {%3, %4, %5, %6}, [barrier]; }"
                 :: "r"(shared_address(&to)), "r"(shared_address(&barrier)), "r"(rank),
                    "f"(value.x), "f"(value.y), "f"(value.z), "f"(value.w) : "memory");
}
