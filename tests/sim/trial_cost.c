/* trial_cost.c - which algorithm a trial should use, and how many messages and bytes that sends.
 * The formulas are for p ranks, and count all ranks' messages together. */
#include <stdlib.h>

#include "common/alloc.h"
#include "tests/sim/trial.h"

enum { KIB = 1024, SEGMENT_SIZE = 64 * KIB, UNKNOWN = -1 };

const struct algorithm_facts algorithm_facts[ALGORITHM_COUNT] = {
    [BARRIER_DISSEMINATION] = { "barrier_dissemination", CALL_BARRIER, 0 },
    [BARRIER_DIRECT] = { "barrier_direct", CALL_BARRIER, TRAIT_OUTBOXES },
    [BARRIER_BY_HOST] = { "barrier_by_host", CALL_BARRIER, TRAIT_HIERARCHY },
    [BCAST_BINOMIAL] = { "bcast_binomial", CALL_BCAST, 0 },
    [BCAST_PIPELINE] = { "bcast_pipeline", CALL_BCAST, 0 },
    [BCAST_DIRECT] = { "bcast_direct", CALL_BCAST, TRAIT_OUTBOXES },
    [BCAST_BY_HOST] = { "bcast_by_host", CALL_BCAST, TRAIT_HIERARCHY },
    [REDUCE_BINOMIAL] = { "reduce_binomial", CALL_REDUCE, 0 },
    [REDUCE_RING] = { "reduce_ring", CALL_REDUCE, TRAIT_COMMUTES },
    [REDUCE_BY_HOST] = { "reduce_by_host", CALL_REDUCE, TRAIT_COMMUTES | TRAIT_HIERARCHY },
    [ALLREDUCE_DOUBLING] = { "allreduce_doubling", CALL_ALLREDUCE, 0 },
    [ALLREDUCE_DIRECT] = { "allreduce_direct", CALL_ALLREDUCE, TRAIT_OUTBOXES | TRAIT_SHORT },
    [ALLREDUCE_HALVING] = { "allreduce_halving", CALL_ALLREDUCE, 0 },
    [ALLREDUCE_BY_HOST] = { "allreduce_by_host", CALL_ALLREDUCE, TRAIT_COMMUTES | TRAIT_HIERARCHY },
    [ALLREDUCE_RING] = { "allreduce_ring", CALL_ALLREDUCE, TRAIT_COMMUTES },
    [REDUCE_SCATTER_THROUGH_ROOT] = { "reduce_scatter_through_root", CALL_REDUCE_SCATTER, 0 },
    [REDUCE_SCATTER_RING] = { "reduce_scatter_ring", CALL_REDUCE_SCATTER, TRAIT_COMMUTES },
    [GATHER_LINEAR] = { "gather_linear", CALL_GATHER, 0 },
    [GATHER_BINOMIAL] = { "gather_binomial", CALL_GATHER, TRAIT_UNIFORM },
    [SCATTER_LINEAR] = { "scatter_linear", CALL_SCATTER, 0 },
    [SCATTER_BINOMIAL] = { "scatter_binomial", CALL_SCATTER, TRAIT_UNIFORM },
    [ALLGATHER_BRUCK] = { "allgather_bruck", CALL_ALLGATHER, 0 },
    [ALLGATHER_RING] = { "allgather_ring", CALL_ALLGATHER, 0 },
    [ALLTOALL_PAIRWISE] = { "alltoall_pairwise", CALL_ALLTOALL, 0 },
    [ALLTOALL_BRUCK] = { "alltoall_bruck", CALL_ALLTOALL, TRAIT_UNIFORM },
};

/* The ranks that an algorithm runs on: a group of the trial, or one level of a group's hierarchy.
 */
struct ranks {
    const struct trial *t;
    int64_t p;
    int hosts;
    int first;          /* a group's first rank */
    const int *on_host; /* how many of a group's ranks each host has; NULL for one level */
};

static struct ranks group_of(const struct trial *t, int first, int end, int on_host[])
{
    struct ranks group = { t, end - first, 0, first, on_host };
    for (int rank = first; rank < end; rank++)
        group.hosts += on_host[trial_host_of(t, rank)]++ == 0;
    return group;
}

static bool has_two_levels(struct ranks g)
{
    return g.hosts > 1 && g.hosts < g.p;
}

/* Choosing */

static enum algorithm default_for(enum call_kind kind, int64_t p, int64_t n, unsigned traits)
{
    bool commutes = traits & TRAIT_COMMUTES, by_host = traits & TRAIT_HIERARCHY;
    bool has_outboxes = traits & TRAIT_OUTBOXES;
    bool many_equal_blocks = traits & TRAIT_UNIFORM && p >= 16;
    switch (kind) {
    case CALL_BARRIER:
        return by_host ? BARRIER_BY_HOST : has_outboxes ? BARRIER_DIRECT : BARRIER_DISSEMINATION;
    case CALL_BCAST:
        return by_host                    ? BCAST_BY_HOST
               : has_outboxes             ? BCAST_DIRECT
               : p >= 5 && n / KIB >= 512 ? BCAST_PIPELINE
                                          : BCAST_BINOMIAL;
    case CALL_REDUCE:
        return commutes && by_host                       ? REDUCE_BY_HOST
               : commutes && p >= 3 && n / p / KIB >= 32 ? REDUCE_RING
                                                         : REDUCE_BINOMIAL;
    case CALL_ALLREDUCE:
        return commutes && p >= 2 && n / p / KIB >= 16 ? ALLREDUCE_RING
               : commutes && by_host                   ? ALLREDUCE_BY_HOST
               : p >= 2 && n / KIB >= 32               ? ALLREDUCE_HALVING
               : has_outboxes && n <= KIB              ? ALLREDUCE_DIRECT
                                                       : ALLREDUCE_DOUBLING;
    case CALL_REDUCE_SCATTER:
        return commutes && p >= 2 && n / p >= KIB ? REDUCE_SCATTER_RING
                                                  : REDUCE_SCATTER_THROUGH_ROOT;
    case CALL_GATHER:
        return many_equal_blocks && n / p < KIB ? GATHER_BINOMIAL : GATHER_LINEAR;
    case CALL_SCATTER:
        return many_equal_blocks && n / p < KIB ? SCATTER_BINOMIAL : SCATTER_LINEAR;
    case CALL_ALLGATHER:
        return n / p / KIB >= 16 ? ALLGATHER_RING : ALLGATHER_BRUCK;
    default:
        return many_equal_blocks && n / p < 256 ? ALLTOALL_BRUCK : ALLTOALL_PAIRWISE;
    }
}

static enum algorithm algorithm_for(struct ranks g, enum call_kind kind, int64_t n)
{
    const struct trial *t = g.t;
    unsigned traits =
        (t->is_noncommutative ? 0 : TRAIT_COMMUTES) | (has_two_levels(g) ? TRAIT_HIERARCHY : 0) |
        (t->form == BUFFER_FORM_UNIFORM ? TRAIT_UNIFORM : 0) |
        (t->has_outboxes && !t->second_group && g.hosts == 1 && g.p >= 3 ? TRAIT_OUTBOXES : 0) |
        (n <= KIB ? TRAIT_SHORT : 0);
    const struct algorithm_facts *forced = &algorithm_facts[t->algorithm];
    if (t->is_forced && forced->kind == kind && !(forced->needs & ~traits))
        return t->algorithm;
    return default_for(kind, g.p, n, traits);
}

/* Arithmetic */

static int64_t ceil_log2(int64_t p)
{
    int64_t log = 0;
    while (INT64_C(1) << log < p)
        log++;
    return log;
}

/* The set bits in all of 0 to p - 1. Block i makes a hop for each of its bits, in a binomial tree
 * and in Bruck's alltoall. */
static int64_t hops(int64_t p)
{
    int64_t sum = 0;
    for (unsigned i = 0; i < p; i++)
        sum += __builtin_popcount(i);
    return sum;
}

/* For an algorithm that ignores hosts. What crosses is known only if nothing or everything does. */
static struct cost flat(struct ranks g, int algorithm, int64_t messages, int64_t bytes)
{
    int64_t between_hosts = g.hosts == 1 ? 0 : g.hosts == g.p ? messages : UNKNOWN;
    return (struct cost){ messages, bytes, between_hosts, algorithm };
}

/* The sum keeps the first one's algorithm. */
static struct cost plus(struct cost a, struct cost b)
{
    bool is_known = a.between_hosts != UNKNOWN && b.between_hosts != UNKNOWN;
    return (struct cost){ a.messages + b.messages, a.bytes + b.bytes,
                          is_known ? a.between_hosts + b.between_hosts : UNKNOWN, a.algorithm };
}

static struct cost message_cost(const struct trial *t, int from, int to, int64_t bytes)
{
    bool is_sent = from != to && to != MPI_PROC_NULL;
    return (struct cost){ is_sent, is_sent ? bytes : 0,
                          is_sent && trial_host_of(t, from) != trial_host_of(t, to), NO_ALGORITHM };
}

/* A binomial tree has an edge from each rank to the one that lacks its lowest set bit. */
static struct cost binomial(struct ranks g, int algorithm, int root, int64_t bytes)
{
    struct cost cost = flat(g, algorithm, g.p - 1, bytes);
    if (cost.between_hosts != UNKNOWN)
        return cost;
    cost.between_hosts = 0;
    for (int i = 1, p = (int)g.p; i < p; i++)
        cost.between_hosts += trial_host_of(g.t, g.first + (root + i) % p) !=
                              trial_host_of(g.t, g.first + (root + (i & (i - 1))) % p);
    return cost;
}

/* Each of the p blocks makes p - 1 hops a lap. A ring that goes host by host has only one edge into
 * each host. */
static struct cost ring(struct ranks g, int algorithm, int laps, int64_t n)
{
    int64_t rounds = laps * (g.p - 1);
    return (struct cost){ rounds * g.p, rounds * n, g.hosts > 1 ? rounds * g.hosts : 0, algorithm };
}

/* The collectives that may be stages of others */

typedef struct cost formula(struct ranks g, int root, int64_t n);

/* Runs one formula within every host, and another among the leaders. On the root's host, the root
 * takes the place of the first rank. */
static struct cost by_host(struct ranks g, int algorithm, formula *within, formula *between,
                           int root, int64_t n)
{
    assert(g.on_host && g.hosts > 0);
    int root_host = trial_host_of(g.t, g.first + root), root_index = 0, root_leader = 0;
    for (int rank = 0; rank < root; rank++)
        root_index += trial_host_of(g.t, g.first + rank) == root_host;
    struct cost cost = { .algorithm = algorithm };
    for (int host = 0; host < g.t->size; host++) {
        if (!g.on_host[host])
            continue;
        root_leader += host < root_host;
        struct ranks here = { g.t, g.on_host[host], .hosts = 1 };
        cost = plus(cost, within(here, host == root_host ? root_index : 0, n));
    }
    return plus(cost, between((struct ranks){ g.t, g.hosts, .hosts = g.hosts }, root_leader, n));
}

static struct cost bcast(struct ranks g, int root, int64_t n)
{
    enum algorithm algorithm = algorithm_for(g, CALL_BCAST, n);
    if (algorithm == BCAST_BY_HOST)
        return by_host(g, algorithm, bcast, bcast, root, n);
    if (algorithm == BCAST_PIPELINE)
        return flat(g, algorithm, (g.p - 1) * (n ? 1 + (n - 1) / SEGMENT_SIZE : 1), (g.p - 1) * n);
    if (algorithm == BCAST_DIRECT && n <= 16 * (int64_t)KIB && g.p >= 8 &&
        g.t->mode != MODE_PERSISTENT)
        return flat(g, algorithm, 1, 0);
    if (algorithm == BCAST_DIRECT && n > 16 * (int64_t)KIB && !g.t->area_is_taken) {
        /* Each reader acknowledges each part, which is about a quarter, in steps of 32 KiB. */
        int64_t step = 32 * (int64_t)KIB, steps = 1 + (n - 1) / (4 * step);
        return flat(g, algorithm, (g.p - 1) * (1 + (n - 1) / (step * (steps < 8 ? steps : 8))), 0);
    }
    return binomial(g, algorithm, root, (g.p - 1) * n);
}

static struct cost dissemination(struct ranks g, int root, int64_t n)
{
    return flat(g, BARRIER_DISSEMINATION, g.p * ceil_log2(g.p), 0);
}

static struct cost dissemination_and_bcast(struct ranks g, int root, int64_t n)
{
    if (algorithm_for(g, CALL_BARRIER, 0) == BARRIER_DIRECT)
        return flat(g, BARRIER_DIRECT, 0, 0);
    return plus(dissemination(g, 0, 0), bcast(g, 0, 0));
}

static struct cost barrier(struct ranks g)
{
    if (algorithm_for(g, CALL_BARRIER, 0) == BARRIER_BY_HOST)
        return by_host(g, BARRIER_BY_HOST, dissemination_and_bcast, dissemination, 0, 0);
    if (algorithm_for(g, CALL_BARRIER, 0) == BARRIER_DIRECT)
        return flat(g, BARRIER_DIRECT, 0, 0);
    return dissemination(g, 0, 0);
}

static struct cost reduce(struct ranks g, int root, int64_t n)
{
    enum algorithm algorithm = algorithm_for(g, CALL_REDUCE, n);
    if (algorithm == REDUCE_BY_HOST)
        return by_host(g, algorithm, reduce, reduce, root, n);
    if (algorithm == REDUCE_RING) { /* one lap, and then all blocks but the root's go to it */
        int64_t count = n / ELEMENT_SIZE, roots = count / g.p + (root < count % g.p);
        return flat(g, algorithm, (g.p + 1) * (g.p - 1), g.p * n - roots * ELEMENT_SIZE);
    }
    if (!g.t->is_noncommutative)
        return binomial(g, algorithm, root, (g.p - 1) * n);
    return plus(binomial(g, algorithm, 0, (g.p - 1) * n),
                message_cost(g.t, g.first, g.first + root, n));
}

static struct cost reduce_and_bcast(struct ranks g, int root, int64_t n)
{
    if (algorithm_for(g, CALL_ALLREDUCE, n) == ALLREDUCE_DIRECT)
        return flat(g, ALLREDUCE_DIRECT, 0, 0);
    return plus(reduce(g, 0, n), bcast(g, 0, n));
}

static struct cost allreduce(struct ranks g, int root, int64_t n)
{
    assert(g.p > 0);
    /* The hypercube has q = 2^d ranks. Each of the others sends its data and gets the result. */
    int64_t d = 63 - __builtin_clzll((uint64_t)g.p), q = INT64_C(1) << d, extra = 2 * (g.p - q);
    enum algorithm algorithm = algorithm_for(g, CALL_ALLREDUCE, n);
    switch (algorithm) {
    case ALLREDUCE_BY_HOST:
        return by_host(g, algorithm, reduce_and_bcast, allreduce, 0, n);
    case ALLREDUCE_RING:
        return ring(g, algorithm, 2, n);
    case ALLREDUCE_DIRECT:
        return flat(g, algorithm, 0, 0);
    case ALLREDUCE_HALVING:
        return flat(g, algorithm, 2 * q * d + extra, (2 * (q - 1) + extra) * n);
    default:
        return flat(g, algorithm, q * d + extra, (q * d + extra) * n);
    }
}

/* The collectives that have a block for each rank */

static int64_t block_bytes(const struct trial *t, int from, int to)
{
    return (int64_t)trial_block_count(t, from, to) * ELEMENT_SIZE;
}

/* One message for each block, straight from each sender to each receiver. */
static struct cost linear(struct ranks senders, struct ranks receivers, int algorithm)
{
    const struct trial *t = senders.t;
    bool is_personal = t->kind == CALL_SCATTER || t->kind == CALL_ALLTOALL;
    struct cost cost = { .algorithm = algorithm };
    for (int from = senders.first; from < senders.first + senders.p; from++)
        for (int to = receivers.first; to < receivers.first + receivers.p; to++)
            cost = plus(
                cost, message_cost(t, from, to, block_bytes(t, from, is_personal ? to : EVERYONE)));
    return cost;
}

static struct ranks root_alone(const struct trial *t)
{
    return (struct ranks){ t, 1, 1, t->root, NULL };
}

static int64_t scattered_bytes(struct ranks g)
{
    int64_t count = 0;
    for (int rank = g.first; rank < g.first + g.p; rank++)
        count += trial_scattered_count(g.t, rank);
    return count * ELEMENT_SIZE;
}

static struct cost through_root(struct ranks g)
{
    struct cost cost = reduce(g, 0, scattered_bytes(g));
    for (int rank = g.first; rank < g.first + g.p; rank++)
        cost = plus(cost, message_cost(g.t, g.first, rank,
                                       (int64_t)trial_scattered_count(g.t, rank) * ELEMENT_SIZE));
    cost.algorithm = REDUCE_SCATTER_THROUGH_ROOT;
    return cost;
}

static struct cost allgather(struct ranks g)
{
    int64_t n = 0, rounds = ceil_log2(g.p);
    for (int rank = 0; rank < g.p; rank++)
        n += block_bytes(g.t, rank, EVERYONE);
    if (algorithm_for(g, CALL_ALLGATHER, n) == ALLGATHER_RING)
        return ring(g, ALLGATHER_RING, 1, n);
    /* In a round that moves k blocks, k - 1 ranks need a second message because their run wraps.
     * The values of k add up to p - 1. */
    return flat(g, ALLGATHER_BRUCK, g.p * rounds + (g.p - 1 - rounds), (g.p - 1) * n);
}

static struct cost neighbourhood(const struct trial *t)
{
    struct cost cost = { .algorithm = NO_ALGORITHM };
    for (int rank = 0; rank < t->size; rank++)
        for (int i = 0; i < trial_degree(t); i++)
            cost = plus(
                cost, message_cost(
                          t, rank, trial_destination(t, rank, i),
                          block_bytes(t, rank, t->kind == CALL_NEIGHBOUR_ALLTOALL ? i : EVERYONE)));
    return cost;
}

/* Whole calls */

static struct cost within_group(struct ranks g)
{
    const struct trial *t = g.t;
    int64_t n = (int64_t)t->count * ELEMENT_SIZE, rounds = ceil_log2(g.p);
    enum algorithm algorithm = algorithm_for(g, t->kind, g.p * n); /* if it has equal blocks */
    switch (t->kind) {
    case CALL_BARRIER:
        return barrier(g);
    case CALL_BCAST:
        return bcast(g, t->root, n);
    case CALL_REDUCE:
        return reduce(g, t->root, n);
    case CALL_ALLREDUCE:
        return allreduce(g, 0, n);
    case CALL_GATHER:
        return algorithm == GATHER_LINEAR ? linear(g, root_alone(t), algorithm)
                                          : binomial(g, algorithm, t->root, hops(g.p) * n);
    case CALL_SCATTER:
        return algorithm == SCATTER_LINEAR ? linear(root_alone(t), g, algorithm)
                                           : binomial(g, algorithm, t->root, hops(g.p) * n);
    case CALL_ALLGATHER:
        return allgather(g);
    case CALL_ALLTOALL:
        return algorithm == ALLTOALL_PAIRWISE
                   ? linear(g, g, algorithm)
                   : flat(g, algorithm, g.p * rounds, g.p * hops(g.p) * n);
    case CALL_REDUCE_SCATTER:
        return algorithm_for(g, t->kind, scattered_bytes(g)) == REDUCE_SCATTER_RING
                   ? ring(g, REDUCE_SCATTER_RING, 1, scattered_bytes(g))
                   : through_root(g);
    case CALL_SCAN:
    case CALL_EXSCAN: { /* all but the last 2^k ranks send in round k */
        int64_t messages = g.p * rounds - ((INT64_C(1) << rounds) - 1);
        messages += t->kind == CALL_EXSCAN ? g.p - 1 : 0;
        return flat(g, NO_ALGORITHM, messages, messages * n);
    }
    default:
        return neighbourhood(t);
    }
}

/* The root, if there is one, is in group `a`. */
static struct cost between_groups(struct ranks a, struct ranks b)
{
    const struct trial *t = a.t;
    int64_t n = t->kind == CALL_BARRIER          ? 0
                : t->kind == CALL_REDUCE_SCATTER ? scattered_bytes(a)
                                                 : (int64_t)t->count * ELEMENT_SIZE;
    struct cost with_root = message_cost(t, t->root, b.first, n);
    struct cost one_way = message_cost(t, a.first, b.first, n), exchange = plus(one_way, one_way);
    switch (t->kind) {
    case CALL_BARRIER:
        return plus(exchange,
                    plus(plus(barrier(a), bcast(a, 0, 0)), plus(barrier(b), bcast(b, 0, 0))));
    case CALL_BCAST:
        return plus(with_root, bcast(b, 0, n));
    case CALL_REDUCE:
        return plus(with_root, reduce(b, 0, n));
    case CALL_ALLREDUCE:
        return plus(exchange, plus(reduce_and_bcast(a, 0, n), reduce_and_bcast(b, 0, n)));
    case CALL_REDUCE_SCATTER:
        return plus(exchange, plus(through_root(a), through_root(b)));
    case CALL_GATHER:
        return linear(b, root_alone(t), NO_ALGORITHM);
    case CALL_SCATTER:
        return linear(root_alone(t), b, NO_ALGORITHM);
    default:
        return plus(linear(a, b, NO_ALGORITHM), linear(b, a, NO_ALGORITHM));
    }
}

struct cost trial_cost(const struct trial *t)
{
    int *on_host = alloc_zeroed(2 * (size_t)t->size, sizeof *on_host);
    struct ranks last = group_of(t, t->second_group, t->size, on_host);
    struct cost cost =
        t->second_group ? between_groups(group_of(t, 0, t->second_group, on_host + t->size), last)
                        : within_group(last);
    free(on_host);
    return cost;
}
