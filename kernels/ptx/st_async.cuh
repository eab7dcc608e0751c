// st.async (sm_90): a store into the shared memory of a block of the cluster. Like a TMA copy, it
// counts its bytes at an mbarrier there when they land, so neither side needs a fence.
#pragma once
#include "mbarrier.cuh"

// `to` and `barrier` are this block's. They stand for the same places in the block of this rank.
template <typename Chunk>  // of 16 bytes
__device__ void st_async(Chunk& to, Chunk value, Mbarrier& barrier, int rank) {
    const uint4& words = reinterpret_cast<const uint4&>(value);
    asm volatile("{ .reg .b32 to, barrier;"
                 "mapa.shared::cluster.u32 to, %0, %2;"
                 "mapa.shared::cluster.u32 barrier, %1, %2;"
                 "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.b32"
                 " [to], {%3, %4, %5, %6}, [barrier]; }"
                 :: "r"(shared_address(&to)), "r"(shared_address(&barrier)), "r"(rank),
                    "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w) : "memory");
}
