#include "mpi/coll/algorithm.h"

#include <errno.h>
#include <string.h>

#include "common/settings.h"
#include "common/text.h"

enum { KIB = 1024 };

/* Of a collective's rows, the last whose conditions hold is used. If the setting coll_algorithms
 * names any whose needs are met, the first of those is used instead, at any size.
 *
 * The thresholds come from a cost model and not from measurements, unless a row says otherwise. In
 * the model there are p ranks and n bytes, and costs are in bytes moved. A round costs as much as
 * moving L = 16 KiB, and each further message in it a quarter of that. A threshold is one round
 * figure for all p. It is near the crossover at 16 to 32 ranks, or later than that where the model
 * would favour many small rounds on a shared network.
 *
 * The rows that end in by_host are used whenever there is a hierarchy, unless a later row suits.
 * Their stages choose again, for the ranks of one host or for the leaders. */
static const struct row {
    const char *name;          /* as in the setting */
    bool is_first;             /* of its collective; such a row has no conditions */
    unsigned needs;            /* TRAIT_ bits */
    int min_ranks;             /* here and below, 0 means no limit */
    size_t min_bytes;          /* for n */
    size_t min_bytes_per_rank; /* for n / p */
    size_t below_bytes_per_rank;
} rows[] = {
    [BARRIER_DISSEMINATION] = { "barrier_dissemination", .is_first = true },
    /* These costs are the cache lines that move one after another. A message takes 3 and an entry
     * 2, so dissemination takes 3 log p, and this row 2 log_8 p + 2. */
    [BARRIER_DIRECT] = { "barrier_direct", .needs = TRAIT_OUTBOXES },
    [BARRIER_BY_HOST] = { "barrier_by_host", .needs = TRAIT_HIERARCHY },

    /* (L + n) log p */
    [BCAST_BINOMIAL] = { "bcast_binomial", .is_first = true },
    /* 2n + 8L log p, used from n = 32L. The root sends the data twice, and a binomial tree's root
     * log p times, which is no more than that below 5 ranks. */
    [BCAST_PIPELINE] = { "bcast_pipeline", .min_ranks = 5, .min_bytes = (size_t)512 * KIB },
    /* L + n. The data is copied p times, and not 2(p - 1). */
    [BCAST_DIRECT] = { "bcast_direct", .needs = TRAIT_OUTBOXES },
    [BCAST_BY_HOST] = { "bcast_by_host", .needs = TRAIT_HIERARCHY },

    /* (L + n) log p */
    [REDUCE_BINOMIAL] = { "reduce_binomial", .is_first = true },
    /* pL + 2n, used from n = 2pL. There it wins from 6 ranks. With 3 to 5 it is used because it
     * divides the arithmetic among the ranks. */
    [REDUCE_RING] = { "reduce_ring", .needs = TRAIT_COMMUTES, .min_ranks = 3,
                      .min_bytes_per_rank = (size_t)32 * KIB },
    [REDUCE_BY_HOST] = { "reduce_by_host", .needs = TRAIT_COMMUTES | TRAIT_HIERARCHY },

    /* (L + n) log p */
    [ALLREDUCE_DOUBLING] = { "allreduce_doubling", .is_first = true },
    /* As for the barrier. */
    [ALLREDUCE_DIRECT] = { "allreduce_direct", .needs = TRAIT_OUTBOXES | TRAIT_SHORT },
    /* 2L log p + 2n, used from n = 2L, the crossover with doubling at 16 ranks. With fewer ranks it
     * still does at most half of the arithmetic. */
    [ALLREDUCE_HALVING] = { "allreduce_halving", .min_ranks = 2, .min_bytes = (size_t)32 * KIB },
    [ALLREDUCE_BY_HOST] = { "allreduce_by_host", .needs = TRAIT_COMMUTES | TRAIT_HIERARCHY },
    /* 2pL + 2n, used from n = pL. There the model gives it at most twice the cost of halving. But
     * it uses only the links between neighbours, and reduces data as it arrives. */
    [ALLREDUCE_RING] = { "allreduce_ring", .needs = TRAIT_COMMUTES, .min_ranks = 2,
                         .min_bytes_per_rank = (size_t)16 * KIB },

    /* (2L + n) log p + n */
    [REDUCE_SCATTER_THROUGH_ROOT] = { "reduce_scatter_through_root", .is_first = true },
    /* pL + n, used from 1 KiB a rank, so that the root does not have to handle all the data. */
    [REDUCE_SCATTER_RING] = { "reduce_scatter_ring", .needs = TRAIT_COMMUTES, .min_ranks = 2,
                              .min_bytes_per_rank = KIB },

    /* Linear costs pL/4 + n, and binomial L log p + 2n. Their rounds break even at 16 ranks, and
     * the tree's extra copying limits it to short blocks. */
    [GATHER_LINEAR] = { "gather_linear", .is_first = true },
    [GATHER_BINOMIAL] = { "gather_binomial", .needs = TRAIT_UNIFORM, .min_ranks = 16,
                          .below_bytes_per_rank = KIB },
    [SCATTER_LINEAR] = { "scatter_linear", .is_first = true },
    [SCATTER_BINOMIAL] = { "scatter_binomial", .needs = TRAIT_UNIFORM, .min_ranks = 16,
                           .below_bytes_per_rank = KIB },

    /* L log p + n */
    [ALLGATHER_BRUCK] = { "allgather_bruck", .is_first = true },
    /* pL + n, used from n = pL. There the model gives it at most twice the cost of Bruck's, but it
     * uses only the links between neighbours. */
    [ALLGATHER_RING] = { "allgather_ring", .min_bytes_per_rank = (size_t)16 * KIB },

    /* pL/4 + n */
    [ALLTOALL_PAIRWISE] = { "alltoall_pairwise", .is_first = true },
    /* (L + n/2) log p. The rounds break even at 16 ranks, and forwarding each block several times
     * limits it to short blocks. */
    [ALLTOALL_BRUCK] = { "alltoall_bruck", .needs = TRAIT_UNIFORM, .min_ranks = 16,
                         .below_bytes_per_rank = 256 },

    [ALGORITHM_COUNT] = { "", .is_first = true }, /* ends the last collective's rows */
};

/* The setting, parsed. Like the settings, it is one for the process. */
static bool is_forced[ALGORITHM_COUNT];

int algorithm_configure(struct cause *cause)
{
    memset(is_forced, 0, sizeof is_forced);
    struct strings names = { 0 };
    strings_add_words(&names, setting_text(SETTING_COLL_ALGORITHMS), ", ");
    int rc = 0;
    for (size_t i = 0; i < names.count && rc == 0; i++) {
        size_t row = 0;
        while (row < ALGORITHM_COUNT && strcmp(rows[row].name, names.items[i]) != 0)
            row++;
        if (row < ALGORITHM_COUNT)
            is_forced[row] = true;
        else
            rc = cause_set(cause, -EINVAL,
                           "the setting coll_algorithms has '%s', which is not an algorithm; see "
                           "man mpirun",
                           names.items[i]);
    }
    strings_free(&names);
    return rc;
}

static bool suits(const struct row *row, int ranks, size_t bytes)
{
    return ranks >= row->min_ranks && bytes >= row->min_bytes &&
           bytes >= row->min_bytes_per_rank * (size_t)ranks &&
           (!row->below_bytes_per_rank || bytes < row->below_bytes_per_rank * (size_t)ranks);
}

enum algorithm algorithm_choose(enum algorithm first, int ranks, size_t bytes, unsigned traits)
{
    ASSERT(first < ALGORITHM_COUNT && rows[first].is_first && ranks > 0);
    enum algorithm chosen = first;
    for (enum algorithm next = first + 1; !rows[next].is_first && !is_forced[chosen]; next++)
        if (!(rows[next].needs & ~traits) && (is_forced[next] || suits(&rows[next], ranks, bytes)))
            chosen = next;
    return chosen;
}
