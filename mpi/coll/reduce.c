/* reduce.c - reduce and allreduce. The order of operands depends only on ranks, so the result has
 * the same bits on every rank and in every run. */
#include "mpi/coll/coll.h"
#include "mpi/coll/collectives.h"

/* From this many bytes for each rank, the ring's smaller traffic outweighs its extra rounds. */
enum { RING_FROM_BYTES = 16 << 10 };

static struct data shaped(const struct coll *c, const void *base)
{
    return data_of(base, c->send.count, c->send.type);
}

static size_t span_of(const struct coll *c, MPI_Count count)
{
    return (size_t)count * (size_t)c->send.type->extent;
}

static void receive_partial(struct coll *c, int from)
{
    coll_receive(c, shaped(c, c->incoming), from);
    c->incoming_from = from;
}

static void fold_incoming(struct coll *c)
{
    if (c->incoming_from < 0)
        return;
    bool lower = c->incoming_from < c->rank;
    c->kernel(c->receive.base, lower ? c->incoming : c->partial, lower ? c->partial : c->incoming,
              (size_t)c->send.count);
    c->partial = c->receive.base;
    c->incoming_from = -1;
}

static bool deliver(struct coll *c)
{
    if (c->partial != c->receive.base)
        coll_copy(c, c->receive, shaped(c, c->partial));
    return false;
}

static bool reduce_binomial(struct coll *c, int round)
{
    fold_incoming(c);
    int64_t step = INT64_C(1) << round;
    int from_root = coll_rank_at(c, -c->root);
    if (from_root & (step - 1))
        return false; /* it has sent its result */
    if (step >= c->size)
        return deliver(c);
    if (from_root & step)
        coll_send(c, shaped(c, c->partial), coll_rank_at(c, -step));
    else if (from_root + step < c->size)
        receive_partial(c, coll_rank_at(c, step));
    return true;
}

/* Doubling needs a power of two. So the lowest ranks first pair up, the even one of each pair
 * sits out, and its partner gives it the result at the end. */
static bool allreduce_doubling(struct coll *c, int round)
{
    fold_incoming(c);
    int exchanges = 31 - __builtin_clz((unsigned)c->size);
    int pairs = c->size - (1 << exchanges);
    bool paired = c->rank < 2 * pairs, sits_out = paired && c->rank % 2 == 0;
    if (sits_out) {
        if (round == 0)
            coll_send(c, c->send, c->rank + 1);
        else if (round == 1)
            coll_receive(c, c->receive, c->rank + 1);
        return round <= 1;
    }
    int exchange = round - paired;
    if (exchange < 0) {
        receive_partial(c, c->rank - 1);
    } else if (exchange < exchanges) {
        int other = (paired ? c->rank / 2 : c->rank - pairs) ^ (1 << exchange);
        int partner = other < pairs ? 2 * other + 1 : other + pairs;
        coll_send(c, shaped(c, c->partial), partner);
        receive_partial(c, partner);
    } else if (exchange == exchanges && paired) {
        coll_send(c, c->receive, c->rank - 1);
    } else {
        return deliver(c);
    }
    return true;
}

static struct data segment(const struct coll *c, const struct data *whole, int index)
{
    MPI_Count each = whole->count / c->size, extra = whole->count % c->size;
    return data_part(whole, index * each + (index < extra ? index : extra), each + (index < extra));
}

/* Each segment goes round the ring once to be reduced, and once more to be shared. */
static bool allreduce_ring(struct coll *c, int round)
{
    bool in_place = c->send.base == c->receive.base;
    struct data own = segment(c, &c->send, coll_rank_at(c, -round));
    struct data result = segment(c, &c->receive, coll_rank_at(c, -round));
    if (round > 0 && round < c->size)
        c->kernel(result.base, in_place ? c->incoming : result.base, own.base, (size_t)own.count);
    if (round == 2 * (c->size - 1))
        return false;
    struct data next = segment(c, &c->receive, coll_rank_at(c, -round - 1));
    if (in_place && round < c->size - 1)
        next.base = c->incoming;
    coll_receive(c, next, coll_rank_at(c, -1));
    coll_send(c, round == 0 ? own : result, coll_rank_at(c, 1));
    return true;
}

static int prepare(struct coll *c, const void *send_buffer, struct data receive, bool receives,
                   const struct op *op)
{
    c->receive = receive;
    c->partial = receives && send_buffer == MPI_IN_PLACE ? receive.base : send_buffer;
    c->send = data_of(c->partial, receive.count, receive.type);
    int rc;
    if ((receives && (rc = data_check(&c->receive, "receive"))) ||
        (rc = data_check(&c->send, "send")))
        return rc;
    return op_find_kernel(op, receive.type, &c->kernel);
}

int coll_reduce(const void *send_buffer, void *buffer, MPI_Count count, struct datatype *type,
                const struct op *op, int root, struct comm *comm)
{
    struct coll c;
    coll_begin(&c, comm, root);
    int rc = prepare(&c, send_buffer, data_of(buffer, count, type), c.rank == root, op);
    if (rc != MPI_SUCCESS)
        return rc;
    size_t span = span_of(&c, count);
    if (c.rank == root) {
        c.incoming = coll_scratch(&c, span);
    } else if (coll_rank_at(&c, -root) % 2 == 0) { /* the others are leaves of the tree */
        c.incoming = coll_scratch(&c, 2 * span);
        c.receive.base = address_at(c.incoming, (MPI_Aint)span);
    }
    return coll_run(&c, reduce_binomial);
}

int coll_allreduce(const void *send_buffer, void *buffer, MPI_Count count, struct datatype *type,
                   const struct op *op, struct comm *comm)
{
    struct coll c;
    coll_begin(&c, comm, 0);
    int rc = prepare(&c, send_buffer, data_of(buffer, count, type), true, op);
    if (rc != MPI_SUCCESS)
        return rc;
    if (c.size == 1 || data_size(&c.send) < (size_t)c.size * RING_FROM_BYTES) {
        c.incoming = coll_scratch(&c, span_of(&c, count));
        return coll_run(&c, allreduce_doubling);
    }
    if (c.send.base == buffer)
        c.incoming = coll_scratch(&c, span_of(&c, count / c.size + 1));
    return coll_run(&c, allreduce_ring);
}
