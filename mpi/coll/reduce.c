/* reduce.c - MPI_Reduce, and what all reductions block. Costs are for p ranks and n bytes, and log
 * p is rounded up.
 *
 * The order of the operands depends only on the ranks and their hosts, and never on timing. So a
 * floating-point result has the same bits in every run. */
#include "mpi/coll/algorithm.h"
#include "mpi/coll/collectives.h"
#include "mpi/coll/hierarchy.h"
#include "mpi/coll/nccl_coll.h"

int coll_use_op(struct coll *c, struct op *op, const struct datatype *type)
{
    c->op = op;
    if (!op)
        return error_set(MPI_ERR_OP, "op is not an operation");
    c->signature |= signature_of_op(op);
    if (!op->kernels)
        coll_retain(c, op);
    return op_check(op, type);
}

NOINLINE static struct data copy_if_overlapping(struct coll *c, struct data own, struct data result)
{
    if (!span_overlaps_partly(&own, &result))
        return own;
    struct data copy = coll_scratch_like(c, own);
    coll_add_copy(c, own, copy);
    return copy;
}

struct data coll_reduction_input(struct coll *c, struct data own, struct data result)
{
    /* The two have one count and type, so without gaps their distance tells, and more cheaply. */
    size_t size = data_size(&own), distance = (uintptr_t)own.base - (uintptr_t)result.base;
    if (!distance || (own.type->dense && distance + size > 2 * size))
        return own;
    return copy_if_overlapping(c, own, result);
}

unsigned coll_reduction_traits(struct coll *c, const struct team *team)
{
    return (c->op->commutes ? TRAIT_COMMUTES : 0) |
           (hierarchy_of(c->comm, team) ? TRAIT_HIERARCHY : 0);
}

void coll_receive_partial(struct coll *c, const struct stage *s, struct partial_range wanted)
{
    ASSERT(c->unreduced.from < 0 && wanted.from != c->rank);
    ASSERT(wanted.first >= 0 && wanted.first + wanted.count <= s->send.first.count);
    c->unreduced = wanted;
    coll_receive(c, data_of(s->scratch[0], wanted.count, s->send.first.type), wanted.from);
}

void coll_reduce_received(struct coll *c, const struct stage *s)
{
    struct partial_range got = c->unreduced;
    if (got.from < 0)
        return;
    const void *own = data_address(c->partial, got.first * s->send.first.type->extent);
    bool is_lower = got.from < c->rank;
    coll_reduce(c, data_part(&s->receive.first, got.first, got.count),
                is_lower ? s->scratch[0] : own, is_lower ? own : s->scratch[0]);
    c->partial = s->receive.first.base;
    c->unreduced.from = -1;
}

/* The binomial tree. In round k, a rank whose lowest set bit is k sends its partial result to the
 * rank 2^k places before it, and is finished. The operands stay in rank order only if the root is
 * rank 0.
 *
 * Cost: log p rounds of n bytes, and p - 1 messages in all. */
static bool reduce_binomial(struct coll *c, const struct stage *s, int round)
{
    coll_reduce_received(c, s);
    struct data partial = data_of(c->partial, s->send.first.count, s->send.first.type);
    int64_t step = INT64_C(1) << round;
    int relative = coll_rank_at(c, -s->root); /* the rank, counted from the root */
    if (step >= c->size)
        coll_copy(c, s->receive.first, partial);
    else if (relative & step)
        coll_send(c, partial, coll_rank_at(c, -step));
    else if (relative + step < c->size)
        coll_receive_partial(c, s,
                             (struct partial_range){ coll_rank_at(c, step), 0, partial.count });
    return step < c->size && !(relative & step);
}

static void add_binomial(struct coll *c, const struct team *team, struct data own,
                         struct data result, int root)
{
    /* Odd ranks, counted from the root, only send, so they need no scratch space. */
    bool is_leaf = (team->rank - root + team->size) % team->size % 2;
    if (team->rank != root && !is_leaf)
        result = coll_scratch_like(c, own);
    struct stage *s = coll_add(c, reduce_binomial, team, own, result);
    s->root = root;
    if (!is_leaf && team->size > 1)
        s->scratch[0] = coll_scratch_like(c, own).base;
}

/* The ring reduce: a ring reduce-scatter, and then a linear gather of the reduced blocks.
 *
 * Cost: p - 1 rounds in which each rank sends n bytes, and then the root receives n more. */
static void add_ring(struct coll *c, const struct team *team, struct data own, struct data result,
                     int root)
{
    struct blocks blocks = blocks_split(own, team->size);
    if (team->rank == root) {
        struct blocks results = blocks_split(result, team->size);
        coll_add_ring_reduce_scatter(c, team, blocks, results, own.base != result.base);
        coll_add_receives(c, team, results);
    } else {
        struct data block = coll_scratch_like(c, blocks_at(&blocks, team->rank));
        coll_add_ring_reduce_scatter(c, team, blocks, (struct blocks){ .first = block }, false);
        coll_add_send(c, team, block, root);
    }
}

/* The hierarchical reduce: within each host to its leader, and then among the leaders to the root's
 * host. One partial result leaves each other host.
 *
 * If the root is not its host's leader, that host does the two steps in the other order. Its leader
 * first takes in the other hosts' results, and the reduction within the host then ends at the root,
 * which saves a hop. */
static void add_by_host(struct coll *c, const struct hierarchy *hierarchy, struct data own,
                        struct data result, int root)
{
    struct hierarchy_place root_place = hierarchy->place_of[root];
    bool is_leader = hierarchy->here.rank == 0;
    bool ends_on_host =
        root_place.index > 0 && root_place.host == hierarchy->place_of[c->comm->local.rank].host;
    struct data partial = !is_leader                    ? own
                          : root == c->comm->local.rank ? result
                                                        : coll_scratch_like(c, own);
    if (!ends_on_host)
        coll_add_reduce(c, &hierarchy->here, own, partial, 0);
    if (is_leader)
        coll_add_reduce(c, &hierarchy->leaders, ends_on_host ? own : partial, partial,
                        root_place.host);
    if (ends_on_host)
        coll_add_reduce(c, &hierarchy->here, partial, result, root_place.index);
}

NOINLINE void coll_add_reduce(struct coll *c, const struct team *team, struct data own,
                              struct data result, int root)
{
    ASSERT(root >= 0 && root < team->size);
    enum algorithm chosen = algorithm_choose(REDUCE_BINOMIAL, team->size, data_size(&own),
                                             coll_reduction_traits(c, team));
    if (chosen == REDUCE_BY_HOST) {
        add_by_host(c, hierarchy_of(c->comm, team), own, result, root);
    } else if (chosen == REDUCE_RING) {
        add_ring(c, team, own, result, root);
    } else if (c->op->commutes || root == 0) {
        add_binomial(c, team, own, result, root);
    } else {
        /* Only a tree that is rooted at rank 0 keeps the order that this operation needs. */
        struct data at_rank_0 = team->rank == 0 ? coll_scratch_like(c, own) : own;
        add_binomial(c, team, own, at_rank_0, 0);
        if (team->rank == 0)
            coll_add_send(c, team, at_rank_0, root);
        else if (team->rank == root)
            coll_add_receive(c, team, result, 0);
    }
}

int coll_plan_reduce(struct coll *c, const void *sent, struct data result, struct op *op, int root)
{
    struct comm *comm = c->comm;
    bool receives = root == MPI_ROOT || root == comm->remote.rank;
    coll_identify(c, COLL_REDUCE, root);
    if (root == MPI_ROOT && op)
        c->signature |= signature_of_op(op);
    int rc = receives ? coll_check(c, &result, "receive") : MPI_SUCCESS;
    if (rc == MPI_SUCCESS && root == MPI_ROOT)
        coll_add_receive(c, &comm->remote, result, 0);
    if (rc != MPI_SUCCESS || root == MPI_ROOT || root == MPI_PROC_NULL)
        return rc;
    struct data own =
        data_of(receives && sent == MPI_IN_PLACE ? result.base : sent, result.count, result.type);
    if ((rc = coll_check(c, &own, "send")) || (rc = coll_use_op(c, op, own.type)))
        return rc;
    if (receives)
        own = coll_reduction_input(c, own, result);
    NCCL_COLL_PROPOSE(c, data_size(&own), NCCL_COLL_REDUCE, .sent.first = own,
                      .received.first = receives ? result : data_none(), .root = root);
    /* In an intercommunicator, the group reduces to its rank 0, which sends to the root. */
    bool sends_to_root = comm_is_inter(comm) && comm->local.rank == 0;
    if (sends_to_root)
        result = coll_scratch_like(c, own);
    coll_add_reduce(c, &comm->local, own, result, comm_is_inter(comm) ? 0 : root);
    if (sends_to_root)
        coll_add_send(c, &comm->remote, result, root);
    return MPI_SUCCESS;
}
