/* allgather.c - MPI_Allgather and MPI_Allgatherv. Costs are for p ranks and n bytes in all the
 * blocks together, and log p is rounded up. */
#include "mpi/coll/algorithm.h"
#include "mpi/coll/collectives.h"
#include "mpi/coll/hierarchy.h"
#include "mpi/coll/nccl_coll.h"

/* Returns `count` blocks as one piece of data. They must lie end to end. */
static struct data run_of(const struct blocks *blocks, int first, int count)
{
    ASSERT(count > 0 && blocks->longer == 0);
    struct data run = blocks_at(blocks, first);
    for (int i = 1; blocks->each && i < count; i++)
        run.count += blocks->each[first + i].count;
    if (!blocks->each)
        run.count *= count;
    return run;
}

/* Sends or receives a run of blocks. It takes two messages if the run wraps round the end of the
 * buffer. */
static void move_run(struct coll *c, const struct stage *s,
                     void (*move)(struct coll *, struct data, int), int first, int count,
                     int partner)
{
    int before_end = count < c->size - first ? count : c->size - first;
    move(c, run_of(&s->receive, first, before_end), partner);
    if (count > before_end)
        move(c, run_of(&s->receive, 0, count - before_end), partner);
}

/* Bruck's allgather. Before round k a rank holds 2^k blocks: its own and those after it. It sends
 * them to the rank 2^k places before it and receives as many from the rank 2^k places after it, or
 * in the last round only those that are missing. Blocks go straight to their final places, so the
 * usual rotation at the end is not needed.
 *
 * Cost: log p rounds, in which a rank sends n bytes. */
static bool allgather_bruck(struct coll *c, const struct stage *s, int round)
{
    int64_t held = INT64_C(1) << round;
    if (held >= c->size)
        return false;
    int count = (int)(held < c->size - held ? held : c->size - held);
    move_run(c, s, coll_receive, coll_rank_at(c, held), count, coll_rank_at(c, held));
    move_run(c, s, coll_send, c->rank, count, coll_rank_at(c, -held));
    return 2 * held < c->size;
}

/* The ring allgather. In each round a rank passes to the next rank the block that it received in
 * the round before, starting with its own.
 *
 * Cost: p - 1 rounds, in which a rank sends n bytes. */
static bool allgather_ring(struct coll *c, const struct stage *s, int round)
{
    if (c->size == 1)
        return false;
    coll_receive(c, coll_block_at(c, s, &s->receive, -round - 1), coll_rank_at(c, -1));
    coll_send(c, coll_block_at(c, s, &s->receive, -round), coll_rank_at(c, 1));
    return round + 2 < c->size;
}

struct stage *coll_add_ring_allgather(struct coll *c, const struct team *team, struct blocks all)
{
    struct stage *s = coll_add(c, allgather_ring, team, all.first, all.first);
    s->receive = all;
    return s;
}

/* This rank's block must be in `all` by the time that these stages start. */
static void add_allgather(struct coll *c, struct blocks all)
{
    const struct team *team = &c->comm->local;
    if (algorithm_choose(ALLGATHER_BRUCK, team->size, blocks_size(&all, team->size), 0) ==
        ALLGATHER_RING) {
        const struct hierarchy *hierarchy = hierarchy_of(c->comm, team);
        coll_add_ring_allgather(c, hierarchy ? &hierarchy->all : team, all)->order =
            hierarchy ? hierarchy->order : NULL;
        return;
    }
    /* The blocks of the v form may lie anywhere, so Bruck's algorithm works on a packed copy. */
    struct blocks runs = all.each ? coll_packed_blocks(c, &all, team->size) : all;
    if (all.each)
        coll_add_copy(c, all.each[team->rank], runs.each[team->rank]);
    coll_add(c, allgather_bruck, team, runs.first, runs.first)->receive = runs;
    if (all.each)
        coll_add_copies(c, team, runs, all);
}

int coll_plan_allgather(struct coll *c, struct data own, const struct buffer_layout *all)
{
    const struct team *team = &c->comm->remote;
    bool in_place = own.base == MPI_IN_PLACE && !comm_is_inter(c->comm);
    struct blocks blocks;
    int rc;
    coll_identify(c, COLL_ALLGATHER + all->form, 0);
    if ((rc = buffer_layout_to_blocks(c, all, team->size, "receive", &blocks)) ||
        (!in_place && (rc = coll_check(c, &own, "send"))))
        return rc;
    if (comm_is_inter(c->comm)) {
        coll_add_exchange(c, team, (struct blocks){ .first = own }, team, blocks);
        return MPI_SUCCESS;
    }
    struct data own_block = blocks_at(&blocks, team->rank);
    /* The stages need only the two blocks to be apart, but NCCL reads `own` throughout. */
    if (!in_place && !span_is_in_place(&own, &own_block) &&
        blocks_overlap(&(struct blocks){ .first = own }, 1, &blocks, team->size))
        own = coll_add_packed_copy(c, own);
    NCCL_COLL_PROPOSE(c, blocks_size(&blocks, team->size), NCCL_COLL_ALLGATHER,
                      .sent.first = in_place ? own_block : own, .received = blocks);
    if (!in_place)
        coll_add_copy(c, own, own_block);
    add_allgather(c, blocks);
    return MPI_SUCCESS;
}

int coll_plan_allgather_bytes(struct coll *c, void *all, size_t size)
{
    struct data ours = data_of_bytes(all, size * (size_t)c->comm->local.size);
    coll_identify(c, COLL_INTERNAL_ALLGATHER, 0);
    add_allgather(c, blocks_split(ours, c->comm->local.size));
    if (comm_is_inter(c->comm))
        coll_add_leader_exchange(
            c, ours, data_part(&ours, ours.count, (MPI_Count)size * c->comm->remote.size));
    return MPI_SUCCESS;
}
