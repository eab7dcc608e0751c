// Split-K with no second kernel, for a ClusterPipeline. The blocks along a cluster's z each take a
// slice of K for the same tile. Warp w of every block then sends its accumulators to warp w of one.
#pragma once
#include "../ptx/st_async.cuh"
#include "cluster_pipeline.cuh"

// Every consumer warp calls this after the mainloop of its only tile, since the accumulators travel
// through the stages. It returns whether this warp now has the sums, which it adds in a fixed order.
template <typename Acc, int COUNT, typename Pipeline>
__device__ bool sum_over_cluster(Acc (&acc)[COUNT], const Pipeline& pipeline) {
    constexpr int PER_CHUNK = 16 / sizeof(Acc), CHUNKS = COUNT / PER_CHUNK;
    using Chunk = Vector<Acc, PER_CHUNK>;
    const uint3 at = place_in_cluster();
    const Divisor& slices = pipeline.config.slices;
    const unsigned blocks = slices.value, warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const unsigned owner = slices.remainder(warp);
    Mbarrier& landed = pipeline.barriers.partial_sums[warp];
    auto* inbox = reinterpret_cast<Chunk(*)[CHUNKS][32]>(pipeline.first_stage);
    inbox += slices.quotient(warp) * (blocks - 1);
    if (owner == at.z && lane == 0) mbarrier_init(landed, 1);
    __syncwarp();
    cluster_sync_relaxed();  // wait until no block reads its stages any more

    if (owner != at.z) {
#pragma unroll
        for (int i = 0; i < CHUNKS; ++i) {
            Chunk chunk;
#pragma unroll
            for (int j = 0; j < PER_CHUNK; ++j) chunk.at[j] = acc[i * PER_CHUNK + j];
            st_async(inbox[at.z - (at.z > owner)][i][lane], chunk, landed,
                     cluster_rank(at.x, at.y, owner));
        }
        return false;
    }
    // Sums may have landed already. The phase cannot end before this arrival.
    if (lane == 0) mbarrier_arrive_expect_tx(landed, (blocks - 1) * sizeof(*inbox));
    mbarrier_wait(landed, 0);
#pragma unroll 1
    for (unsigned other = 0; other < blocks - 1; ++other) {
#pragma unroll
        for (int i = 0; i < CHUNKS; ++i) {
            const Chunk chunk = inbox[other][i][lane];
#pragma unroll
            for (int j = 0; j < PER_CHUNK; ++j) {
                acc[i * PER_CHUNK + j] = add(acc[i * PER_CHUNK + j], chunk.at[j]);
            }
        }
    }
    return true;
}
