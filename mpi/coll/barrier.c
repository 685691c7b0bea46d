/* barrier.c - MPI_Barrier. Costs are for p ranks, and log p is rounded up. */
#include "mpi/coll/algorithm.h"
#include "mpi/coll/collectives.h"
#include "mpi/coll/hierarchy.h"

/* The dissemination barrier (Hensgen, Finkel and Manber). In round k each rank signals the rank 2^k
 * places after it, and waits for the one 2^k places before it. After the last round it has heard
 * from every rank, directly or through others.
 *
 * Cost: log p rounds, with one empty message from each rank in each. */
FLATTEN static bool barrier_dissemination(struct coll *c, const struct stage *s, int round)
{
    int64_t step = INT64_C(1) << round;
    if (step < c->size) {
        coll_send(c, data_none(), coll_rank_at(c, step));
        coll_receive(c, data_none(), coll_rank_at(c, -step));
    }
    return 2 * step < c->size;
}

static void add_dissemination(struct coll *c, const struct team *team)
{
    coll_add(c, barrier_dissemination, team, data_none(), data_none());
}

static enum algorithm choose(const struct team *team, unsigned traits)
{
    return algorithm_choose(BARRIER_DISSEMINATION, team->size, 0, traits);
}

/* In the hierarchical barrier, each host's ranks tell its leader that all have come. The leaders
 * hold a barrier of their own, and then each releases its host. With h hosts, h log h messages
 * cross between them. */
int coll_plan_barrier(struct coll *c)
{
    coll_identify(c, COLL_BARRIER, 0);
    const struct team *team = &c->comm->local;
    const struct hierarchy *hierarchy = hierarchy_of(c->comm, team);
    bool by_host = hierarchy && choose(team, TRAIT_HIERARCHY) == BARRIER_BY_HOST;
    team = by_host ? &hierarchy->here : team;
    struct direct *fanned_in = NULL;
    if (choose(team, publish_traits(c->comm, team)) == BARRIER_DIRECT)
        fanned_in = coll_add_fan_in(c, team, data_none(), data_none(), 0);
    else
        add_dissemination(c, team);
    if (by_host && team->rank == 0)
        add_dissemination(c, &hierarchy->leaders);
    if (fanned_in)
        coll_add_fan_out(c, team, data_none(), fanned_in);
    else if (by_host)
        coll_add_bcast(c, team, data_none(), 0);
    if (comm_is_inter(c->comm))
        coll_add_leader_exchange(c, data_none(), data_none());
    return MPI_SUCCESS;
}

int coll_barrier(struct comm *comm)
{
    return COLL_RUN_AS(COLL_INTERNAL_BARRIER, comm, coll_plan_barrier);
}
