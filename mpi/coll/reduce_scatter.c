#include "mpi/coll/choice.h"
#include "mpi/coll/collectives.h"
#include "mpi/coll/hosts.h"
#include "mpi/coll/nccl_coll.h"

/* The same parts, in another buffer. */
static struct parts moved(struct coll *c, struct parts parts, struct data from, struct data to)
{
    MPI_Aint distance = address_diff((MPI_Aint)to.base, (MPI_Aint)from.base);
    struct parts result = coll_list_parts(c, c->comm->local.size);
    for (int i = 0; i < c->comm->local.size; i++) {
        result.each[i] = part_of(&parts, i);
        result.each[i].base = address_at(result.each[i].base, distance);
    }
    return result;
}

static void add_through_root(struct coll *c, struct parts parts, struct data whole,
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
        coll_add_swap(c, &c->comm->remote, ours, total = coll_scratch_like(c, whole));
    }
    struct parts totals = moved(c, parts, whole, total);
    coll_add_sends(c, team, totals);
    coll_add_copy(c, part_of(&totals, 0), result);
}

/* In place, the result may overlap this rank's own part, so it is made elsewhere. */
static void add_ring(struct coll *c, struct parts parts, struct data result, bool in_place)
{
    const struct hosts *hosts = hosts_of(c->comm, &c->comm->local);
    struct parts results = { .first = in_place ? coll_scratch_like(c, result) : result };
    coll_add_ring_reduction(c, hosts ? &hosts->all : &c->comm->local, parts, results, false)
        ->order = hosts ? hosts->order : NULL;
    if (in_place)
        coll_add_copy(c, results.first, result);
}

int plan_reduce_scatter(struct coll *c, const struct spread *sent, void *result, struct op *op)
{
    const struct team *team = &c->comm->local;
    bool is_inter = comm_is_inter(c->comm), in_place = spread_is_in_place(sent) && !is_inter;
    struct spread input = *sent;
    if (in_place)
        input.first.base = result;
    struct parts parts;
    int rc = spread_divide(c, &input, team->size, "send", &parts);
    if (rc != MPI_SUCCESS)
        return rc;
    struct data share = data_given(result, part_of(&parts, team->rank).count, input.first.type);
    if ((rc = coll_check(c, &share, "receive")) || (rc = coll_use_op(c, op, share.type)))
        return rc;
    struct data whole = share;
    whole.base = input.first.base;
    for (int i = 0; i < team->size; i++)
        whole.count += i == team->rank ? 0 : part_of(&parts, i).count;
    NCCL_COLL_PROPOSE(c, data_size(&whole), NCCL_COLL_REDUCE_SCATTER, .sent = parts,
                      .received.first = share, .is_in_place = in_place);
    if (!is_inter && choose(REDUCE_SCATTER_THROUGH_ROOT, team->size, parts_size(&parts, team->size),
                            coll_reduction_traits(c, team)) == REDUCE_SCATTER_RING)
        add_ring(c, parts, share, in_place);
    else
        add_through_root(c, parts, whole, share);
    return MPI_SUCCESS;
}
