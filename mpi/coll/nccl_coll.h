/* nccl_coll.h - gives a long blocking collective to NCCL, if every rank votes that it can be.
 * Ranks may differ in where their buffers are, so only what all know alike may skip the vote. */
#pragma once

#include "mpi/coll/coll.h"

/* Buffers that have no part for each rank are `first` alone. */
struct offload {
    enum {
        OFFLOAD_ALLREDUCE,
        OFFLOAD_REDUCE,
        OFFLOAD_REDUCE_SCATTER,
        OFFLOAD_BCAST,
        OFFLOAD_ALLGATHER,
        OFFLOAD_ALLTOALL
    } kind;
    struct parts sent, received;
    int root;
    bool is_in_place; /* for reduce-scatter and alltoall */
};

extern size_t offload_least_bytes;

void offload_configure(void);
void offload_propose(struct coll *c, struct offload offload) NOINLINE;

/* For a planner. `bytes` is the same at every rank, and the rest initialises a struct offload. */
#define OFFLOAD(c, bytes, ...)                                                                     \
    (UNLIKELY((bytes) >= offload_least_bytes)                                                      \
         ? offload_propose(c, (struct offload){ .kind = __VA_ARGS__ })                             \
         : (void)0)

/* Holds the vote on what was proposed. Returns false if the planned stages must run after all. */
bool offload_run(struct coll *c, int *rc) NOINLINE;
