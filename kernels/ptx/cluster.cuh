// Where a block stands in its cluster (sm_90), if the launch and not the kernel gives the cluster's
// shape. Clusters follow each other along x only, so in y and z one is as large as the grid.
#pragma once

__device__ inline unsigned cluster_index() {
    unsigned value;
    asm("mov.u32 %0, %%clusterid.x;" : "=r"(value));
    return value;
}

__device__ inline unsigned cluster_count() {
    unsigned value;
    asm("mov.u32 %0, %%nclusterid.x;" : "=r"(value));
    return value;
}

__device__ inline unsigned cluster_dim_x() {
    unsigned value;
    asm("mov.u32 %0, %%cluster_nctaid.x;" : "=r"(value));
    return value;
}

__device__ inline unsigned cluster_block_x() {
    unsigned value;
    asm("mov.u32 %0, %%cluster_ctaid.x;" : "=r"(value));
    return value;
}

__device__ inline uint3 cluster_shape() { return {cluster_dim_x(), gridDim.y, gridDim.z}; }

__device__ inline uint3 place_in_cluster() { return {cluster_block_x(), blockIdx.y, blockIdx.z}; }

// The two halves of cluster_sync_relaxed, for a thread that has work to do in between.
__device__ inline void cluster_arrive_relaxed() {
    asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}

__device__ inline void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// The number by which instructions name the cluster's block at this place.
__device__ inline int cluster_rank(unsigned x, unsigned y, unsigned z) {
    return x + cluster_dim_x() * (y + gridDim.y * z);
}
