#include "mpi/coll/coll.h"
#include "mpi/coll/collectives.h"

static bool barrier_dissemination(struct coll *c, int round)
{
    int64_t step = INT64_C(1) << round;
    if (step >= c->size)
        return false;
    struct data nothing = data_of(NULL, 0, datatype_byte);
    coll_send(c, nothing, coll_rank_at(c, step));
    coll_receive(c, nothing, coll_rank_at(c, -step));
    return true;
}

int coll_barrier(struct comm *comm)
{
    struct coll c;
    coll_begin(&c, comm, 0);
    return coll_run(&c, barrier_dissemination);
}
