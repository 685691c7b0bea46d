/* nccl_coll.h - gives a long blocking collective to NCCL, if every rank votes that it can be.
 * Ranks may differ in where their buffers are, so only what all know alike may skip the vote. */
#pragma once

#include "mpi/coll/coll.h"

/* Buffers that have no part for each rank are `first` alone. */
struct nccl_coll {
    enum {
        NCCL_COLL_ALLREDUCE,
        NCCL_COLL_REDUCE,
        NCCL_COLL_REDUCE_SCATTER,
        NCCL_COLL_BCAST,
        NCCL_COLL_ALLGATHER,
        NCCL_COLL_ALLTOALL
    } kind;
    struct blocks sent, received;
    int root;
    bool is_in_place; /* for reduce-scatter and alltoall */
};

extern size_t nccl_coll_least_bytes;

void nccl_coll_configure(void);
void nccl_coll_propose(struct coll *c, struct nccl_coll nccl_coll) NOINLINE;

/* For a planner. `bytes` is the same at every rank, and the rest initialises a struct offload. */
#define NCCL_COLL_PROPOSE(c, bytes, ...)                                                           \
    (UNLIKELY((bytes) >= nccl_coll_least_bytes)                                                    \
         ? nccl_coll_propose(c, (struct nccl_coll){ .kind = __VA_ARGS__ })                         \
         : (void)0)

/* Holds the vote on what was proposed. Returns false if the planned stages must run after all. */
bool nccl_coll_run(struct coll *c, int *rc) NOINLINE;
