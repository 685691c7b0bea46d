#include "mpi/coll/algorithm.h"
#include "mpi/coll/collectives.h"
#include "mpi/coll/hierarchy.h"
#include "mpi/coll/nccl_coll.h"

/* The same blocks, in another buffer. */
static struct blocks moved(struct coll *c, struct blocks blocks, struct data from, struct data to)
{
    MPI_Aint distance = datatype_aint_diff((MPI_Aint)to.base, (MPI_Aint)from.base);
    struct blocks result = coll_list_blocks(c, c->comm->local.size);
    for (int i = 0; i < c->comm->local.size; i++) {
        result.each[i] = blocks_at(&blocks, i);
        result.each[i].base = data_address(result.each[i].base, distance);
    }
    return result;
}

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
    struct blocks totals = moved(c, blocks, whole, total);
    coll_add_sends(c, team, totals);
    coll_add_copy(c, blocks_at(&totals, 0), result);
}

/* In place, the result may overlap this rank's own part, so it is made elsewhere. */
static void add_ring(struct coll *c, struct blocks blocks, struct data result, bool in_place)
{
    const struct hierarchy *hierarchy = hierarchy_of(c->comm, &c->comm->local);
    struct blocks results = { .first = in_place ? coll_scratch_like(c, result) : result };
    coll_add_ring_reduction(c, hierarchy ? &hierarchy->all : &c->comm->local, blocks, results,
                            false)
        ->order = hierarchy ? hierarchy->order : NULL;
    if (in_place)
        coll_add_copy(c, results.first, result);
}

int coll_plan_reduce_scatter(struct coll *c, const struct buffer_layout *sent, void *result,
                             struct op *op)
{
    const struct team *team = &c->comm->local;
    bool is_inter = comm_is_inter(c->comm), in_place = buffer_layout_is_in_place(sent) && !is_inter;
    struct buffer_layout input = *sent;
    if (in_place)
        input.first.base = result;
    struct blocks blocks;
    int rc = buffer_layout_to_blocks(c, &input, team->size, "send", &blocks);
    if (rc != MPI_SUCCESS)
        return rc;
    struct data share =
        data_from_args(result, blocks_at(&blocks, team->rank).count, input.first.type);
    if ((rc = coll_check(c, &share, "receive")) || (rc = coll_use_op(c, op, share.type)))
        return rc;
    struct data whole = share;
    whole.base = input.first.base;
    for (int i = 0; i < team->size; i++)
        whole.count += i == team->rank ? 0 : blocks_at(&blocks, i).count;
    NCCL_COLL_PROPOSE(c, data_size(&whole), NCCL_COLL_REDUCE_SCATTER, .sent = blocks,
                      .received.first = share, .is_in_place = in_place);
    if (!is_inter &&
        algorithm_choose(REDUCE_SCATTER_THROUGH_ROOT, team->size, blocks_size(&blocks, team->size),
                         coll_reduction_traits(c, team)) == REDUCE_SCATTER_RING)
        add_ring(c, blocks, share, in_place);
    else
        add_through_root(c, blocks, whole, share);
    return MPI_SUCCESS;
}
