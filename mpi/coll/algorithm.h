/* algorithm.h - chooses the algorithm for a collective call, from the table in algorithm.c.
 *
 * Ranks that chose differently would hang, and they choose without communicating. So a choice may
 * depend only on what every rank of the team knows alike. */
#pragma once

#include <stdbool.h>

#include "common/message.h"

/* These are grouped by collective. The first of each group works for any call. */
enum algorithm {
    BARRIER_DISSEMINATION,
    BARRIER_DIRECT,
    BARRIER_BY_HOST,
    BCAST_BINOMIAL,
    BCAST_PIPELINE,
    BCAST_DIRECT,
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

/* Facts about a call. An algorithm that needs one is not used without it, even if it is forced. */
enum algorithm_trait {
    TRAIT_COMMUTES = 1 << 0,  /* the reduction's operation is commutative */
    TRAIT_HIERARCHY = 1 << 1, /* the team spans hosts, and some of its ranks share one */
    TRAIT_UNIFORM = 1 << 2,   /* all blocks have one size: it is not a v or w form */
    TRAIT_OUTBOXES =
        1 << 3, /* it has 3 or more ranks, which can read each other's entries (publish.h) */
    TRAIT_SHORT = 1 << 4, /* the data is no longer than OUTBOX_SHORT */
};

/* Forces the algorithms that the setting coll_algorithms names, and no others. Returns 0 or
 * -EINVAL. */
int algorithm_configure(struct cause *cause);
/* Chooses among the group that starts with `first`. `bytes` is the size of the whole buffer, or of
 * all the blocks together. `traits` has the call's TRAIT_ bits. */
enum algorithm algorithm_choose(enum algorithm first, int ranks, size_t bytes, unsigned traits);
