/* allreduce.c - every algorithm here either reduces an element once and copies it, or has each rank
 * combine the same operands in the same order. So all ranks get the same bits. */
#include <stdio.h>

#include "mpi/coll/algorithm.h"
#include "mpi/coll/collectives.h"
#include "mpi/coll/hierarchy.h"
#include "mpi/coll/nccl_coll.h"

enum { MOST_MOVED_WHOLE = 256 << 10 }; /* from a GPU; a pipeline gains nothing below this */

/* Doubling and halving need a power of two. So the lowest ranks first pair up, the even one of each
 * pair sits out, and its partner gives it the result at the end. */
struct cube {
    int dimensions, pairs;
    int corner; /* this rank's number among those that take part */
};

/* Posts one of the rounds within the cube. Returns false, having posted nothing, after the last. */
typedef bool cube_algorithm(struct coll *c, const struct stage *s, struct cube cube, int step);

static inline struct cube cube_of(const struct coll *c)
{
    struct cube cube = { .dimensions = 31 - __builtin_clz((unsigned)c->size) };
    cube.pairs = c->size - (1 << cube.dimensions);
    cube.corner = c->rank < 2 * cube.pairs ? c->rank / 2 : c->rank - cube.pairs;
    return cube;
}

static int rank_at(struct cube cube, int corner)
{
    return corner < cube.pairs ? 2 * corner + 1 : corner + cube.pairs;
}

static int partner_along(struct cube cube, int dimension)
{
    return rank_at(cube, cube.corner ^ (1 << dimension));
}

static struct data partial_part(const struct coll *c, const struct stage *s, MPI_Count first,
                                MPI_Count count)
{
    struct data whole = data_of(c->partial, 0, s->send.first.type);
    return data_part(&whole, first, count);
}

static inline bool on_cube(struct coll *c, const struct stage *s, int round, cube_algorithm *inner)
{
    coll_reduce_received(c, s);
    struct cube cube = cube_of(c);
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
        coll_receive_partial(c, s, (struct unreduced){ c->rank - 1, 0, count });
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

static bool exchange_all(struct coll *c, const struct stage *s, struct cube cube, int step)
{
    if (step == cube.dimensions)
        return false;
    MPI_Count count = s->send.first.count;
    coll_send(c, partial_part(c, s, 0, count), partner_along(cube, step));
    coll_receive_partial(c, s, (struct unreduced){ partner_along(cube, step), 0, count });
    return true;
}

FLATTEN static bool allreduce_doubling(struct coll *c, const struct stage *s, int round)
{
    return on_cube(c, s, round, exchange_all);
}

/* The elements that a corner is left with after so many halvings. */
static struct unreduced share_of(int corner, int halvings, MPI_Count count)
{
    struct unreduced share = { .count = count };
    for (int i = 0; i < halvings; i++) {
        MPI_Count lower = share.count / 2;
        share.first += corner >> i & 1 ? lower : 0;
        share.count = corner >> i & 1 ? share.count - lower : lower;
    }
    return share;
}

static bool exchange_halves(struct coll *c, const struct stage *s, struct cube cube, int step)
{
    if (step == 2 * cube.dimensions)
        return false;
    bool reduces = step < cube.dimensions;
    int dimension = reduces ? step : 2 * cube.dimensions - 1 - step;
    MPI_Count count = s->send.first.count;
    struct unreduced ours = share_of(cube.corner, dimension + 1, count);
    struct unreduced theirs = share_of(cube.corner ^ (1 << dimension), dimension + 1, count);
    ours.from = partner_along(cube, dimension);
    if (reduces) {
        coll_receive_partial(c, s, ours);
        coll_send(c, partial_part(c, s, theirs.first, theirs.count), ours.from);
    } else {
        coll_receive(c, partial_part(c, s, theirs.first, theirs.count), ours.from);
        coll_send(c, partial_part(c, s, ours.first, ours.count), ours.from);
    }
    return true;
}

/* A reduce-scatter by halving, and an allgather by doubling. */
static bool allreduce_halving(struct coll *c, const struct stage *s, int round)
{
    return on_cube(c, s, round, exchange_halves);
}

static void reduce_operands(struct coll *c, const struct data operands[], int lower, int upper)
{
    op_reduce(c->op, operands[upper], operands[lower].base, operands[upper].base);
}

/* Each rank sends to all, and so needs only one turn on a CPU that it shares. It then combines in
 * doubling's order, so that the bits do not depend on how busy the host is. */
FLATTEN static bool allreduce_direct(struct coll *c, const struct stage *s, int round)
{
    const struct data *operands = s->scratch[0];
    if (round == 0) {
        for (int distance = 1; distance < c->size; distance++) {
            int from = coll_rank_at(c, -distance);
            coll_send(c, s->send.first, coll_rank_at(c, distance));
            coll_receive(c, operands[from], from);
        }
        coll_copy(c, operands[c->rank], s->send.first);
        return true;
    }
    struct cube cube = cube_of(c);
    for (int pair = 0; pair < cube.pairs; pair++)
        reduce_operands(c, operands, 2 * pair, 2 * pair + 1);
    for (int step = 1, corners = 1 << cube.dimensions; step < corners; step *= 2)
        for (int corner = 2 * step - 1; corner < corners; corner += 2 * step)
            reduce_operands(c, operands, rank_at(cube, corner - step), rank_at(cube, corner));
    coll_copy(c, s->receive.first, operands[c->size - 1]);
    return false;
}

NOINLINE static void add_direct(struct coll *c, const struct team *team, struct data own,
                                struct data result)
{
    struct data *operands = coll_array(c, team->size, sizeof *operands);
    for (int rank = 0; rank < team->size; rank++)
        operands[rank] = coll_scratch_like(c, own);
    coll_reserve_slots(c, 2 * (team->size - 1));
    coll_add(c, allreduce_direct, team, own, result)->scratch[0] = operands;
}

static void add_allreduce(struct coll *c, const struct team *team, struct data own,
                          struct data result)
{
    const struct hierarchy *hierarchy = hierarchy_of(c->comm, team);
    enum algorithm chosen = algorithm_choose(ALLREDUCE_DOUBLING, team->size, data_size(&own),
                                             coll_reduction_traits(c, team));
    if (hierarchy && chosen == ALLREDUCE_BY_HOST) {
        coll_add_reduce(c, &hierarchy->here, own, result, 0);
        if (hierarchy->here.rank == 0)
            add_allreduce(c, &hierarchy->leaders, result, result);
        coll_add_bcast(c, &hierarchy->here, result, 0);
    } else if (chosen == ALLREDUCE_RING) {
        const struct team *ring = hierarchy ? &hierarchy->all : team;
        struct blocks results = blocks_split(result, ring->size);
        coll_add_ring_reduction(c, ring, blocks_split(own, ring->size), results,
                                own.base != result.base);
        coll_add_ring_allgather(c, ring, results);
    } else if (chosen == ALLREDUCE_DIRECT) {
        add_direct(c, team, own, result);
    } else {
        coll_add(c, chosen == ALLREDUCE_HALVING ? allreduce_halving : allreduce_doubling, team, own,
                 result)
            ->scratch[0] = team->size > 1 ? coll_scratch_like(c, own).base : NULL;
    }
}

/* Spares each round its own copies from the GPU and back. */
NOINLINE static void add_on_host(struct coll *c, struct data own, struct data result)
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
    if ((rc = coll_check(c, &result, "receive")) || (rc = coll_check(c, &own, "send")) ||
        (rc = coll_use_op(c, op, own.type)))
        return rc;
    if (!comm_is_inter(comm)) {
        NCCL_COLL_PROPOSE(c, data_size(&own), NCCL_COLL_ALLREDUCE, .sent.first = own,
                          .received.first = result);
        if (UNLIKELY(c->gpu) && (data_size(&own) <= MOST_MOVED_WHOLE || !op->kernels))
            add_on_host(c, own, result);
        else
            add_allreduce(c, &comm->local, own, result);
        return MPI_SUCCESS;
    }
    struct data ours = comm->local.rank == 0 ? coll_scratch_like(c, own) : own;
    coll_add_reduce(c, &comm->local, own, ours, 0);
    coll_add_leader_exchange(c, ours, result);
    return MPI_SUCCESS;
}

/* Every rank gets the cause, since whichever reports it first may end the job. */
int coll_propagate_error(struct comm *comm, int error)
{
    struct {
        int error, rank;
    } worst = { error, comm->local.rank };
    int rc =
        COLL_RUN(comm, coll_plan_allreduce, MPI_IN_PLACE, data_of(&worst, 1, datatype_of(MPI_2INT)),
                 handle_find(MPI_MAXLOC, HANDLE_OP));
    if (rc || !worst.error)
        return error ? error : rc;
    char cause[ERROR_DETAIL_SIZE] = "";
    snprintf(cause, sizeof cause, "%s", error_detail());
    rc = COLL_RUN(comm, coll_plan_bcast, data_of_bytes(cause, sizeof cause), worst.rank);
    if (error || rc)
        return error ? error : rc;
    return error_set(worst.error, "at rank %d: %.*s", comm->local.members[worst.rank].peer,
                     (int)sizeof cause, cause);
}
