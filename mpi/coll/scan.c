/* scan.c - MPI_Scan and MPI_Exscan. Costs are for p ranks and n bytes, and log p is rounded up. */
#include "mpi/coll/collectives.h"

/* The recursive doubling scan (Hillis and Steele). In round k a rank sends its partial result to
 * the rank 2^k places after it, and combines its own with the one from 2^k places before it. Its
 * result then covers itself and the 2^(k+1) - 1 ranks before it.
 *
 * Cost: log p rounds of n bytes. */
static bool scan_doubling(struct coll *c, const struct stage *s, int round)
{
    if (round == 0)
        coll_copy(c, s->receive.first, s->send.first);
    coll_reduce_received(c, s);
    int64_t step = INT64_C(1) << round;
    if (c->rank + step < c->size)
        coll_send(c, s->receive.first, (int)(c->rank + step));
    if (c->rank >= step)
        coll_receive_partial(
            c, s, (struct partial_range){ (int)(c->rank - step), 0, s->send.first.count });
    return step < c->size;
}

/* A rank's exclusive scan is the inclusive scan of the rank before it. That takes one more
 * round. */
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
    coll_identify(c, exclusive ? COLL_EXSCAN : COLL_SCAN, 0);
    if ((rc = comm_check_inter(c->comm, false)) || (rc = coll_check(c, &own, "send")) ||
        ((!exclusive || team->rank > 0) && (rc = coll_check(c, &result, "receive"))) ||
        (rc = coll_use_op(c, op, own.type)))
        return rc;
    if (!exclusive)
        own = coll_reduction_input(c, own, result);
    struct data inclusive = exclusive ? coll_scratch_like(c, own) : result;
    coll_add(c, scan_doubling, team, own, inclusive)->scratch[0] = coll_scratch_like(c, own).base;
    if (exclusive)
        coll_add(c, shift_up, team, inclusive, result);
    return MPI_SUCCESS;
}
