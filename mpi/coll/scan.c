#include "mpi/coll/collectives.h"

/* After round k, a rank's result covers itself and the 2^(k+1) - 1 ranks before it. */
static bool scan_doubling(struct coll *c, const struct stage *s, int round)
{
    if (round == 0)
        coll_copy(c, s->receive.first, s->send.first);
    coll_reduce_received(c, s);
    int64_t step = INT64_C(1) << round;
    if (c->rank + step < c->size)
        coll_send(c, s->receive.first, (int)(c->rank + step));
    if (c->rank >= step)
        coll_receive_partial(c, s,
                             (struct unreduced){ (int)(c->rank - step), 0, s->send.first.count });
    return step < c->size;
}

static bool shift_up(struct coll *c, const struct stage *s, int round)
{
    if (c->rank > 0)
        coll_receive(c, s->receive.first, c->rank - 1);
    if (c->rank + 1 < c->size)
        coll_send(c, s->send.first, c->rank + 1);
    return false;
}

int coll_plan_scan(struct coll *c, const void *sent, struct data result, struct op *op,
                   bool exclusive)
{
    const struct team *team = &c->comm->local;
    struct data own = data_of(sent == MPI_IN_PLACE ? result.base : sent, result.count, result.type);
    int rc;
    if ((rc = comm_check_inter(c->comm, false)) || (rc = coll_check(c, &own, "send")) ||
        ((!exclusive || team->rank > 0) && (rc = coll_check(c, &result, "receive"))) ||
        (rc = coll_use_op(c, op, own.type)))
        return rc;
    struct data inclusive = exclusive ? coll_scratch_like(c, own) : result;
    coll_add(c, scan_doubling, team, own, inclusive)->scratch[0] = coll_scratch_like(c, own).base;
    if (exclusive)
        coll_add(c, shift_up, team, inclusive, result);
    return MPI_SUCCESS;
}
