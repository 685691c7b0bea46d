/* reduce_scatter.c - MPI_Reduce_scatter and MPI_Reduce_scatter_block. Costs are for p ranks and n
 * bytes in all the blocks together, and log p is rounded up. */
#include "mpi/coll/algorithm.h"
#include "mpi/coll/collectives.h"
#include "mpi/coll/hierarchy.h"
#include "mpi/coll/nccl_coll.h"

/* Returns where the ring receives that round's partial result, and then reduces into it. That is
 * the two scratch buffers in turn, or without them the block's own place among the results. */
static struct data partial_buffer(const struct coll *c, const struct stage *s, int round)
{
    if (!s->scratch[0])
        return coll_block_at(c, s, &s->receive, -round - 2);
    struct data own = coll_block_at(c, s, &s->send, -round - 2);
    return data_of(s->scratch[round % 2], own.count, own.type);
}

/* Receives from the previous rank. Where it can, it has the engine compute out = own OP data as the
 * frames arrive, which saves a pass over memory. What the engine does not reduce goes in `into`. */
static void receive_reducing(struct coll *c, struct data into, struct data own, struct data out)
{
    const struct datatype *type = into.type;
    coll_receive(c, into, coll_rank_at(c, -1));
    c->fused =
        (struct fused_reduction){ .unit = (size_t)type->extent, .out = out.base, .own = own.base };
    if (c->op->kernels && type == type->basic && type->dense && !c->gpu && !c->error) {
        c->fused.kernel = c->op->kernels->by_element[type->element];
        c->slots[c->pending - 1].fused = &c->fused;
    }
}

/* Returns the end of a block, which the engine did not reduce during the last receive. */
static struct data unreduced_rest(const struct coll *c, struct data data)
{
    MPI_Count done = c->fused.done ? (MPI_Count)(c->fused.done / c->fused.unit) : 0;
    return data_part(&data, done, data.count - done);
}

/* The ring reduce-scatter. Each block starts at the rank after its owner and goes once round the
 * ring, and each rank reduces its own data into it on the way. The operands are not in rank order,
 * so the operation must be commutative.
 *
 * Cost: p - 1 rounds, in which a rank sends n bytes. */
static bool reduce_scatter_ring(struct coll *c, const struct stage *s, int round)
{
    struct data own = coll_block_at(c, s, &s->send, -round - 1), partial = own;
    bool is_last = round == c->size - 1;
    struct data result = coll_block_at(c, s, &s->receive, 0);
    if (round > 0) {
        partial = partial_buffer(c, s, round - 1);
        coll_reduce(c, unreduced_rest(c, is_last ? result : partial), unreduced_rest(c, own).base,
                    unreduced_rest(c, partial).base);
    } else if (is_last) {
        coll_copy(c, result, own);
    }
    if (!is_last) {
        struct data next = partial_buffer(c, s, round);
        receive_reducing(c, next, coll_block_at(c, s, &s->send, -round - 2),
                         round == c->size - 2 ? result : next);
        coll_send(c, partial, coll_rank_at(c, 1));
    }
    return !is_last;
}

struct stage *coll_add_ring_reduce_scatter(struct coll *c, const struct team *team,
                                           struct blocks own, struct blocks results,
                                           bool may_use_results)
{
    ASSERT(c->op->commutes);
    struct stage *s = coll_add(c, reduce_scatter_ring, team, own.first, results.first);
    s->send = own;
    s->receive = results;
    struct data longest = blocks_at(&own, 0);
    for (int i = 1; own.each && i < team->size; i++)
        longest = own.each[i].count > longest.count ? own.each[i] : longest;
    /* The CPU does the arithmetic, so partial results stay in scratch space if the results are on a
     * GPU. */
    for (int i = 0; i < 2 && i < team->size - 1 && (!may_use_results || c->gpu); i++)
        s->scratch[i] = coll_scratch_like(c, longest).base;
    return s;
}

/* Returns the blocks that lie in `to` as `blocks` lie in `from`. */
static struct blocks rebased(struct coll *c, struct blocks blocks, struct data from, struct data to)
{
    MPI_Aint distance = datatype_aint_diff((MPI_Aint)to.base, (MPI_Aint)from.base);
    struct blocks result = coll_list_blocks(c, c->comm->local.size);
    for (int i = 0; i < c->comm->local.size; i++) {
        result.each[i] = blocks_at(&blocks, i);
        result.each[i].base = data_address(result.each[i].base, distance);
    }
    return result;
}

/* A reduce to rank 0, and then a linear scatter. It keeps the operands in rank order if the
 * operation needs that. In an intercommunicator the two ranks 0 exchange their totals in between.
 *
 * Cost: that of the reduce, and then p - 1 messages and n bytes from rank 0. */
static void add_through_root(struct coll *c, struct blocks blocks, struct data whole,
                             struct data result)
{
    const struct team *team = &c->comm->local;
    if (team->rank > 0) {
        coll_add_reduce(c, team, whole, whole, 0);
        coll_add_receive(c, team, result, 0);
        return;
    }
    struct data total = coll_scratch_like(c, whole);
    coll_add_reduce(c, team, whole, total, 0);
    if (comm_is_inter(c->comm)) {
        struct data ours = total;
        coll_add_sendrecv(c, &c->comm->remote, ours, total = coll_scratch_like(c, whole));
    }
    struct blocks totals = rebased(c, blocks, whole, total);
    coll_add_sends(c, team, totals);
    coll_add_copy(c, blocks_at(&totals, 0), result);
}

/* In place, the result goes at the start of the input, over blocks that the ring still needs. So it
 * is made in scratch space and copied at the end. */
static void add_ring(struct coll *c, struct blocks blocks, struct data result, bool in_place)
{
    const struct hierarchy *hierarchy = hierarchy_of(c->comm, &c->comm->local);
    struct blocks results = { .first = in_place ? coll_scratch_like(c, result) : result };
    const struct team *ring = hierarchy ? &hierarchy->all : &c->comm->local;
    coll_add_ring_reduce_scatter(c, ring, blocks, results, false)->order =
        hierarchy ? hierarchy->order : NULL;
    if (in_place)
        coll_add_copy(c, results.first, result);
}

int coll_plan_reduce_scatter(struct coll *c, const struct buffer_layout *sent, void *result,
                             struct op *op)
{
    const struct team *team = &c->comm->local;
    bool is_inter = comm_is_inter(c->comm);
    bool in_place = (buffer_layout_is_in_place(sent) || sent->first.base == result) && !is_inter;
    struct buffer_layout input = *sent;
    coll_identify(c, COLL_REDUCE_SCATTER_BLOCK + sent->form, 0);
    if (in_place)
        input.first.base = result;
    struct blocks blocks;
    int rc = buffer_layout_to_blocks(c, &input, team->size, "send", &blocks);
    if (rc != MPI_SUCCESS)
        return rc;
    struct data own_result =
        data_from_args(result, blocks_at(&blocks, team->rank).count, input.first.type);
    if ((rc = coll_check(c, &own_result, "receive")) || (rc = coll_use_op(c, op, own_result.type)))
        return rc;
    struct data whole = own_result;
    whole.base = input.first.base;
    for (int i = 0; i < team->size; i++)
        whole.count += i == team->rank ? 0 : blocks_at(&blocks, i).count;
    bool overlaps = span_overlaps_partly(&whole, &own_result);
    struct data into = overlaps ? coll_scratch_like(c, own_result) : own_result;
    NCCL_COLL_PROPOSE(c, data_size(&whole), NCCL_COLL_REDUCE_SCATTER, .sent = blocks,
                      .received.first = into, .is_in_place = in_place);
    if (!is_inter &&
        algorithm_choose(REDUCE_SCATTER_THROUGH_ROOT, team->size, blocks_size(&blocks, team->size),
                         coll_reduction_traits(c, team)) == REDUCE_SCATTER_RING)
        add_ring(c, blocks, into, in_place);
    else
        add_through_root(c, blocks, whole, into);
    if (overlaps)
        coll_add_copy(c, into, own_result);
    return MPI_SUCCESS;
}
