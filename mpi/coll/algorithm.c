#include "mpi/coll/algorithm.h"

#include <errno.h>
#include <string.h>

#include "common/settings.h"
#include "common/text.h"

enum { KIB = 1024 };

/* Of a collective's rows, the last whose conditions hold is used. */
static const struct row {
    const char *name;
    bool is_first;
    unsigned needs;
    int from_ranks, most_ranks;
    size_t from_bytes, from_bytes_a_rank, below_bytes_a_rank;
} rows[] = {
    [BARRIER_DISSEMINATION] = { "barrier_dissemination", .is_first = true },
    [BARRIER_BY_HOST] = { "barrier_by_host", .needs = TRAIT_HIERARCHY },
    [BCAST_BINOMIAL] = { "bcast_binomial", .is_first = true },
    /* A binary tree sends everything twice, and a binomial one once for each level. */
    [BCAST_PIPELINE] = { "bcast_pipeline", .from_ranks = 5, .from_bytes = (size_t)512 * KIB },
    [BCAST_BY_HOST] = { "bcast_by_host", .needs = TRAIT_HIERARCHY },
    [REDUCE_BINOMIAL] = { "reduce_binomial", .is_first = true },
    [REDUCE_RING] = { "reduce_ring", .needs = TRAIT_COMMUTES, .from_ranks = 3,
                      .from_bytes_a_rank = (size_t)32 * KIB },
    [REDUCE_BY_HOST] = { "reduce_by_host", .needs = TRAIT_COMMUTES | TRAIT_HIERARCHY },
    [ALLREDUCE_DOUBLING] = { "allreduce_doubling", .is_first = true },
    [ALLREDUCE_DIRECT] = { "allreduce_direct", .needs = TRAIT_OVERSUBSCRIBED, .from_ranks = 3,
                           .most_ranks = 16, .below_bytes_a_rank = 64 },
    [ALLREDUCE_HALVING] = { "allreduce_halving", .from_ranks = 2, .from_bytes = (size_t)32 * KIB },
    [ALLREDUCE_BY_HOST] = { "allreduce_by_host", .needs = TRAIT_COMMUTES | TRAIT_HIERARCHY },
    /* From here, a ring's even and local traffic outweighs its extra rounds. */
    [ALLREDUCE_RING] = { "allreduce_ring", .needs = TRAIT_COMMUTES, .from_ranks = 2,
                         .from_bytes_a_rank = (size_t)16 * KIB },
    [REDUCE_SCATTER_THROUGH_ROOT] = { "reduce_scatter_through_root", .is_first = true },
    [REDUCE_SCATTER_RING] = { "reduce_scatter_ring", .needs = TRAIT_COMMUTES, .from_ranks = 2,
                              .from_bytes_a_rank = KIB },
    [GATHER_LINEAR] = { "gather_linear", .is_first = true },
    [GATHER_BINOMIAL] = { "gather_binomial", .needs = TRAIT_UNIFORM, .from_ranks = 16,
                          .below_bytes_a_rank = KIB },
    [SCATTER_LINEAR] = { "scatter_linear", .is_first = true },
    [SCATTER_BINOMIAL] = { "scatter_binomial", .needs = TRAIT_UNIFORM, .from_ranks = 16,
                           .below_bytes_a_rank = KIB },
    [ALLGATHER_BRUCK] = { "allgather_bruck", .is_first = true },
    [ALLGATHER_RING] = { "allgather_ring", .from_bytes_a_rank = (size_t)16 * KIB },
    [ALLTOALL_PAIRWISE] = { "alltoall_pairwise", .is_first = true },
    [ALLTOALL_BRUCK] = { "alltoall_bruck", .needs = TRAIT_UNIFORM, .from_ranks = 16,
                         .below_bytes_a_rank = 256 },
    [ALGORITHM_COUNT] = { "", .is_first = true },
};

static bool is_forced[ALGORITHM_COUNT];

int algorithm_configure(struct cause *cause)
{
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
    return ranks >= row->from_ranks && (!row->most_ranks || ranks <= row->most_ranks) &&
           bytes >= row->from_bytes && bytes >= row->from_bytes_a_rank * (size_t)ranks &&
           (!row->below_bytes_a_rank || bytes < row->below_bytes_a_rank * (size_t)ranks);
}

enum algorithm algorithm_choose(enum algorithm first, int ranks, size_t bytes, unsigned traits)
{
    enum algorithm chosen = first;
    for (enum algorithm next = first + 1; !rows[next].is_first && !is_forced[chosen]; next++)
        if (!(rows[next].needs & ~traits) && (is_forced[next] || suits(&rows[next], ranks, bytes)))
            chosen = next;
    return chosen;
}
