/* direct.c - the algorithms that go through a host's outboxes (publish.h), for p ranks and n bytes.
 *
 * What one rank has for all the others is written once. What all have for one goes up a k-nomial
 * tree, so that no rank reads more than a few lines at each level. Where ranks outnumber the CPUs,
 * each level costs every rank a turn on a CPU, so there the tree is much wider. */
#include "mpi/coll/collectives.h"
#include "mpi/coll/failure.h"

enum {
    RADIX = 8,
    OVERSUBSCRIBED_RADIX = 64,
    FEWEST_FOR_SHORT_BCAST = 8, /* fewer ranks are at most two messages from the root */
    WITNESS = 3, /* the first place after the root that the binomial tree does not reach from it */
    PARTS_WANTED = 4, /* several let the root write while the others read, but each takes rounds */
    SHORTEST_PART = 32 << 10,
};

struct child {
    int rank, height; /* the latter is the round in which recursive doubling takes in its result */
    char *operand;    /* the base of its data, in a reduction */
};

/* The state of a call, which is its stages' scratch[0]. */
struct direct {
    int parent, count;      /* the parent is -1 at the root; the count is of the children */
    struct child *children; /* in rank order, counted from the root */
    struct publish_watch from_root, *from_children;
    char *published;   /* this rank's held payload, or NULL */
    bool is_published; /* the broadcast goes by an entry, which has this length */
    size_t length;
};

/* The tree's nodes are those of allreduce.c's hypercube, so the lowest are pairs of ranks. */
static int first_rank_of(int64_t node, int pairs)
{
    return (int)(node < pairs ? 2 * node : node + pairs);
}

/* Finds this rank's parent and children. */
static void plan_tree(struct coll *c, struct direct *d, const struct team *team, int root,
                      int pairs)
{
    int radix = c->comm->engine->is_oversubscribed_for_all ? OVERSUBSCRIBED_RADIX : RADIX;
    int size = team->size, rank = team->rank - root + (team->rank < root ? size : 0);
    int64_t nodes = size - pairs, node = rank < 2 * pairs ? rank / 2 : rank - pairs, step;
    bool is_leaf = rank != first_rank_of(node, pairs) || node & (radix - 1);
    d->children = coll_array(c, is_leaf ? 0 : size - rank, sizeof *d->children);
    d->count = 0;
    for (step = 1; !is_leaf && step < nodes && !(node & (step * radix - 1)); step *= radix)
        for (int64_t other = node; other < node + step * radix && other < nodes; other += step)
            for (int second = other == node; second <= (step == 1 && other < pairs); second++)
                d->children[d->count++] =
                    (struct child){ (first_rank_of(other, pairs) + second + root) % size,
                                    second ? 0 : 1 + __builtin_ctzll((uint64_t)other), NULL };
    d->parent = rank ? (first_rank_of(node & -(step * radix), pairs) + root) % size : -1;
    coll_reserve_slots(c, d->count);
}

/* The last have the most children of their own, so they come first. */
static void wake_children(const struct coll *c, const struct direct *d)
{
    for (int i = d->count; i-- > 0;)
        publish_wake(c, d->children[i].rank);
}

/* Reduces `partial` with the children from `*next` on that are lower than `height`, each with its
 * own lower ones first. That is the order of recursive doubling. Returns where the result is. */
static struct data reduce_children(struct coll *c, const struct direct *d, struct data partial,
                                   int *next, int height)
{
    while (*next < d->count && d->children[*next].height < height) {
        int child = (*next)++;
        struct data upper = partial;
        upper.base = d->children[child].operand;
        upper = reduce_children(c, d, upper, next, d->children[child].height);
        coll_reduce(c, upper, partial.base, upper.base);
        partial = upper;
    }
    return partial;
}

/* Each rank reduces its children's entries with its own data, and publishes that for its parent.
 *
 * Cost: log_k p levels, and p - 1 entries, each of which is read once. */
static bool fan_in(struct coll *c, const struct stage *s, int round)
{
    struct direct *d = s->scratch[0];
    struct data data = s->send.first;
    for (int i = 0; round == 0 && i < d->count; i++) {
        data.base = d->children[i].operand;
        coll_receive(c, data, d->children[i].rank);
        publish_watch(c, &d->from_children[i], d->children[i].rank, 0, false);
    }
    if (round == 0 && d->count)
        return true;
    if (data_size(&data))
        data = reduce_children(c, d, data, &(int){ 0 }, INT32_MAX);
    if (d->parent < 0)
        coll_copy(c, s->receive.first, data);
    else if ((d->published = publish_data(c, &data, OUTBOX_PAYLOAD, 0)))
        publish_wake(c, d->parent);
    else
        coll_send(c, data, d->parent);
    return false;
}

/* The root publishes the result, and all others read it. If it cannot, messages go down the tree.
 */
static bool fan_out(struct coll *c, const struct stage *s, int round)
{
    struct direct *d = s->scratch[0];
    if (round == 0 && d->parent >= 0) {
        coll_receive(c, s->receive.first, d->parent);
        publish_watch(c, &d->from_root, 0, 0, true);
        return true;
    }
    if (d->parent >= 0 && d->published)
        publish_release(c);
    if (d->parent >= 0 ? d->from_root.was_published
                       : publish_data(c, &s->receive.first, OUTBOX_PAYLOAD, c->size - 1) != NULL)
        wake_children(c, d);
    else
        for (int i = d->count; i-- > 0;)
            coll_send(c, s->receive.first, d->children[i].rank);
    return false;
}

struct direct *coll_add_fan_in(struct coll *c, const struct team *team, struct data own,
                               struct data result, int pairs)
{
    struct direct *d = coll_array(c, 1, sizeof *d);
    plan_tree(c, d, team, 0, pairs);
    for (int i = 0; i < d->count; i++)
        d->children[i].operand = coll_scratch_like(c, own).base;
    d->from_children = coll_array(c, d->count, sizeof *d->from_children);
    c->outbox_team = team;
    return coll_add(c, fan_in, team, own, result)->scratch[0] = d;
}

void coll_add_fan_out(struct coll *c, const struct team *team, struct data result, struct direct *d)
{
    coll_add(c, fan_out, team, result, result)->scratch[0] = d;
}

static size_t part_size_of(size_t length)
{
    return min_size(round_up((length - 1) / PARTS_WANTED + 1, SHORTEST_PART), OUTBOX_AREA / 2);
}

/* The root copies the data into the two halves of its area in turn, and all others copy it out. In
 * the first of a part's two rounds, a rank reads it, or the root writes the next. In the second,
 * word that it has been read goes up the tree in an empty message, which frees its half.
 *
 * Cost: p copies of n bytes, where a tree of messages makes 2(p - 1). */
static bool bcast_parts(struct coll *c, const struct stage *s, struct direct *d, int round)
{
    const struct data *data = &s->receive.first;
    unsigned part = (unsigned)round / 2;
    size_t size = part_size_of(d->length), offset = part * size, next = offset + size;
    size_t end = min_size(d->length, data_size(data));
    if (c->has_given_up || (round % 2 && d->parent < 0 && next >= end)) {
        if (d->parent < 0)
            publish_release(c);
        return false;
    }
    if (round % 2 == 0) {
        wake_children(c, d);
        if (d->parent >= 0 && offset < end) {
            data_unpack(data, offset, d->from_root.outbox->area + part % 2 * size,
                        min_size(size, end - offset));
            if (!publish_is_intact(&d->from_root))
                failure_record(c, error_set(MPI_ERR_NOT_SAME, "the root has found a mismatch"));
        } else if (d->parent < 0 && next < end) {
            data_pack(data, next, d->published + (part + 1) % 2 * size, min_size(size, end - next));
            publish_part(c, part + 1);
        }
        for (int i = 0; i < d->count; i++)
            coll_receive(c, data_none(), d->children[i].rank);
    } else if (d->parent >= 0) {
        c->sent_signature = c->signature; /* no other rank's data depends on this one's */
        coll_send(c, data_none(), d->parent);
        if (next < d->length) {
            coll_receive(c, data_none(), d->parent);
            publish_watch(c, &d->from_root, s->root, part + 1, false);
        }
    }
    return round % 2 == 0 || next < d->length;
}

/* The root sends one empty message too. If it is not the others' root, that is left over. */
static bool bcast_whole(struct coll *c, const struct stage *s, const struct direct *d)
{
    wake_children(c, d);
    if (c->rank == s->root)
        coll_send(c, data_none(), coll_rank_at(c, WITNESS));
    else if (coll_rank_at(c, -WITNESS) == s->root)
        coll_receive(c, data_none(), s->root);
    return false;
}

/* The root chooses between an entry and the binomial tree, since only it knows how much it sends,
 * whether that is on a GPU, and whether its outbox has room. */
static bool bcast_direct(struct coll *c, const struct stage *s, int round)
{
    struct direct *d = s->scratch[0];
    unsigned relative = (unsigned)coll_rank_at(c, -s->root); /* the rank, counted from the root */
    if (round == 0) {
        d->length = data_size(&s->receive.first);
        bool is_short = d->length <= OUTBOX_PAYLOAD;
        /* The root of a short one runs ahead. A persistent call's starts share a tag, so a later
         * start's message could match the receive that this entry is for. */
        bool is_persistent = !c->blocks && c->request.persistent;
        d->is_published =
            !relative && !c->gpu &&
            (!is_short || (c->size >= FEWEST_FOR_SHORT_BCAST && !is_persistent)) &&
            (d->published = publish_data(c, &s->receive.first, part_size_of(d->length),
                                         is_short ? c->size - 1 : 0));
    } else if (round == 1 && relative && d->from_root.was_published && !c->has_given_up) {
        d->is_published = true;
        d->length = c->slots[0].length;
    }
    if (d->is_published && !d->children)
        plan_tree(c, d, s->team, s->root, 0);
    if (d->is_published && d->length <= OUTBOX_PAYLOAD)
        return bcast_whole(c, s, d);
    if (d->is_published) {
        c->outbox_team = s->team;
        return bcast_parts(c, s, d, round - (relative > 0));
    }
    if (!relative)
        return coll_bcast_binomial(c, s, round);
    /* The rounds before the one in which this rank receives are left out. */
    int skipped = 31 - __builtin_clz((unsigned)c->size - 1) - __builtin_ctz(relative);
    bool has_more = coll_bcast_binomial(c, s, round + skipped);
    if (round == 0)
        publish_watch(c, &d->from_root, s->root, 0, true);
    return has_more || round == 0;
}

void coll_add_direct_bcast(struct coll *c, const struct team *team, struct data data, int root)
{
    struct stage *s = coll_add(c, bcast_direct, team, data, data);
    struct direct *d = s->scratch[0] = coll_array(c, 1, sizeof *d);
    s->root = root;
    d->children = NULL;
    c->outbox_team = data_size(&data) > OUTBOX_PAYLOAD ? team : NULL;
}
