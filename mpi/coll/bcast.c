#include "mpi/coll/coll.h"
#include "mpi/coll/collectives.h"

/* The longest steps come first, so the last and busiest rounds are between neighbouring ranks,
 * which tend to share a host. */
static bool bcast_binomial(struct coll *c, int round)
{
    int64_t span = 1;
    while (span < c->size)
        span *= 2;
    int64_t step = span >> (round + 1);
    if (step == 0)
        return false;
    int from_root = coll_rank_at(c, -c->root);
    int64_t place = from_root & (2 * step - 1);
    if (place == step)
        coll_receive(c, c->receive, coll_rank_at(c, -step));
    else if (place == 0 && from_root + step < c->size)
        coll_send(c, c->receive, coll_rank_at(c, step));
    return true;
}

int coll_bcast(void *buffer, MPI_Count count, struct datatype *type, int root, struct comm *comm)
{
    struct coll c;
    coll_begin(&c, comm, root);
    c.receive = data_of(buffer, count, type);
    c.error = data_check(&c.receive, "broadcast");
    return coll_run(&c, bcast_binomial);
}
