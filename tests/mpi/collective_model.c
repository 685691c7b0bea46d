/* Random collectives of every kind and form, against what the standard says each rank gets.
 * Data is pairs of words, which each rank describes with a type of its own choice. */
#include <unistd.h>

#include "harness.h"

enum { MOST_RANKS = 64, NOBODY = -1, EVERYONE = -2, UNTOUCHED = 0x5a };

enum kind {
    BCAST,
    GATHER,
    GATHERV,
    SCATTER,
    SCATTERV,
    ALLGATHER,
    ALLGATHERV,
    ALLTOALL,
    ALLTOALLV,
    ALLTOALLW,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER_BLOCK,
    REDUCE_SCATTER,
    SCAN,
    EXSCAN,
    NEIGHBOUR_ALLGATHER,
    NEIGHBOUR_ALLGATHERV,
    NEIGHBOUR_ALLTOALL,
    NEIGHBOUR_ALLTOALLV,
    NEIGHBOUR_ALLTOALLW,
    KINDS
};
enum form { BLOCKING, NONBLOCKING, PERSISTENT, LARGE_COUNTS, FORMS };

static struct layout {
    int elements, span, at[2]; /* of one pair; `span` and `at` are in words */
    MPI_Datatype type;
} layouts[] = { { 2, 2, { 0, 1 }, MPI_UNSIGNED },
                { 1, 2, { 0, 1 }, NULL },
                { 1, 3, { 0, 2 }, NULL },
                { 1, 4, { 2, 1 }, NULL } };

/* The ranks in a communicator, by their ranks in the world. */
struct membership {
    MPI_Comm comm;
    int rank, size, is_inter;
    bool is_first;                /* of an intercommunicator's groups */
    int count, peers[MOST_RANKS]; /* the ranks that this one receives from */
    int slot_flip;                /* a neighbour sends from slot i ^ this into slot i */
};

struct part {
    int from, to, pairs;
    const struct layout *layout;
    int start; /* in words */
};

struct side {
    int count, length;
    struct part parts[MOST_RANKS];
    unsigned *words;
    int counts[MOST_RANKS], displacements[MOST_RANKS];
    MPI_Count large_counts[MOST_RANKS];
    MPI_Aint large_displacements[MOST_RANKS];
    MPI_Datatype types[MOST_RANKS];
};

struct trial {
    const struct membership *membership;
    enum kind kind;
    enum form form;
    int scale, root, salt, round;
    bool in_place;
    MPI_Op op;
    int operands, offset; /* the peers in a reduction's result, and where its share starts */
    struct side out, in;
    MPI_Request request;
};

static MPI_Op composition, addition;

static unsigned mix(unsigned a, unsigned b)
{
    unsigned x = (a * 0x9e3779b1U + b) * 0x85ebca77U;
    return x ^ x >> 15;
}

/* Each word is a map x -> ax + b of 16-bit numbers, and composing them does not commute. */
static unsigned compose(unsigned first, unsigned second)
{
    unsigned a = first >> 16 | 1, b = second >> 16 | 1;
    return a * b << 16 | ((first * b + second) & 0xffff);
}

static void combine(const unsigned *in, unsigned *out, int count, MPI_Datatype type, bool adds)
{
    const struct layout *layout = layouts;
    while (layout->type != type)
        CHECK(++layout < layouts + COUNT_OF(layouts));
    for (int i = 0; i < count * 2 / layout->elements; i++) {
        int at = i / 2 * layout->span + layout->at[i % 2];
        out[at] = adds ? in[at] + out[at] : compose(in[at], out[at]);
    }
}

static void compose_all(void *in, void *out, int *count, MPI_Datatype *type)
{
    combine(in, out, *count, *type, false);
}

static void add_all(void *in, void *out, MPI_Count *count, MPI_Datatype *type)
{
    combine(in, out, (int)*count, *type, true);
}

/* The model */

static bool is_reduction(const struct trial *t)
{
    return t->kind >= REDUCE && t->kind <= EXSCAN;
}

static bool is_mixed(const struct trial *t)
{
    return t->kind == ALLTOALLW || t->kind == NEIGHBOUR_ALLTOALLW;
}

static bool is_varied(const struct trial *t)
{
    return is_mixed(t) || t->kind == GATHERV || t->kind == SCATTERV || t->kind == ALLGATHERV ||
           t->kind == ALLTOALLV || t->kind == NEIGHBOUR_ALLGATHERV ||
           t->kind == NEIGHBOUR_ALLTOALLV;
}

static unsigned word_sent(const struct trial *t, int from, int to, int index)
{
    return mix(t->salt + t->round + from * 1009 + to * 100003, index);
}

static unsigned word_of(const struct trial *t, const struct part *part, int index)
{
    if (part->from != EVERYONE)
        return word_sent(t, part->from, part->to, index);
    unsigned result = 0;
    for (int i = 0; i < t->operands; i++) {
        unsigned word = word_sent(t, t->membership->peers[i], EVERYONE, 2 * t->offset + index);
        result = i && t->op == composition ? compose(result, word) : result + word;
    }
    return result;
}

static void write_part(const struct trial *t, const struct part *part, unsigned *words)
{
    for (int i = 0; i < 2 * part->pairs && part->from != NOBODY; i++)
        words[part->start + i / 2 * part->layout->span + part->layout->at[i % 2]] =
            word_of(t, part, i);
}

static void add_sized_part(struct trial *t, struct side *side, int from, int to, int pairs)
{
    int i = side->count++;
    unsigned choice = is_reduction(t) ? mix(t->salt, 0)
                                      : mix(t->salt + rank, (side == &t->in) + 2 * is_mixed(t) * i);
    const struct layout *layout = &layouts[choice % COUNT_OF(layouts)];
    if (is_reduction(t) && t->op == MPI_SUM && !is_muster())
        layout = layouts;
    side->parts[i] = (struct part){ from, to, pairs, layout, 0 };
}

/* Two ranks send each other the same amount, as an exchange in place needs. */
static void add_part(struct trial *t, struct side *side, int from, int to)
{
    unsigned choice = mix(t->salt + from + to, from * to);
    add_sized_part(t, side, from, to,
                   !is_varied(t) ? t->scale
                   : choice % 4  ? (int)(choice / 4 % (t->scale + 1))
                                 : 0);
}

static void plan_reduction(struct trial *t, bool sends, bool receives)
{
    const struct membership *p = t->membership;
    int total = t->scale, share = t->scale, n = p->size;
    t->operands = t->kind == SCAN ? p->rank + 1 : t->kind == EXSCAN ? p->rank : p->count;
    if (t->kind == REDUCE_SCATTER || t->kind == REDUCE_SCATTER_BLOCK) {
        total = p->is_inter ? (t->scale + 7) / 8 * n * p->count : t->scale * n;
        for (int i = 0, start = 0, end; i < n; i++, start = end) {
            end = t->kind == REDUCE_SCATTER ? total * (i + 1) * (i + 1) / (n * n)
                                            : total / n * (i + 1);
            t->out.displacements[i] = end - start; /* kept here until the counts are set */
            if (i == p->rank)
                t->offset = start, share = end - start;
        }
    }
    if (sends)
        add_sized_part(t, &t->out, rank, EVERYONE, total);
    if (receives)
        add_sized_part(t, &t->in, EVERYONE, EVERYONE, share);
}

static void plan(struct trial *t)
{
    const struct membership *p = t->membership;
    bool is_root = p->is_inter ? t->root == MPI_ROOT : t->root == p->rank;
    bool takes_part = t->root >= 0;
    int root = takes_part ? p->peers[t->root] : rank;
    if (t->kind <= SCATTERV || t->kind == REDUCE)
        t->in_place &= is_root && t->kind != BCAST;

    if (t->kind == BCAST) {
        add_part(t, &t->in, is_root || takes_part ? root : NOBODY, EVERYONE);
    } else if (t->kind <= SCATTERV) {
        bool gathers = t->kind <= GATHERV;
        if (takes_part)
            add_part(t, gathers ? &t->out : &t->in, gathers ? rank : root, gathers ? root : rank);
        for (int i = 0; is_root && i < p->count; i++)
            add_part(t, gathers ? &t->in : &t->out, gathers ? p->peers[i] : rank,
                     gathers ? rank : p->peers[i]);
    } else if (is_reduction(t)) {
        plan_reduction(t, t->kind != REDUCE || takes_part, t->kind != REDUCE || is_root);
    } else if (t->kind <= ALLGATHERV || t->kind == NEIGHBOUR_ALLGATHER ||
               t->kind == NEIGHBOUR_ALLGATHERV) {
        add_part(t, &t->out, rank, EVERYONE);
        for (int i = 0; i < p->count; i++)
            add_part(t, &t->in, p->peers[i], EVERYONE);
    } else {
        for (int i = 0; i < p->count; i++) {
            add_part(t, &t->out, rank, t->kind <= ALLTOALLW ? p->peers[i] : i);
            add_part(t, &t->in, p->peers[i], t->kind <= ALLTOALLW ? rank : i ^ p->slot_flip);
        }
    }
}

/* Allocates the buffer, and sets its counts. Parts of varied sizes lie backwards, with gaps. */
static void allocate_side(const struct trial *t, struct side *side, bool is_divided)
{
    for (int k = 0; k < side->count; k++) {
        int i = is_varied(t) ? side->count - 1 - k : k;
        struct part *part = &side->parts[i];
        const struct layout *layout = part->layout;
        part->start = side->length += is_varied(t) && is_divided ? layout->span : 0;
        side->length += part->pairs * layout->span;
        side->types[i] = layout->type;
        side->large_counts[i] = side->counts[i] = part->pairs * layout->elements;
        if (!is_reduction(t))
            side->large_displacements[i] = side->displacements[i] =
                is_mixed(t) ? part->start * (int)sizeof(unsigned)
                            : part->start / layout->span * layout->elements;
    }
    side->words = allocate(side->length, sizeof(unsigned));
    if (side->count == 0)
        side->types[0] = MPI_UNSIGNED;
}

static void write_inputs(struct trial *t)
{
    memset(t->in.words, UNTOUCHED, t->in.length * sizeof(unsigned));
    memset(t->out.words, UNTOUCHED, t->out.length * sizeof(unsigned));
    for (int i = 0; i < t->out.count; i++)
        write_part(t, &t->out.parts[i], t->out.words);
    for (int i = 0; i < t->in.count && !is_reduction(t); i++) {
        struct part part = t->in.parts[i];
        if (t->in_place && t->kind >= ALLTOALL)
            part.to = part.from, part.from = rank;
        if (part.from == rank && (t->in_place || t->kind == BCAST))
            write_part(t, &part, t->in.words);
    }
}

static void check_side(const struct trial *t, const struct side *side, const unsigned *words)
{
    size_t bytes = side->length * sizeof(unsigned);
    unsigned *expected = memset(allocate(bytes, 1), UNTOUCHED, bytes);
    for (int i = 0; i < side->count; i++)
        write_part(t, &side->parts[i], expected);
    bool is_right = memcmp(words, expected, bytes) == 0;
    if (!is_right)
        fprintf(stderr, "kind %d, form %d, scale %d, root %d, in place %d, rank %d of %d\n",
                t->kind, t->form, t->scale, t->root, t->in_place, t->membership->rank,
                t->membership->size);
    CHECK(is_right);
    free(expected);
}

static void check_outputs(const struct trial *t)
{
    bool is_overwritten = t->in_place && is_reduction(t);
    if (t->kind != EXSCAN || t->membership->rank > 0)
        check_side(t, &t->in, is_overwritten ? t->out.words : t->in.words);
    if (!is_overwritten)
        check_side(t, &t->out, t->out.words);
}

/* The calls */

#define FORMS_OF(Name, name, ...)                                                                  \
    (t->form == BLOCKING ? MPI_##Name(__VA_ARGS__, t->membership->comm)                            \
     : t->form == NONBLOCKING                                                                      \
         ? MPI_I##name(__VA_ARGS__, t->membership->comm, &t->request)                              \
         : MPI_##Name##_init(__VA_ARGS__, t->membership->comm, MPI_INFO_NULL, &t->request))
#define EVEN(Name, name, ...)                                                                      \
    (t->form == LARGE_COUNTS ? MPI_##Name##_c(__VA_ARGS__, t->membership->comm)                    \
                             : FORMS_OF(Name, name, __VA_ARGS__))
#define ONE(side) (side).counts[0], (side).types[0]
#define MANY(side) (side).counts, (side).displacements
#define LARGE(side) (side).large_counts, (side).large_displacements

static int call_varied(struct trial *t, void *out, void *in)
{
    MPI_Comm comm = t->membership->comm;
    MPI_Datatype out_type = t->out.types[0], in_type = t->in.types[0];
    bool large = t->form == LARGE_COUNTS;
    switch (t->kind) {
    case GATHERV:
        return large ? MPI_Gatherv_c(out, ONE(t->out), in, LARGE(t->in), in_type, t->root, comm)
                     : FORMS_OF(Gatherv, gatherv, out, ONE(t->out), in, MANY(t->in), in_type,
                                t->root);
    case SCATTERV:
        return large ? MPI_Scatterv_c(out, LARGE(t->out), out_type, in, ONE(t->in), t->root, comm)
                     : FORMS_OF(Scatterv, scatterv, out, MANY(t->out), out_type, in, ONE(t->in),
                                t->root);
    case ALLGATHERV:
        return large ? MPI_Allgatherv_c(out, ONE(t->out), in, LARGE(t->in), in_type, comm)
                     : FORMS_OF(Allgatherv, allgatherv, out, ONE(t->out), in, MANY(t->in), in_type);
    case ALLTOALLV:
        return large
                   ? MPI_Alltoallv_c(out, LARGE(t->out), out_type, in, LARGE(t->in), in_type, comm)
                   : FORMS_OF(Alltoallv, alltoallv, out, MANY(t->out), out_type, in, MANY(t->in),
                              in_type);
    case ALLTOALLW:
        return large ? MPI_Alltoallw_c(out, LARGE(t->out), t->out.types, in, LARGE(t->in),
                                       t->in.types, comm)
                     : FORMS_OF(Alltoallw, alltoallw, out, MANY(t->out), t->out.types, in,
                                MANY(t->in), t->in.types);
    case NEIGHBOUR_ALLGATHERV:
        return large ? MPI_Neighbor_allgatherv_c(out, ONE(t->out), in, LARGE(t->in), in_type, comm)
                     : FORMS_OF(Neighbor_allgatherv, neighbor_allgatherv, out, ONE(t->out), in,
                                MANY(t->in), in_type);
    case NEIGHBOUR_ALLTOALLV:
        return large ? MPI_Neighbor_alltoallv_c(out, LARGE(t->out), out_type, in, LARGE(t->in),
                                                in_type, comm)
                     : FORMS_OF(Neighbor_alltoallv, neighbor_alltoallv, out, MANY(t->out), out_type,
                                in, MANY(t->in), in_type);
    default:
        return large ? MPI_Neighbor_alltoallw_c(out, LARGE(t->out), t->out.types, in, LARGE(t->in),
                                                t->in.types, comm)
                     : FORMS_OF(Neighbor_alltoallw, neighbor_alltoallw, out, t->out.counts,
                                t->out.large_displacements, t->out.types, in, t->in.counts,
                                t->in.large_displacements, t->in.types);
    }
}

static int call_reduction(struct trial *t, void *out, void *in)
{
    const struct side *side = t->in.count ? &t->in : &t->out;
    switch (t->kind) {
    case REDUCE:
        return EVEN(Reduce, reduce, out, in, ONE(*side), t->op, t->root);
    case ALLREDUCE:
        return EVEN(Allreduce, allreduce, out, in, ONE(*side), t->op);
    case REDUCE_SCATTER_BLOCK:
        return EVEN(Reduce_scatter_block, reduce_scatter_block, out, in, ONE(*side), t->op);
    case REDUCE_SCATTER:
        for (int i = 0; i < t->membership->size; i++)
            t->out.large_counts[i] = t->out.counts[i] =
                t->out.displacements[i] * side->parts[0].layout->elements;
        return t->form == LARGE_COUNTS
                   ? MPI_Reduce_scatter_c(out, in, t->out.large_counts, side->types[0], t->op,
                                          t->membership->comm)
                   : FORMS_OF(Reduce_scatter, reduce_scatter, out, in, t->out.counts,
                              side->types[0], t->op);
    case SCAN:
        return EVEN(Scan, scan, out, in, ONE(*side), t->op);
    default:
        return EVEN(Exscan, exscan, out, in, ONE(*side), t->op);
    }
}

static int call(struct trial *t)
{
    void *out = t->out.count ? t->out.words : NULL, *in = t->in.count ? t->in.words : NULL;
    if (t->in_place && (t->kind == SCATTER || t->kind == SCATTERV))
        in = MPI_IN_PLACE;
    else if (t->in_place)
        in = is_reduction(t) ? out : in, out = MPI_IN_PLACE;
    switch (t->kind) {
    case BCAST:
        return EVEN(Bcast, bcast, in, ONE(t->in), t->root);
    case GATHER:
        return EVEN(Gather, gather, out, ONE(t->out), in, ONE(t->in), t->root);
    case SCATTER:
        return EVEN(Scatter, scatter, out, ONE(t->out), in, ONE(t->in), t->root);
    case ALLGATHER:
        return EVEN(Allgather, allgather, out, ONE(t->out), in, ONE(t->in));
    case ALLTOALL:
        return EVEN(Alltoall, alltoall, out, ONE(t->out), in, ONE(t->in));
    case NEIGHBOUR_ALLGATHER:
        return EVEN(Neighbor_allgather, neighbor_allgather, out, ONE(t->out), in, ONE(t->in));
    case NEIGHBOUR_ALLTOALL:
        return EVEN(Neighbor_alltoall, neighbor_alltoall, out, ONE(t->out), in, ONE(t->in));
    default:
        return is_reduction(t) ? call_reduction(t, out, in) : call_varied(t, out, in);
    }
}

/* Trials */

static void begin(struct trial *t, const struct membership *p, enum kind kind, uint64_t *state)
{
    /* Lengths, in pairs. The largest needs a rendezvous, and three segments of a pipeline. */
    static const int scales[] = { 0, 1, 1, 2, 3, 7, 20, 150, 2100 }, largest = 17000;
    const MPI_Op ops[] = { MPI_SUM, addition, composition };
    *t = (struct trial){ p, kind, .request = MPI_REQUEST_NULL };
    t->form = random_below(state, FORMS);
    t->scale = scales[random_below(state, COUNT_OF(scales))];
    if ((kind == BCAST || kind == REDUCE || kind == ALLREDUCE) &&
        !random_below(state, kind == BCAST ? 2 : 8))
        t->scale = largest;
    t->salt = random_below(state, 1 << 20);
    t->op = ops[random_below(state, COUNT_OF(ops))];
    t->in_place = !random_below(state, 3) && !p->is_inter && kind < NEIGHBOUR_ALLGATHER;
    t->root = t->salt % p->count;
    if (p->is_inter && random_below(state, 2) == p->is_first)
        t->root = t->salt % p->size == p->rank ? MPI_ROOT : MPI_PROC_NULL;
    plan(t);
    allocate_side(t, &t->out,
                  kind == SCATTERV || kind == ALLTOALLV || is_mixed(t) ||
                      kind == NEIGHBOUR_ALLTOALLV);
    allocate_side(t, &t->in, kind != SCATTERV);
    write_inputs(t);
    call(t);
    if (t->form == PERSISTENT)
        MPI_Start(&t->request);
}

static void finish(struct trial *t)
{
    MPI_Wait(&t->request, MPI_STATUS_IGNORE);
    check_outputs(t);
    if (t->form == PERSISTENT) {
        t->round++;
        write_inputs(t);
        MPI_Start(&t->request);
        MPI_Wait(&t->request, MPI_STATUS_IGNORE);
        check_outputs(t);
        MPI_Request_free(&t->request);
    }
    free(t->out.words);
    free(t->in.words);
}

/* The nonblocking calls are all in flight together. Frees the communicator. */
static void try_kinds(struct membership *p, enum kind first, enum kind last, int seed)
{
    static struct trial trials[KINDS];
    uint64_t state = mix(number_from("SEED"), seed);
    for (int turn = 0; turn < number_from("EFFORT"); turn++) {
        MPI_Request barrier;
        MPI_Ibarrier(p->comm, &barrier);
        for (enum kind kind = first; kind <= last; kind++)
            begin(&trials[kind], p, kind, &state);
        for (int kind = (int)last; kind >= (int)first; kind--)
            finish(&trials[kind]);
        MPI_Wait(&barrier, MPI_STATUS_IGNORE);
    }
    MPI_Comm_free(&p->comm);
}

static struct membership party_of(MPI_Comm comm)
{
    struct membership p = { .comm = comm };
    MPI_Group world, peers;
    MPI_Comm_rank(comm, &p.rank);
    MPI_Comm_size(comm, &p.size);
    MPI_Comm_test_inter(comm, &p.is_inter);
    MPI_Comm_group(WORLD, &world);
    (p.is_inter ? MPI_Comm_remote_group : MPI_Comm_group)(comm, &peers);
    MPI_Group_size(peers, &p.count);
    CHECK(size <= MOST_RANKS);
    for (int i = 0; i < p.count; i++)
        MPI_Group_translate_ranks(peers, 1, &i, world, &p.peers[i]);
    MPI_Group_free(&world);
    MPI_Group_free(&peers);
    return p;
}

static void define_types_and_operations(void)
{
    for (struct layout *layout = layouts + 1; layout < layouts + COUNT_OF(layouts); layout++) {
        MPI_Datatype pair;
        MPI_Type_create_indexed_block(2, 1, layout->at, MPI_UNSIGNED, &pair);
        MPI_Type_create_resized(pair, 0, layout->span * (MPI_Aint)sizeof(unsigned), &layout->type);
        MPI_Type_commit(&layout->type);
        MPI_Type_free(&pair);
    }
    MPI_Op_create(compose_all, false, &composition);
    MPI_Op_create_c(add_all, true, &addition);
}

/* Splits the world into the ranks below the cut and the rest. Every other cut reorders them. */
static MPI_Comm side_of(int cut)
{
    MPI_Comm comm;
    MPI_Comm_split(WORLD, rank < cut, cut % 2 ? (int)(mix(cut, rank) % 100) : rank, &comm);
    return comm;
}

static void communicators_of_every_size(void)
{
    define_types_and_operations();
    for (int cut = 0; cut <= size / 2; cut++) {
        struct membership p = party_of(side_of(cut));
        try_kinds(&p, BCAST, EXSCAN, p.size);
    }
}

static void intercommunicators(void)
{
    define_types_and_operations();
    for (int cut = 1; cut <= size / 2; cut *= 3) {
        MPI_Comm local, inter;
        MPI_Comm_split(WORLD, rank < cut, rank, &local);
        MPI_Intercomm_create(local, 0, WORLD, rank < cut ? cut : 0, 7, &inter);
        MPI_Comm_free(&local);
        struct membership p = party_of(inter);
        p.is_first = rank < cut;
        try_kinds(&p, BCAST, REDUCE_SCATTER, cut);
    }
}

/* In each topology here, a rank may have one neighbour twice, or itself. */
static void neighbourhoods(void)
{
    define_types_and_operations();
    int sizes[3] = { 0 }, sources[3], destinations[3];
    struct membership grid = { .count = 6, .slot_flip = 1 }, graph = { .count = 3 };
    MPI_Dims_create(size, 3, sizes);
    MPI_Cart_create(WORLD, 3, sizes, (int[]){ size % 2, true, false }, false, &grid.comm);
    for (int i = 0; i < 6; i += 2)
        MPI_Cart_shift(grid.comm, i / 2, 1, &grid.peers[i], &grid.peers[i + 1]);
    for (int i = 0; i < 6; i++)
        grid.peers[i] = grid.peers[i] == MPI_PROC_NULL ? NOBODY : grid.peers[i];
    try_kinds(&grid, NEIGHBOUR_ALLGATHER, NEIGHBOUR_ALLTOALLW, 1);

    for (int i = 0; i < 3; i++) {
        destinations[i] = (rank + 1 + i / 2) % size;
        graph.peers[i] = sources[i] = (rank + 2 * size - 1 - i / 2) % size;
    }
    MPI_Dist_graph_create_adjacent(WORLD, 3, sources, MPI_UNWEIGHTED, 3, destinations,
                                   MPI_UNWEIGHTED, MPI_INFO_NULL, false, &graph.comm);
    try_kinds(&graph, NEIGHBOUR_ALLGATHER, NEIGHBOUR_ALLTOALLW, 2);
}

/* Ranks come late at random. Prints a digest, for comparing runs. */
static void sums_have_the_same_bits(void)
{
    unsigned digest = 0;
    uint64_t state = (uint64_t)rank;
    for (int count = 1; count < 100000; count *= 41) {
        float *sums = allocate(count, sizeof *sums);
        for (int i = 0; i < count; i++)
            sums[i] = (float)random_below(&state, 1 << 30) / (float)(1 + random_below(&state, 999));
        pause_ms(mix(getpid(), count) % 4);
        MPI_Allreduce(MPI_IN_PLACE, sums, count, MPI_FLOAT, MPI_SUM, WORLD);
        for (size_t i = 0; i < count * sizeof *sums; i++)
            digest = mix(digest, ((unsigned char *)sums)[i]);
        free(sums);
    }
    unsigned first = digest;
    MPI_Bcast(&first, 1, MPI_UNSIGNED, 0, WORLD);
    CHECK(digest == first);
    if (rank == 0)
        printf("digest %08x\n", digest);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(communicators_of_every_size),
        CASE(intercommunicators),
        CASE(neighbourhoods),
        CASE(sums_have_the_same_bits),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
