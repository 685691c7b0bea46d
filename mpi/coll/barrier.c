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

int coll_plan_barrier(struct coll *c)
{
    const struct team *team = &c->comm->local;
    const struct hierarchy *hierarchy = hierarchy_of(c->comm, team);
    coll_identify(c, COLL_BARRIER, 0);
    if (hierarchy && algorithm_choose(BARRIER_DISSEMINATION, team->size, 0, TRAIT_HIERARCHY) ==
                         BARRIER_BY_HOST) {
        /* The hierarchical barrier. A barrier within each host tells its leader that all have come.
         * The leaders hold a barrier of their own, and then each releases its host. With h hosts, h
         * log h messages cross between them. */
        add_dissemination(c, &hierarchy->here);
        if (hierarchy->here.rank == 0)
            add_dissemination(c, &hierarchy->leaders);
        coll_add_bcast(c, &hierarchy->here, data_none(), 0);
    } else {
        add_dissemination(c, team);
    }
    if (comm_is_inter(c->comm))
        coll_add_leader_exchange(c, data_none(), data_none());
    return MPI_SUCCESS;
}

int coll_barrier(struct comm *comm)
{
    return COLL_RUN_AS(COLL_INTERNAL_BARRIER, comm, coll_plan_barrier);
}
