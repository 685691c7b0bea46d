#include "mpi/coll/choice.h"
#include "mpi/coll/collectives.h"
#include "mpi/coll/hosts.h"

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

int plan_barrier(struct coll *c)
{
    const struct team *team = &c->comm->local;
    const struct hosts *hosts = hosts_of(c->comm, team);
    if (hosts && choose(BARRIER_DISSEMINATION, team->size, 0, TRAIT_HOSTS) == BARRIER_BY_HOST) {
        add_dissemination(c, &hosts->here);
        if (hosts->here.rank == 0)
            add_dissemination(c, &hosts->leaders);
        coll_add_bcast(c, &hosts->here, data_none(), 0);
    } else {
        add_dissemination(c, team);
    }
    if (comm_is_inter(c->comm))
        coll_add_relay(c, data_none(), data_none());
    return MPI_SUCCESS;
}

int coll_barrier(struct comm *comm)
{
    return COLL_RUN(comm, plan_barrier);
}
