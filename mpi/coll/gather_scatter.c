/* gather_scatter.c - gather and scatter. */
#include "mpi/coll/algorithm.h"
#include "mpi/coll/collectives.h"

/* In the binomial trees a rank holds its subtree's blocks in scratch space, its own first. */

static int subtree_size(int size, int64_t from_root)
{
    int64_t most = from_root ? from_root & -from_root : size;
    return (int)(most < size - from_root ? most : size - from_root);
}

static struct data held(const struct stage *s, size_t each, int64_t first, int blocks)
{
    return data_of_bytes(data_address(s->scratch[0], first * (MPI_Aint)each),
                         (size_t)blocks * each);
}

static bool gather_binomial(struct coll *c, const struct stage *s, int round)
{
    size_t each = data_size(&s->send.first);
    int64_t step = INT64_C(1) << round, from_root = coll_rank_at(c, -s->root);
    int blocks = subtree_size(c->size, from_root);
    if (round == 0)
        coll_copy(c, held(s, each, 0, 1), s->send.first);
    if (step < blocks) {
        coll_receive(c, held(s, each, step, subtree_size(c->size, from_root + step)),
                     coll_rank_at(c, step));
        return true;
    }
    if (from_root)
        coll_send(c, held(s, each, 0, blocks), coll_rank_at(c, -(from_root & -from_root)));
    for (int i = 0; !from_root && i < blocks; i++)
        coll_copy(c, blocks_at(&s->receive, coll_rank_at(c, i)), held(s, each, i, 1));
    return false;
}

static bool scatter_binomial(struct coll *c, const struct stage *s, int round)
{
    int64_t from_root = coll_rank_at(c, -s->root);
    size_t each = data_size(from_root ? &s->receive.first : &s->send.first);
    int blocks = subtree_size(c->size, from_root);
    if (round == 0) {
        if (from_root)
            coll_receive(c, held(s, each, 0, blocks), coll_rank_at(c, -(from_root & -from_root)));
        for (int i = 0; !from_root && i < blocks; i++)
            coll_copy(c, held(s, each, i, 1), blocks_at(&s->send, coll_rank_at(c, i)));
        return true;
    }
    int64_t step =
        blocks > 1 ? (INT64_C(1) << (31 - __builtin_clz((unsigned)blocks - 1))) >> (round - 1) : 0;
    if (step)
        coll_send(c, held(s, each, step, subtree_size(c->size, from_root + step)),
                  coll_rank_at(c, step));
    else if (from_root)
        coll_copy(c, s->receive.first, held(s, each, 0, 1));
    return step > 0;
}

/* The two calls are mirror images. */
struct direction {
    const char *own_name, *all_name;
    enum algorithm linear;
    coll_algorithm *binomial;
    void (*move_own)(struct coll *c, const struct team *team, struct data data, int root);
    void (*move_all)(struct coll *c, const struct team *team, struct blocks blocks);
};

static const struct direction gathering = { "send",          "receive",     GATHER_LINEAR,
                                            gather_binomial, coll_add_send, coll_add_receives };
static const struct direction scattering = { "receive",        "send",           SCATTER_LINEAR,
                                             scatter_binomial, coll_add_receive, coll_add_sends };

/* Returns false if the linear algorithm is the one to use. `own` is the root's own part there. */
static bool add_tree(struct coll *c, const struct direction *way, struct data own,
                     const struct buffer_layout *all, const struct blocks *blocks, int root)
{
    const struct team *team = &c->comm->local;
    if (comm_is_inter(c->comm) ||
        algorithm_choose(way->linear, team->size, data_size(&own) * (size_t)team->size,
                         all->form == BUFFER_FORM_UNIFORM ? TRAIT_UNIFORM : 0) == way->linear)
        return false;
    struct stage *s = coll_add(c, way->binomial, team, own, own);
    if (blocks)
        *(way == &gathering ? &s->receive : &s->send) = *blocks;
    s->root = root;
    int held_blocks = subtree_size(team->size, (team->rank - root + team->size) % team->size);
    s->scratch[0] = coll_scratch(c, (size_t)held_blocks * data_size(&own));
    return true;
}

static int plan_at_root(struct coll *c, const struct direction *way, struct data own,
                        const struct buffer_layout *all, int root)
{
    const struct team *team = &c->comm->remote;
    struct blocks blocks;
    int rc = buffer_layout_to_blocks(c, all, team->size, way->all_name, &blocks);
    if (rc != MPI_SUCCESS)
        return rc;
    struct data own_block = blocks_at(&blocks, root == MPI_ROOT ? 0 : root);
    if (root != MPI_ROOT && own.base != MPI_IN_PLACE) {
        if ((rc = coll_check(c, &own, way->own_name)) != MPI_SUCCESS)
            return rc;
        coll_add_copy(c, way == &gathering ? own : own_block, way == &gathering ? own_block : own);
    }
    if (!add_tree(c, way, own_block, all, &blocks, root))
        way->move_all(c, team, blocks);
    return MPI_SUCCESS;
}

static int plan_rooted(struct coll *c, const struct direction *way, struct data own,
                       const struct buffer_layout *all, int root)
{
    if (root == MPI_PROC_NULL)
        return MPI_SUCCESS;
    if (root == MPI_ROOT || root == c->comm->remote.rank)
        return plan_at_root(c, way, own, all, root);
    int rc = coll_check(c, &own, way->own_name);
    if (rc == MPI_SUCCESS && !add_tree(c, way, own, all, NULL, root))
        way->move_own(c, &c->comm->remote, own, root);
    return rc;
}

int coll_plan_gather(struct coll *c, struct data own, const struct buffer_layout *all, int root)
{
    return plan_rooted(c, &gathering, own, all, root);
}

int coll_plan_scatter(struct coll *c, const struct buffer_layout *all, struct data own, int root)
{
    return plan_rooted(c, &scattering, own, all, root);
}
