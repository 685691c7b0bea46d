/* algorithm.h - which algorithm a collective uses. It depends only on what all ranks agree on. */
#pragma once

#include <stdbool.h>

#include "common/message.h"

/* Each collective's first algorithm always works. */
enum algorithm {
    BARRIER_DISSEMINATION,
    BARRIER_BY_HOST,
    BCAST_BINOMIAL,
    BCAST_PIPELINE,
    BCAST_BY_HOST,
    REDUCE_BINOMIAL,
    REDUCE_RING,
    REDUCE_BY_HOST,
    ALLREDUCE_DOUBLING,
    ALLREDUCE_DIRECT,
    ALLREDUCE_HALVING,
    ALLREDUCE_BY_HOST,
    ALLREDUCE_RING,
    REDUCE_SCATTER_THROUGH_ROOT,
    REDUCE_SCATTER_RING,
    GATHER_LINEAR,
    GATHER_BINOMIAL,
    SCATTER_LINEAR,
    SCATTER_BINOMIAL,
    ALLGATHER_BRUCK,
    ALLGATHER_RING,
    ALLTOALL_PAIRWISE,
    ALLTOALL_BRUCK,
    ALGORITHM_COUNT
};

/* What an algorithm may need of a call. */
enum trait {
    TRAIT_COMMUTES = 1 << 0,
    TRAIT_HIERARCHY = 1 << 1,      /* hierarchy_of has an answer */
    TRAIT_UNIFORM = 1 << 2,        /* every rank's part has the same size */
    TRAIT_OVERSUBSCRIBED = 1 << 3, /* all are on one host, which has more ranks than CPUs */
};

/* Reads the setting coll_algorithms. Returns 0 or -EINVAL. */
int algorithm_configure(struct cause *cause);
/* `bytes` is the size of the whole buffer, or of all the blocks that one rank handles. */
enum algorithm algorithm_choose(enum algorithm first, int ranks, size_t bytes, unsigned traits);
