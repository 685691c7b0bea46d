/* gather_scatter.c - MPI_Gather, MPI_Scatter and their v forms. Costs are for p ranks and n bytes
 * in all the blocks together, and log p is rounded up.
 *
 * In the linear algorithm, each block goes straight between its rank and the root (linear.c).
 *
 * In the binomial tree, ranks are counted from the root. The parent of relative rank r is r with
 * its lowest set bit cleared, so each subtree is a run of consecutive ranks. A rank holds its
 * subtree's blocks in scratch[0], with its own first. */
#include "mpi/coll/algorithm.h"
#include "mpi/coll/collectives.h"

/* Returns the number of ranks in a rank's subtree, including itself. */
static int subtree_size(int size, int64_t relative)
{
    ASSERT(relative >= 0 && relative < size);
    int64_t most = relative ? relative & -relative : size;
    return (int)(most < size - relative ? most : size - relative);
}

/* Returns `count` of the blocks that this rank holds, as one piece of data. */
static struct data held(const struct stage *s, size_t block_size, int64_t first, int count)
{
    return data_of_bytes(data_address(s->scratch[0], first * (MPI_Aint)block_size),
                         (size_t)count * block_size);
}

/* The binomial gather. A rank receives the blocks of each child's subtree, the smallest first, and
 * then sends all that it holds to its parent. The root copies them to their places.
 *
 * Cost: log p rounds, in which the root receives n bytes, and p - 1 messages in all. */
static bool gather_binomial(struct coll *c, const struct stage *s, int round)
{
    size_t block_size = data_size(&s->send.first);
    int64_t step = INT64_C(1) << round, relative = coll_rank_at(c, -s->root);
    int count = subtree_size(c->size, relative);
    if (round == 0)
        coll_copy(c, held(s, block_size, 0, 1), s->send.first);
    if (step < count) {
        coll_receive(c, held(s, block_size, step, subtree_size(c->size, relative + step)),
                     coll_rank_at(c, step));
        return true;
    }
    if (relative)
        coll_send(c, held(s, block_size, 0, count), coll_rank_at(c, -(relative & -relative)));
    for (int i = 0; !relative && i < count; i++)
        coll_copy(c, blocks_at(&s->receive, coll_rank_at(c, i)), held(s, block_size, i, 1));
    return false;
}

/* The binomial scatter. A rank receives its subtree's blocks from its parent, and then sends each
 * child the blocks of that child's subtree, the largest first.
 *
 * Cost: log p rounds, in which the root sends n bytes, and p - 1 messages in all. */
static bool scatter_binomial(struct coll *c, const struct stage *s, int round)
{
    int64_t relative = coll_rank_at(c, -s->root);
    size_t block_size = data_size(relative ? &s->receive.first : &s->send.first);
    int count = subtree_size(c->size, relative);
    if (round == 0) {
        if (relative)
            coll_receive(c, held(s, block_size, 0, count),
                         coll_rank_at(c, -(relative & -relative)));
        for (int i = 0; !relative && i < count; i++)
            coll_copy(c, held(s, block_size, i, 1), blocks_at(&s->send, coll_rank_at(c, i)));
        return true;
    }
    /* The farthest child is at the largest power of two below `count`. */
    int64_t step =
        count > 1 ? (INT64_C(1) << (31 - __builtin_clz((unsigned)count - 1))) >> (round - 1) : 0;
    if (step)
        coll_send(c, held(s, block_size, step, subtree_size(c->size, relative + step)),
                  coll_rank_at(c, step));
    else if (relative)
        coll_copy(c, s->receive.first, held(s, block_size, 0, 1));
    return step > 0;
}

/* Gather and scatter are mirror images, so one planner serves both. This is how they differ. */
struct direction {
    const char *own_name, *all_name; /* what error messages call the two buffers */
    enum algorithm linear;
    coll_algorithm *binomial;
    /* The linear algorithm's stages: at the other ranks, and at the root. */
    void (*move_own)(struct coll *c, const struct team *team, struct data data, int root);
    void (*move_all)(struct coll *c, const struct team *team, struct blocks blocks);
};

static const struct direction gathering = { "send",          "receive",     GATHER_LINEAR,
                                            gather_binomial, coll_add_send, coll_add_receives };
static const struct direction scattering = { "receive",        "send",           SCATTER_LINEAR,
                                             scatter_binomial, coll_add_receive, coll_add_sends };

/* Adds the binomial tree, or returns false if the linear algorithm is the one to use. At the root,
 * `own` is the root's block within `blocks`. At other ranks, `blocks` is NULL. */
static bool add_tree(struct coll *c, const struct direction *direction, struct data own,
                     const struct buffer_layout *all, const struct blocks *blocks, int root)
{
    const struct team *team = &c->comm->local;
    if (comm_is_inter(c->comm) ||
        algorithm_choose(direction->linear, team->size, data_size(&own) * (size_t)team->size,
                         all->form == BUFFER_FORM_UNIFORM ? TRAIT_UNIFORM : 0) == direction->linear)
        return false;
    struct stage *s = coll_add(c, direction->binomial, team, own, own);
    if (blocks)
        *(direction == &gathering ? &s->receive : &s->send) = *blocks;
    s->root = root;
    int held_blocks = subtree_size(team->size, (team->rank - root + team->size) % team->size);
    s->scratch[0] = coll_scratch(c, (size_t)held_blocks * data_size(&own));
    return true;
}

static void add_own_copy(struct coll *c, struct data from, struct data into)
{
    coll_add_copy(c, span_overlaps_partly(&from, &into) ? coll_add_packed_copy(c, from) : from,
                  into);
}

static int plan_at_root(struct coll *c, const struct direction *direction, struct data own,
                        const struct buffer_layout *all, int root)
{
    const struct team *team = &c->comm->remote;
    struct blocks blocks;
    int rc = buffer_layout_to_blocks(c, all, team->size, direction->all_name, &blocks);
    if (rc != MPI_SUCCESS)
        return rc;
    struct data own_block = blocks_at(&blocks, root == MPI_ROOT ? 0 : root);
    bool has_own = root != MPI_ROOT && own.base != MPI_IN_PLACE;
    if (has_own && (rc = coll_check(c, &own, direction->own_name)) != MPI_SUCCESS)
        return rc;
    /* `own` may lie over any block, so a gather reads it first and a scatter writes it last. */
    if (has_own && direction == &gathering)
        add_own_copy(c, own, own_block);
    if (!add_tree(c, direction, own_block, all, &blocks, root))
        direction->move_all(c, team, blocks);
    if (has_own && direction == &scattering)
        add_own_copy(c, own_block, own);
    return MPI_SUCCESS;
}

static int plan_rooted(struct coll *c, const struct direction *direction, struct data own,
                       const struct buffer_layout *all, int root)
{
    if (root == MPI_PROC_NULL)
        return MPI_SUCCESS;
    if (root == MPI_ROOT || root == c->comm->remote.rank)
        return plan_at_root(c, direction, own, all, root);
    int rc = coll_check(c, &own, direction->own_name);
    if (rc == MPI_SUCCESS && !add_tree(c, direction, own, all, NULL, root))
        direction->move_own(c, &c->comm->remote, own, root);
    return rc;
}

int coll_plan_gather(struct coll *c, struct data own, const struct buffer_layout *all, int root)
{
    coll_identify(c, COLL_GATHER + all->form, root);
    return plan_rooted(c, &gathering, own, all, root);
}

int coll_plan_scatter(struct coll *c, const struct buffer_layout *all, struct data own, int root)
{
    coll_identify(c, COLL_SCATTER + all->form, root);
    return plan_rooted(c, &scattering, own, all, root);
}
