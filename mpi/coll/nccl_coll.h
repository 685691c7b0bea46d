/* nccl_coll.h - hands a long blocking collective on GPU buffers to NCCL.
 *
 * A planner proposes its call, and adds its stages as usual. Whether NCCL can take the call depends
 * on where each rank's buffers are, which the other ranks do not know. So the ranks vote, with a
 * short allreduce, and run the stages unless all say yes. The vote may be skipped only for reasons
 * that all ranks know alike, such as the call's size. */
#pragma once

#include "mpi/coll/coll.h"

/* A proposed call. A buffer that is not divided among the ranks has only its `first` set. */
struct nccl_coll {
    /* The order matters: the first three reduce, and the last two receive a block from each rank.
     */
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
    bool is_in_place; /* set only for a reduce-scatter, and an alltoall whose buffers overlap */
};

/* The setting gpu_nccl_from, kept here so that a short collective pays only for one comparison. */
extern size_t nccl_coll_min_bytes;

/* Reads the settings. Call it whenever MPI starts, after gpu_load. */
void nccl_coll_configure(void);
/* Use NCCL_COLL_PROPOSE, which does not build the struct for a short call. */
void nccl_coll_propose(struct coll *c, struct nccl_coll nccl_coll) NOINLINE;

/* For a planner. `bytes` must be the same at every rank. The other arguments initialise a struct
 * nccl_coll, starting with its kind. */
#define NCCL_COLL_PROPOSE(c, bytes, ...)                                                           \
    (UNLIKELY((bytes) >= nccl_coll_min_bytes)                                                      \
         ? nccl_coll_propose(c, (struct nccl_coll){ .kind = __VA_ARGS__ })                         \
         : (void)0)

/* Holds the vote, and runs the call through NCCL if all agree. Returns false if the stages must run
 * instead. Otherwise it sets `*rc` to the call's error class. */
bool nccl_coll_run(struct coll *c, int *rc) NOINLINE;
