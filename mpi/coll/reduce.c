/* reduce.c - reduce, and what all reductions share. The order of operands depends only on ranks and
 * hosts, so a result has the same bits in every run. */
#include "mpi/coll/algorithm.h"
#include "mpi/coll/collectives.h"
#include "mpi/coll/hierarchy.h"
#include "mpi/coll/nccl_coll.h"

int coll_use_op(struct coll *c, struct op *op, const struct datatype *type)
{
    c->op = op;
    if (!op)
        return error_set(MPI_ERR_OP, "op is not an operation");
    if (!op->kernels)
        coll_retain(c, op);
    return op_check(op, type);
}

unsigned coll_reduction_traits(struct coll *c, const struct team *team)
{
    return (c->op->commutes ? TRAIT_COMMUTES : 0) |
           (hierarchy_of(c->comm, team) ? TRAIT_HIERARCHY : 0) |
           (c->comm->engine->is_oversubscribed_for_all && hierarchy_is_one_host(c->comm, team)
                ? TRAIT_OVERSUBSCRIBED
                : 0);
}

void coll_receive_partial(struct coll *c, const struct stage *s, struct unreduced wanted)
{
    c->unreduced = wanted;
    coll_receive(c, data_of(s->scratch[0], wanted.count, s->send.first.type), wanted.from);
}

void coll_reduce_received(struct coll *c, const struct stage *s)
{
    struct unreduced got = c->unreduced;
    if (got.from < 0)
        return;
    const void *own = data_address(c->partial, got.first * s->send.first.type->extent);
    bool is_lower = got.from < c->rank;
    op_reduce(c->op, data_part(&s->receive.first, got.first, got.count),
              is_lower ? s->scratch[0] : own, is_lower ? own : s->scratch[0]);
    c->partial = s->receive.first.base;
    c->unreduced.from = -1;
}

/* It keeps the ranks' order if the root is rank 0. */
static bool reduce_binomial(struct coll *c, const struct stage *s, int round)
{
    coll_reduce_received(c, s);
    struct data partial = data_of(c->partial, s->send.first.count, s->send.first.type);
    int64_t step = INT64_C(1) << round;
    int from_root = coll_rank_at(c, -s->root);
    if (step >= c->size)
        coll_copy(c, s->receive.first, partial);
    else if (from_root & step)
        coll_send(c, partial, coll_rank_at(c, -step));
    else if (from_root + step < c->size)
        coll_receive_partial(c, s, (struct unreduced){ coll_rank_at(c, step), 0, partial.count });
    return step < c->size && !(from_root & step);
}

static void add_binomial(struct coll *c, const struct team *team, struct data own,
                         struct data result, int root)
{
    bool is_leaf = (team->rank - root + team->size) % team->size % 2;
    if (team->rank != root && !is_leaf)
        result = coll_scratch_like(c, own);
    struct stage *s = coll_add(c, reduce_binomial, team, own, result);
    s->root = root;
    if (!is_leaf && team->size > 1)
        s->scratch[0] = coll_scratch_like(c, own).base;
}

/* Where the partial result for a part is received, and then added to. */
static struct data workplace(const struct coll *c, const struct stage *s, int round)
{
    if (!s->scratch[0])
        return coll_block_at(c, s, &s->receive, -round - 2);
    struct data own = coll_block_at(c, s, &s->send, -round - 2);
    return data_of(s->scratch[round % 2], own.count, own.type);
}

/* Spares a long part a trip through memory, if it comes in frames. */
static void receive_reducing(struct coll *c, struct data into, struct data own, struct data out)
{
    const struct datatype *type = into.type;
    coll_receive(c, into, coll_rank_at(c, -1));
    c->fused =
        (struct fused_reduction){ .unit = (size_t)type->extent, .out = out.base, .own = own.base };
    if (c->op->kernels && type == type->basic && type->dense && !c->gpu) {
        c->fused.kernel = c->op->kernels->by_element[type->element];
        c->slots[c->pending - 1].fused = &c->fused;
    }
}

static struct data unreduced_rest(const struct coll *c, struct data data)
{
    MPI_Count done = c->fused.done ? (MPI_Count)(c->fused.done / c->fused.unit) : 0;
    return data_part(&data, done, data.count - done);
}

/* Each part goes once round the ring, and ends at the rank that it belongs to. */
static bool reduce_ring(struct coll *c, const struct stage *s, int round)
{
    struct data own = coll_block_at(c, s, &s->send, -round - 1), partial = own;
    bool is_last = round == c->size - 1;
    struct data result = coll_block_at(c, s, &s->receive, 0);
    if (round > 0) {
        partial = workplace(c, s, round - 1);
        op_reduce(c->op, unreduced_rest(c, is_last ? result : partial), unreduced_rest(c, own).base,
                  unreduced_rest(c, partial).base);
    } else if (is_last) {
        coll_copy(c, result, own);
    }
    if (!is_last) {
        struct data next = workplace(c, s, round);
        receive_reducing(c, next, coll_block_at(c, s, &s->send, -round - 2),
                         round == c->size - 2 ? result : next);
        coll_send(c, partial, coll_rank_at(c, 1));
    }
    return !is_last;
}

struct stage *coll_add_ring_reduction(struct coll *c, const struct team *team, struct blocks own,
                                      struct blocks results, bool in_results)
{
    struct stage *s = coll_add(c, reduce_ring, team, own.first, results.first);
    s->send = own;
    s->receive = results;
    struct data longest = blocks_at(&own, 0);
    for (int i = 1; own.each && i < team->size; i++)
        longest = own.each[i].count > longest.count ? own.each[i] : longest;
    /* The CPU does the arithmetic, so partial results are better not kept on a GPU. */
    for (int i = 0; i < 2 && i < team->size - 1 && (!in_results || c->gpu); i++)
        s->scratch[i] = coll_scratch_like(c, longest).base;
    return s;
}

static void add_ring(struct coll *c, const struct team *team, struct data own, struct data result,
                     int root)
{
    struct blocks blocks = blocks_split(own, team->size);
    if (team->rank == root) {
        struct blocks results = blocks_split(result, team->size);
        coll_add_ring_reduction(c, team, blocks, results, own.base != result.base);
        coll_add_receives(c, team, results);
    } else {
        struct data share = coll_scratch_like(c, blocks_at(&blocks, team->rank));
        coll_add_ring_reduction(c, team, blocks, (struct blocks){ .first = share }, false);
        coll_add_send(c, team, share, root);
    }
}

/* A root that does not lead its host comes last, after that leader has heard from the others. */
static void add_by_host(struct coll *c, const struct hierarchy *hierarchy, struct data own,
                        struct data result, int root)
{
    struct place goal = hierarchy->place_of[root];
    bool leads = hierarchy->here.rank == 0;
    bool ends_here = goal.index > 0 && goal.host == hierarchy->place_of[c->comm->local.rank].host;
    struct data partial = !leads                        ? own
                          : root == c->comm->local.rank ? result
                                                        : coll_scratch_like(c, own);
    if (!ends_here)
        coll_add_reduce(c, &hierarchy->here, own, partial, 0);
    if (leads)
        coll_add_reduce(c, &hierarchy->leaders, ends_here ? own : partial, partial, goal.host);
    if (ends_here)
        coll_add_reduce(c, &hierarchy->here, partial, result, goal.index);
}

NOINLINE void coll_add_reduce(struct coll *c, const struct team *team, struct data own,
                              struct data result, int root)
{
    enum algorithm chosen = algorithm_choose(REDUCE_BINOMIAL, team->size, data_size(&own),
                                             coll_reduction_traits(c, team));
    if (chosen == REDUCE_BY_HOST) {
        add_by_host(c, hierarchy_of(c->comm, team), own, result, root);
    } else if (chosen == REDUCE_RING) {
        add_ring(c, team, own, result, root);
    } else if (c->op->commutes || root == 0) {
        add_binomial(c, team, own, result, root);
    } else {
        struct data at_first = team->rank == 0 ? coll_scratch_like(c, own) : own;
        add_binomial(c, team, own, at_first, 0);
        if (team->rank == 0)
            coll_add_send(c, team, at_first, root);
        else if (team->rank == root)
            coll_add_receive(c, team, result, 0);
    }
}

int coll_plan_reduce(struct coll *c, const void *sent, struct data result, struct op *op, int root)
{
    struct comm *comm = c->comm;
    bool receives = root == MPI_ROOT || root == comm->remote.rank;
    int rc = receives ? coll_check(c, &result, "receive") : MPI_SUCCESS;
    if (rc == MPI_SUCCESS && root == MPI_ROOT)
        coll_add_receive(c, &comm->remote, result, 0);
    if (rc != MPI_SUCCESS || root == MPI_ROOT || root == MPI_PROC_NULL)
        return rc;
    struct data own =
        data_of(receives && sent == MPI_IN_PLACE ? result.base : sent, result.count, result.type);
    if ((rc = coll_check(c, &own, "send")) || (rc = coll_use_op(c, op, own.type)))
        return rc;
    NCCL_COLL_PROPOSE(c, data_size(&own), NCCL_COLL_REDUCE, .sent.first = own,
                      .received.first = receives ? result : data_none(), .root = root);
    bool relays = comm_is_inter(comm) && comm->local.rank == 0;
    if (relays)
        result = coll_scratch_like(c, own);
    coll_add_reduce(c, &comm->local, own, result, comm_is_inter(comm) ? 0 : root);
    if (relays)
        coll_add_send(c, &comm->remote, result, root);
    return MPI_SUCCESS;
}
