/* allreduce.c - MPI_Allreduce. Costs are for p ranks and n bytes.
 *
 * Every algorithm here either reduces an element at one rank and copies it to the rest, or has all
 * ranks combine the same operands in the same order. So all ranks get the same bits. */
#include <stdio.h>

#include "mpi/coll/algorithm.h"
#include "mpi/coll/collectives.h"
#include "mpi/coll/hierarchy.h"
#include "mpi/coll/nccl_coll.h"

/* Data on a GPU is copied to the host whole up to this size, below which a pipeline gains nothing.
 */
enum { MAX_COPIED_WHOLE = 256 << 10 };

/* Recursive doubling and halving work on a hypercube, whose size is a power of two. So the lowest
 * ranks first pair up. The even rank of each pair gives its data to the odd one, takes no further
 * part, and is sent the result at the end. That adds two rounds of n bytes. */
struct hypercube {
    int dimensions; /* log p, rounded down */
    int pairs;      /* the ranks beyond a power of two, which is how many pairs there are */
    int node;       /* this rank's number in the hypercube, which keeps the ranks' order */
};

/* Posts one step within the hypercube. After the last, it posts nothing and returns false. */
typedef bool hypercube_step(struct coll *c, const struct stage *s, struct hypercube cube, int step);

static inline struct hypercube hypercube_of(const struct coll *c)
{
    struct hypercube cube = { .dimensions = 31 - __builtin_clz((unsigned)c->size) };
    cube.pairs = c->size - (1 << cube.dimensions);
    cube.node = c->rank < 2 * cube.pairs ? c->rank / 2 : c->rank - cube.pairs;
    return cube;
}

static int rank_of_node(struct hypercube cube, int node)
{
    return node < cube.pairs ? 2 * node + 1 : node + cube.pairs;
}

static int partner_along(struct hypercube cube, int dimension)
{
    ASSERT(dimension >= 0 && dimension < cube.dimensions);
    return rank_of_node(cube, cube.node ^ (1 << dimension));
}

/* Returns some elements of this rank's partial result. */
static struct data partial_elements(const struct coll *c, const struct stage *s, MPI_Count first,
                                    MPI_Count count)
{
    struct data whole = data_of(c->partial, 0, s->send.first.type);
    return data_part(&whole, first, count);
}

/* Posts one round: the pairing, a step of `inner`, or the return of the result to a pair's even
 * rank. */
static inline bool on_hypercube(struct coll *c, const struct stage *s, int round,
                                hypercube_step *inner)
{
    coll_reduce_received(c, s);
    struct hypercube cube = hypercube_of(c);
    bool is_paired = c->rank < 2 * cube.pairs;
    MPI_Count count = s->send.first.count;
    if (is_paired && c->rank % 2 == 0) {
        if (round == 0)
            coll_send(c, s->send.first, c->rank + 1);
        else
            coll_receive(c, s->receive.first, c->rank + 1);
        return round == 0;
    }
    if (is_paired && round == 0) {
        coll_receive_partial(c, s, (struct partial_range){ c->rank - 1, 0, count });
        return true;
    }
    if (inner(c, s, cube, round - is_paired))
        return true;
    if (c->size == 1)
        coll_copy(c, s->receive.first, s->send.first);
    if (is_paired)
        coll_send(c, s->receive.first, c->rank - 1);
    return false;
}

static bool exchange_whole(struct coll *c, const struct stage *s, struct hypercube cube, int step)
{
    if (step == cube.dimensions)
        return false;
    MPI_Count count = s->send.first.count;
    coll_send(c, partial_elements(c, s, 0, count), partner_along(cube, step));
    coll_receive_partial(c, s, (struct partial_range){ partner_along(cube, step), 0, count });
    return true;
}

/* Recursive doubling. In step k a rank exchanges its whole partial result with its neighbour along
 * dimension k, and both reduce the two. Each result then covers twice as many ranks.
 *
 * Cost: log p rounds of n bytes. */
FLATTEN static bool allreduce_doubling(struct coll *c, const struct stage *s, int round)
{
    return on_hypercube(c, s, round, exchange_whole);
}

/* Returns the elements that a node is responsible for after that many halvings. */
static struct partial_range range_after(int node, int halvings, MPI_Count count)
{
    struct partial_range range = { .count = count };
    for (int i = 0; i < halvings; i++) {
        MPI_Count lower = range.count / 2;
        range.first += node >> i & 1 ? lower : 0;
        range.count = node >> i & 1 ? range.count - lower : lower;
    }
    return range;
}

static bool exchange_halves(struct coll *c, const struct stage *s, struct hypercube cube, int step)
{
    if (step == 2 * cube.dimensions)
        return false;
    bool reduces = step < cube.dimensions;
    int dimension = reduces ? step : 2 * cube.dimensions - 1 - step;
    MPI_Count count = s->send.first.count;
    struct partial_range ours = range_after(cube.node, dimension + 1, count);
    struct partial_range theirs = range_after(cube.node ^ (1 << dimension), dimension + 1, count);
    ours.from = partner_along(cube, dimension);
    if (reduces) {
        coll_receive_partial(c, s, ours);
        coll_send(c, partial_elements(c, s, theirs.first, theirs.count), ours.from);
    } else {
        coll_receive(c, partial_elements(c, s, theirs.first, theirs.count), ours.from);
        coll_send(c, partial_elements(c, s, ours.first, ours.count), ours.from);
    }
    return true;
}

/* Rabenseifner's allreduce: a reduce-scatter by recursive halving, and then an allgather by
 * recursive doubling. In each step of the first, a rank sends its neighbour one half of its range
 * and reduces the other half, until it has 1/p of the result. The second retraces those steps, and
 * copies the finished ranges.
 *
 * Cost: 2 log p rounds, in which a rank sends 2n bytes. */
static bool allreduce_halving(struct coll *c, const struct stage *s, int round)
{
    return on_hypercube(c, s, round, exchange_halves);
}

static inline enum algorithm choose(struct coll *c, const struct team *team, size_t bytes)
{
    return algorithm_choose(ALLREDUCE_DOUBLING, team->size, bytes,
                            coll_reduction_traits(c, team) | publish_traits(c->comm, team) |
                                (bytes <= OUTBOX_SHORT ? TRAIT_SHORT : 0));
}

static void add_allreduce(struct coll *c, const struct team *team, struct data own,
                          struct data result)
{
    const struct hierarchy *hierarchy = hierarchy_of(c->comm, team);
    enum algorithm chosen = choose(c, team, data_size(&own));
    if (hierarchy && chosen == ALLREDUCE_BY_HOST) {
        /* The hierarchical allreduce: a reduce within each host, an allreduce among the leaders,
         * and a broadcast within each host. Only the second crosses between hosts. */
        const struct team *here = &hierarchy->here;
        struct direct *fanned_in = NULL;
        if (choose(c, here, data_size(&own)) == ALLREDUCE_DIRECT)
            fanned_in = coll_add_fan_in(c, here, own, result, 0);
        else
            coll_add_reduce(c, here, own, result, 0);
        if (here->rank == 0)
            add_allreduce(c, &hierarchy->leaders, result, result);
        if (fanned_in)
            coll_add_fan_out(c, here, result, fanned_in);
        else
            coll_add_bcast(c, here, result, 0);
    } else if (chosen == ALLREDUCE_DIRECT) {
        int pairs = team->size - (1 << (31 - __builtin_clz((unsigned)team->size)));
        coll_add_fan_out(c, team, result, coll_add_fan_in(c, team, own, result, pairs));
    } else if (chosen == ALLREDUCE_RING) {
        /* The ring allreduce: a ring reduce-scatter, and then a ring allgather. It takes 2(p - 1)
         * rounds, in which a rank sends 2n bytes. */
        const struct team *ring = hierarchy ? &hierarchy->all : team;
        struct blocks results = blocks_split(result, ring->size);
        coll_add_ring_reduce_scatter(c, ring, blocks_split(own, ring->size), results,
                                     own.base != result.base);
        coll_add_ring_allgather(c, ring, results);
    } else {
        struct stage *s =
            coll_add(c, chosen == ALLREDUCE_HALVING ? allreduce_halving : allreduce_doubling, team,
                     own, result);
        s->scratch[0] = team->size > 1 ? coll_scratch_like(c, own).base : NULL;
    }
}

/* Copies data from a GPU once and back once, which saves doing so in every round. */
NOINLINE static void add_in_host_memory(struct coll *c, struct data own, struct data result)
{
    struct data copy = coll_scratch_like(c, own);
    coll_add_copy(c, own, copy);
    add_allreduce(c, &c->comm->local, copy, copy);
    coll_add_copy(c, copy, result);
}

int coll_plan_allreduce(struct coll *c, const void *sent, struct data result, struct op *op)
{
    struct comm *comm = c->comm;
    bool in_place = sent == MPI_IN_PLACE && !comm_is_inter(comm);
    struct data own = data_of(in_place ? result.base : sent, result.count, result.type);
    int rc;
    coll_identify(c, COLL_ALLREDUCE, 0);
    if ((rc = coll_check(c, &result, "receive")) || (rc = coll_check(c, &own, "send")) ||
        (rc = coll_use_op(c, op, own.type)))
        return rc;
    if (!comm_is_inter(comm)) {
        c->signature |= data_size(&own) > OUTBOX_SHORT ? SIGNATURE_LONG : 0;
        own = coll_reduction_input(c, own, result);
        NCCL_COLL_PROPOSE(c, data_size(&own), NCCL_COLL_ALLREDUCE, .sent.first = own,
                          .received.first = result);
        if (UNLIKELY(c->gpu) && (data_size(&own) <= MAX_COPIED_WHOLE || !op->kernels))
            add_in_host_memory(c, own, result);
        else
            add_allreduce(c, &comm->local, own, result);
        return MPI_SUCCESS;
    }
    /* In an intercommunicator, each group reduces to its rank 0, and gets the other's result. */
    struct data ours = comm->local.rank == 0 ? coll_scratch_like(c, own) : own;
    coll_add_reduce(c, &comm->local, own, ours, 0);
    coll_add_leader_exchange(c, ours, result);
    return MPI_SUCCESS;
}

/* The cause is broadcast too, because whichever rank reports the error first may end the job. */
int coll_propagate_error(struct comm *comm, int error)
{
    ASSERT(!comm_is_inter(comm));
    struct {
        int error, rank;
    } worst = { error, comm->local.rank };
    int rc =
        COLL_RUN_AS(COLL_ERROR_CHECK, comm, coll_plan_allreduce, MPI_IN_PLACE,
                    data_of(&worst, 1, datatype_of(MPI_2INT)), handle_find(MPI_MAXLOC, HANDLE_OP));
    if (rc || !worst.error)
        return error ? error : rc;
    char cause[ERROR_DETAIL_SIZE] = "";
    snprintf(cause, sizeof cause, "%s", error_detail());
    rc = COLL_RUN_AS(COLL_ERROR_CHECK, comm, coll_plan_bcast, data_of_bytes(cause, sizeof cause),
                     worst.rank);
    if (error || rc)
        return error ? error : rc;
    int peer = comm->local.members[worst.rank].peer;
    return error_set(worst.error, "at %s: %.*s", proc_label_of(comm->engine->procs, peer).text,
                     (int)sizeof cause, cause);
}
