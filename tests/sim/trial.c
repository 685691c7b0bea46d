#include "tests/sim/trial.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "mpi/coll/collectives.h"
#include "mpi/coll/nccl_coll.h"
#include "mpi/comm/lifetime.h"
#include "mpi/comm/topology.h"
#include "mpi/datatype/derived.h"
#include "mpi/p2p/completion.h"
#include "mpi/p2p/persistent.h"

enum { MAX_REPEATS = 2, GRAPH_DEGREE = 11 /* so that a round needs more than COLL_SLOTS */ };

static const uint64_t UNTOUCHED = UINT64_C(0xeeeeeeeeeeeeeeee);

/* By stride: the type of elements that are adjacent, and of those with a word between them. */
static MPI_Datatype type_with_stride[3];
static struct op *composition;

/* What all ranks of one trial share. */
struct run {
    const struct trial *t;
    int repeats;
    int length; /* of a reduction's input */
    /* For each repeat, rank and element: the reduction of that rank's group, up to that rank. */
    uint64_t *prefixes;
    int entered[MAX_REPEATS]; /* how many ranks have made the call */
    char description[300];
};

/* The shape of a trial */

static uint64_t hash(int a, int b, int c, int d)
{
    uint64_t bits = ((((uint64_t)a * 1031 + (uint64_t)b) * 3 + (uint64_t)c) << 24) + (uint64_t)d;
    bits = (bits ^ bits >> 29) * UINT64_C(0x9e3779b97f4a7c15);
    return bits ^ bits >> 31;
}

int trial_host_of(const struct trial *t, int rank)
{
    static const char uneven[] = "0001222222223344444";
    enum { PERIOD = sizeof uneven - 1 };
    switch (t->hosts) {
    case HOSTS_ONE_RANK_EACH:
        return rank;
    case HOSTS_UNEVEN:
        return rank / PERIOD * 5 + uneven[rank % PERIOD] - '0';
    case HOSTS_ROUND_ROBIN:
        return rank % (t->size < 50 ? 3 : 7);
    case HOSTS_LONE_RANK:
        return t->size > 1 && rank != t->size / 2;
    default:
        return 0;
    }
}

int trial_block_count(const struct trial *t, int from, int to)
{
    if (t->form == BUFFER_FORM_UNIFORM)
        return t->count;
    /* In place, two ranks must send each other the same amount. */
    bool swaps = t->kind == CALL_ALLTOALL && t->is_in_place && from > to;
    return (int)(hash(swaps ? to : from, swaps ? from : to, 2, 0) % (unsigned)(t->count + 1));
}

int trial_scattered_count(const struct trial *t, int rank)
{
    if (!t->second_group)
        return trial_block_count(t, rank, EVERYONE);
    /* The two groups' blocks must add up to the same total. */
    return t->count * (rank < t->second_group ? t->size - t->second_group : t->second_group);
}

int trial_degree(const struct trial *t)
{
    return t->is_cartesian ? 4 : GRAPH_DEGREE;
}

/* The grid wraps round in its first dimension, which is short, so that often the neighbours above
 * and below are one rank. The graph has edges to the rank itself, and repeated edges. */
static int neighbour(const struct trial *t, int rank, int index, bool is_source)
{
    if (!t->is_cartesian) {
        int distance = index * index / 3 % t->size;
        return (rank + (is_source ? t->size - distance : distance)) % t->size;
    }
    int rows = t->size % 3 == 0 ? 3 : t->size % 2 == 0 ? 2 : 1, columns = t->size / rows;
    int step = index % 2 ? 1 : -1, column = rank % columns + step;
    if (index < 2)
        return (rank + t->size + step * columns) % t->size;
    return column < 0 || column == columns ? MPI_PROC_NULL : rank + step;
}

int trial_destination(const struct trial *t, int rank, int index)
{
    return neighbour(t, rank, index, false);
}

struct comm *trial_make_comm(struct comm *world, int shift, int second_group)
{
    int size = world->local.size, rank = (world->local.rank + size - shift) % size;
    int first = second_group && rank >= second_group ? second_group : 0;
    int local_size = first ? size - first : second_group ? second_group : size;
    uint32_t context = match_open_context(&world->engine->matcher);
    struct comm *comm = comm_allocate(world->engine, NULL, context, local_size, size - local_size);
    for (int i = 0; i < size; i++) {
        struct member member = { world->local.members[(first + i + shift) % size].peer, context };
        *(i < local_size ? &comm->local.members[i] : &comm->remote.members[i - local_size]) =
            member;
    }
    comm_set_rank(comm, rank - first);
    return comm;
}

static void add_topology(const struct trial *t, struct comm *comm)
{
    int degree = trial_degree(t), sources[GRAPH_DEGREE], destinations[GRAPH_DEGREE];
    for (int i = 0; i < degree; i++) {
        sources[i] = neighbour(t, comm->local.rank, i, true);
        destinations[i] = neighbour(t, comm->local.rank, i, false);
    }
    comm->topology = topology_create(t->is_cartesian ? MPI_CART : MPI_DIST_GRAPH);
    comm->topology->sources = (struct neighbours){ degree, topology_array(sources, degree), NULL };
    comm->topology->destinations =
        (struct neighbours){ degree, topology_array(destinations, degree), NULL };
}

/* Reductions */

/* An element is the function x -> ax + b on 32-bit numbers. Composing those is associative, and not
 * commutative. Inputs have an odd a, so that no operand is ever lost from the result. */
static uint64_t compose(uint64_t first, uint64_t second)
{
    uint64_t a = second >> 32;
    return (first >> 32) * a << 32 | (uint32_t)(first * a + second);
}

static void compose_arrays(void *in, void *inout, int *count, MPI_Datatype *type)
{
    size_t stride = *type == type_with_stride[1] ? 1 : 2;
    for (size_t at = 0; at < (size_t)*count * stride; at += stride)
        ((uint64_t *)inout)[at] = compose(((uint64_t *)in)[at], ((uint64_t *)inout)[at]);
}

static uint64_t sent_value(int from, int to, int repeat, int index)
{
    return hash(from, to, repeat, index) | UINT64_C(1) << 32;
}

static uint64_t *prefix_at(const struct run *run, int repeat, int rank)
{
    return run->prefixes + (size_t)(repeat * run->t->size + rank) * (size_t)run->length;
}

static void compute_prefixes(struct run *run)
{
    const struct trial *t = run->t;
    run->length = t->kind == CALL_REDUCE_SCATTER ? 0 : t->count;
    for (int rank = t->second_group; t->kind == CALL_REDUCE_SCATTER && rank < t->size; rank++)
        run->length += trial_scattered_count(t, rank);
    run->prefixes = alloc_zeroed((size_t)(run->repeats * t->size) * (size_t)run->length + 1,
                                 sizeof *run->prefixes);
    for (int repeat = 0; repeat < run->repeats; repeat++) {
        for (int rank = 0; rank < t->size; rank++) {
            uint64_t *row = prefix_at(run, repeat, rank);
            for (int i = 0; i < run->length; i++) {
                uint64_t own = sent_value(rank, EVERYONE, repeat, i);
                row[i] = rank == 0 || rank == t->second_group ? own
                         : t->is_noncommutative               ? compose(row[i - run->length], own)
                                                              : row[i - run->length] + own;
            }
        }
    }
}

/* Buffers */

struct block {
    int start, stride, count; /* in words of the buffer */
};

/* A buffer of the program's, and a twin that holds what it must hold after the call. */
struct buffer_pair {
    uint64_t *actual, *expected;
    int words;
    struct block *blocks;
    int *counts, *displacements;
    MPI_Datatype *types;
    struct buffer_layout layout;
};

/* One rank's side of one call. */
struct call {
    const struct run *run;
    const struct trial *t;
    int repeat;
    int rank;                      /* as the trial numbers them */
    int first_local, local_size;   /* this rank's group */
    int first_remote, remote_size; /* the group that it exchanges data with */
    int root;                      /* the argument */
    bool is_in_place;
    struct buffer_pair send, receive;
    /* If the two overlap, this has the memory of both, and each starts so many words into it. */
    struct buffer_pair both;
    int send_offset, receive_offset;
};

/* Lays out blocks with the given counts. Those of a v or w form lie in reverse order, with gaps.
 * Ranks describe their buffers by different types, except in a reduction, where MPI forbids it. */
static void allocate(const struct call *call, struct buffer_pair *b, int blocks, int counts[],
                     int form)
{
    const struct trial *t = call->t;
    int stride = 1 + (int)(t->kind >= CALL_REDUCE ? t->seed % 3 / 2 : sim_random(2));
    bool has_gaps = form != BUFFER_FORM_UNIFORM && t->kind != CALL_REDUCE_SCATTER;
    b->counts = counts;
    b->blocks = alloc_zeroed((size_t)blocks, sizeof *b->blocks);
    b->displacements = alloc_zeroed((size_t)blocks, sizeof *b->displacements);
    b->types = alloc_zeroed((size_t)blocks, sizeof(MPI_Datatype));
    for (int n = 0; n < blocks; n++) {
        int i = has_gaps ? blocks - 1 - n : n;
        stride = form == BUFFER_FORM_W ? 3 - stride : stride;
        b->blocks[i] = (struct block){ b->words, stride, counts[i] };
        b->displacements[i] = form == BUFFER_FORM_W ? b->words * ELEMENT_SIZE : b->words / stride;
        b->types[i] = type_with_stride[stride];
        b->words += (counts[i] + has_gaps) * stride;
    }
    b->words++;
    b->actual = alloc_resize(NULL, 2 * (size_t)b->words, ELEMENT_SIZE);
    b->expected = b->actual + b->words;
    struct datatype *type = datatype_of(type_with_stride[stride]);
    if (form == BUFFER_FORM_UNIFORM)
        b->layout = *BUFFER_LAYOUT_UNIFORM(b->actual, counts[0], type);
    else if (form == BUFFER_FORM_W)
        b->layout =
            *BUFFER_LAYOUT_W(b->actual, NUMBERS(counts), NUMBERS(b->displacements), b->types);
    else if (has_gaps)
        b->layout = *BUFFER_LAYOUT_V(b->actual, NUMBERS(counts), NUMBERS(b->displacements), type);
    else
        b->layout = *BUFFER_LAYOUT_COUNTS(b->actual, NUMBERS(counts), type);
}

static void free_buffer(struct buffer_pair *b)
{
    free(b->actual);
    free(b->blocks);
    free(b->counts);
    free(b->displacements);
    free(b->types);
}

/* Which block of the trial a block of a buffer is, as trial_block_count names them. */
struct route {
    int from, to;
};

static bool is_neighbourhood(enum call_kind kind)
{
    return kind == CALL_NEIGHBOUR_ALLGATHER || kind == CALL_NEIGHBOUR_ALLTOALL;
}

static struct route route_of(const struct call *call, bool is_sent, int index)
{
    const struct trial *t = call->t;
    int other = is_neighbourhood(t->kind) ? neighbour(t, call->rank, index, true)
                                          : call->first_remote + index;
    switch (t->kind) {
    case CALL_BCAST:
        return (struct route){ t->root, EVERYONE };
    case CALL_SCATTER:
        return (struct route){ t->root, is_sent ? other : call->rank };
    case CALL_ALLTOALL:
        return is_sent ? (struct route){ call->rank, other } : (struct route){ other, call->rank };
    case CALL_NEIGHBOUR_ALLTOALL: /* in a grid, what was sent upwards arrives from below */
        return is_sent ? (struct route){ call->rank, index }
                       : (struct route){ other, t->is_cartesian ? index ^ 1 : index };
    default:
        return (struct route){ is_sent ? call->rank : other, EVERYONE };
    }
}

/* Whether the buffer has a block for each other rank. */
static bool is_divided(enum call_kind kind, bool is_sent)
{
    bool both = kind == CALL_ALLTOALL || kind == CALL_NEIGHBOUR_ALLTOALL;
    return both || (is_sent ? kind == CALL_SCATTER || kind == CALL_REDUCE_SCATTER
                            : kind == CALL_GATHER || kind == CALL_ALLGATHER ||
                                  kind == CALL_NEIGHBOUR_ALLGATHER);
}

static int block_total(const struct call *call, bool is_sent)
{
    return !is_divided(call->t->kind, is_sent)    ? 1
           : is_neighbourhood(call->t->kind)      ? trial_degree(call->t)
           : call->t->kind == CALL_REDUCE_SCATTER ? call->local_size
                                                  : call->remote_size;
}

/* Whether MPI looks at this buffer at this rank. */
static bool is_significant(const struct call *call, bool is_sent)
{
    const struct trial *t = call->t;
    bool is_root = call->rank == t->root, is_other = call->rank >= t->second_group;
    if (t->kind == CALL_BCAST)
        return is_sent ? is_root : is_other && !is_root;
    if (t->kind == CALL_SCATTER)
        return is_sent ? is_root : is_other;
    if (t->kind == CALL_GATHER || t->kind == CALL_REDUCE)
        return is_sent ? is_other : is_root;
    return t->kind != CALL_BARRIER;
}

static void make_buffer(struct call *call, bool is_sent)
{
    const struct trial *t = call->t;
    if (!is_significant(call, is_sent))
        return;
    int blocks = block_total(call, is_sent), *counts = alloc_zeroed((size_t)blocks, sizeof *counts);
    for (int i = 0; i < blocks; i++) {
        struct route route = route_of(call, is_sent, i);
        counts[i] = t->kind == CALL_REDUCE_SCATTER
                        ? trial_scattered_count(t, is_sent ? call->first_local + i : call->rank)
                        : trial_block_count(t, route.from, route.to);
    }
    allocate(call, is_sent ? &call->send : &call->receive, blocks, counts,
             is_divided(t->kind, is_sent) ? t->form : BUFFER_FORM_UNIFORM);
}

static void put_block(const struct call *call, uint64_t words[], struct block block,
                      struct route route, int first)
{
    for (int i = 0; i < block.count && route.from != MPI_PROC_NULL; i++)
        words[block.start + i * block.stride] =
            sent_value(route.from, route.to, call->repeat, first + i);
}

/* Writes what this rank sends, into the blocks of any buffer with the send buffer's counts. */
static void put_input(const struct call *call, uint64_t words[], const struct block blocks[])
{
    for (int i = 0, first = 0; i < block_total(call, true); i++) {
        put_block(call, words, blocks[i], route_of(call, true, i), first);
        first += call->t->kind == CALL_REDUCE_SCATTER ? blocks[i].count : 0;
    }
}

static void put_output(const struct call *call, uint64_t words[], const struct block blocks[])
{
    const struct trial *t = call->t;
    if (t->kind < CALL_REDUCE) {
        for (int i = 0; i < block_total(call, false); i++)
            put_block(call, words, blocks[i], route_of(call, false, i), 0);
        return;
    }
    int last = t->kind == CALL_SCAN     ? call->rank
               : t->kind == CALL_EXSCAN ? call->rank - 1
                                        : call->first_remote + call->remote_size - 1;
    int first = 0;
    for (int rank = call->first_local; t->kind == CALL_REDUCE_SCATTER && rank < call->rank; rank++)
        first += trial_scattered_count(t, rank);
    for (int i = 0; i < blocks[0].count && last >= 0; i++)
        words[(size_t)i * (size_t)blocks[0].stride] =
            prefix_at(call->run, call->repeat, last)[first + i];
}

/* The two start at the same word, or either starts anywhere within the other. */
static void overlap_buffers(struct call *call)
{
    struct buffer_pair *send = &call->send, *receive = &call->receive, *both = &call->both;
    unsigned choice = sim_random(4);
    call->send_offset = choice == 0 ? (int)sim_random((unsigned)receive->words) : 0;
    call->receive_offset = choice == 1 ? (int)sim_random((unsigned)send->words) : 0;
    both->words = send->words + receive->words;
    both->actual = alloc_resize(NULL, 2 * (size_t)both->words, ELEMENT_SIZE);
    both->expected = both->actual + both->words;
    send->layout.first.base = both->actual + call->send_offset;
    receive->layout.first.base = both->actual + call->receive_offset;
}

static void fill_overlapping_buffers(struct call *call)
{
    struct buffer_pair *both = &call->both;
    for (int i = 0; i < both->words; i++)
        both->actual[i] = UNTOUCHED;
    put_input(call, both->actual + call->send_offset, call->send.blocks);
    memcpy(both->expected, both->actual, (size_t)both->words * ELEMENT_SIZE);
    put_output(call, both->expected + call->receive_offset, call->receive.blocks);
}

/* In place, a scatter has only its send buffer, a reduce-scatter puts its result there, and the
 * rest have their input in the receive buffer. */
static void fill_buffers(struct call *call)
{
    struct buffer_pair *send = &call->send, *receive = &call->receive;
    enum call_kind kind = call->t->kind;
    bool uses_send_only = call->is_in_place && is_divided(kind, true) && kind != CALL_ALLTOALL;
    for (int i = 0; i < send->words; i++)
        send->actual[i] = UNTOUCHED;
    for (int i = 0; i < receive->words; i++)
        receive->actual[i] = UNTOUCHED;
    if (send->actual) {
        put_input(call, send->actual, send->blocks);
        memcpy(send->expected, send->actual, (size_t)send->words * ELEMENT_SIZE);
    }
    if (!receive->actual)
        return;
    if (call->is_in_place && !uses_send_only) {
        bool has_own_block = kind == CALL_GATHER || kind == CALL_ALLGATHER;
        put_input(call, receive->actual, receive->blocks + (has_own_block ? call->rank : 0));
    }
    memcpy(receive->expected, receive->actual, (size_t)receive->words * ELEMENT_SIZE);
    if (!uses_send_only)
        put_output(call, receive->expected, receive->blocks);
    else if (kind == CALL_REDUCE_SCATTER)
        put_output(call, send->expected, receive->blocks);
}

static void check_buffer(const struct call *call, const struct buffer_pair *b, const char *which)
{
    for (int i = 0; i < b->words; i++)
        if (b->actual[i] != b->expected[i])
            sim_fail("%s:\nword %d of rank %d's %s buffer is %" PRIx64 " and not %" PRIx64,
                     call->run->description, i, call->rank, which, b->actual[i], b->expected[i]);
}

/* Making the call */

/* A buffer that is not significant is passed as zeros, which the library must not look at. */
static int plan(struct coll *c, const struct call *call)
{
    const struct trial *t = call->t;
    struct buffer_layout send = call->send.layout, receive = call->receive.layout;
    struct op *op = t->is_noncommutative ? composition : handle_find(MPI_SUM, HANDLE_OP);
    if (call->is_in_place && t->kind == CALL_REDUCE_SCATTER)
        receive.first.base = send.first.base;
    if (call->is_in_place)
        (t->kind == CALL_SCATTER ? &receive : &send)->first.base = MPI_IN_PLACE;
    if (t->kind == CALL_REDUCE && !call->receive.actual)
        receive.first = data_of(NULL, send.first.count, send.first.type);
    switch (t->kind) {
    case CALL_BARRIER:
        return coll_plan_barrier(c);
    case CALL_BCAST:
        return coll_plan_bcast(c, call->send.actual ? send.first : receive.first, call->root);
    case CALL_GATHER:
        receive.form = t->form;
        return coll_plan_gather(c, send.first, &receive, call->root);
    case CALL_SCATTER:
        send.form = t->form;
        return coll_plan_scatter(c, &send, receive.first, call->root);
    case CALL_ALLGATHER:
        return coll_plan_allgather(c, send.first, &receive);
    case CALL_ALLTOALL:
        return coll_plan_alltoall(c, &send, &receive);
    case CALL_NEIGHBOUR_ALLGATHER:
        return coll_plan_neighbour_allgather(c, send.first, &receive);
    case CALL_NEIGHBOUR_ALLTOALL:
        return coll_plan_neighbour_alltoall(c, &send, &receive);
    case CALL_REDUCE:
        return coll_plan_reduce(c, send.first.base, receive.first, op, call->root);
    case CALL_ALLREDUCE:
        return coll_plan_allreduce(c, send.first.base, receive.first, op);
    case CALL_REDUCE_SCATTER:
        return coll_plan_reduce_scatter(c, &send, receive.first.base, op);
    default:
        return coll_plan_scan(c, send.first.base, receive.first, op, t->kind == CALL_EXSCAN);
    }
}

static struct call make_call(const struct run *run, const struct comm *comm, int rank)
{
    const struct trial *t = run->t;
    struct call call = { run,
                         t,
                         .rank = rank,
                         .local_size = comm->local.size,
                         .remote_size = comm->remote.size,
                         .root = t->root };
    call.first_local = rank - comm->local.rank;
    call.first_remote = call.first_local ? 0 : t->second_group;
    if (rank < t->second_group)
        call.root = rank == t->root ? MPI_ROOT : MPI_PROC_NULL;
    make_buffer(&call, true);
    make_buffer(&call, false);
    call.is_in_place = t->is_in_place && call.send.actual && call.receive.actual;
    if (t->overlaps && !call.is_in_place && call.send.actual && call.receive.actual &&
        sim_random(8))
        overlap_buffers(&call);
    return call;
}

static void check_success(const struct run *run, int rc)
{
    if (rc != MPI_SUCCESS)
        sim_fail("%s:\nthe call failed with %s", run->description, error_name(rc));
}

static void enter(struct run *run, struct call *call, int repeat)
{
    call->repeat = repeat;
    (call->both.actual ? fill_overlapping_buffers : fill_buffers)(call);
    run->entered[repeat]++;
}

static void check_results(const struct call *call)
{
    const struct run *run = call->run;
    if (call->t->kind == CALL_BARRIER && run->entered[call->repeat] < call->t->size)
        sim_fail("%s:\nrank %d left before all had entered", run->description, call->rank);
    if (call->both.actual) {
        check_buffer(call, &call->both, "only");
    } else {
        check_buffer(call, &call->send, "send");
        check_buffer(call, &call->receive, "receive");
    }
}

static void wait_and_check(const struct call *call, MPI_Request handle)
{
    check_success(call->run,
                  completion_any(COMPLETION_WAIT, 1, &handle, NULL, NULL, MPI_STATUS_IGNORE));
    check_results(call);
}

static int shift_of(const struct trial *t)
{
    return (int)(t->seed % (unsigned)t->size);
}

static void run_rank(struct comm *world, void *argument)
{
    struct run *run = argument;
    const struct trial *t = run->t;
    int rank = (world->local.rank + t->size - shift_of(t)) % t->size;
    struct comm *comm = trial_make_comm(world, shift_of(t), t->second_group);
    if (is_neighbourhood(t->kind))
        add_topology(t, comm);
    struct call calls[MAX_REPEATS] = { 0 };
    calls[0] = make_call(run, comm, rank);
    struct request *requests[MAX_REPEATS];
    /* In half of the trials, one rank enters only when the others can get no further. */
    if (hash(0, 0, 0, (int)t->seed) % (2 * (uint64_t)t->size) == (uint64_t)rank)
        sim_settle();

    if (t->mode == MODE_BLOCKING) {
        enter(run, &calls[0], 0);
        check_success(run, COLL_RUN(comm, plan, &calls[0]));
        check_results(&calls[0]);
    } else if (t->mode == MODE_NONBLOCKING) {
        calls[1] = make_call(run, comm, rank);
        for (int i = 0; i < MAX_REPEATS; i++) {
            enter(run, &calls[i], i);
            check_success(run, COLL_START(comm, &requests[i], plan, &calls[i]));
        }
        for (int i = 0; i < MAX_REPEATS; i++) /* odd ranks wait in the other order */
            wait_and_check(&calls[i ^ rank % 2], request_publish(requests[i ^ rank % 2]));
    } else {
        check_success(run, COLL_PERSIST(comm, &requests[0], plan, &calls[0]));
        MPI_Request handle = request_publish(requests[0]);
        for (int i = 0; i < MAX_REPEATS; i++) {
            enter(run, &calls[0], i);
            check_success(run, persistent_start(requests[0]));
            wait_and_check(&calls[0], handle);
        }
        check_success(run, request_free(requests[0]));
    }

    for (int i = 0; i < MAX_REPEATS; i++) {
        free_buffer(&calls[i].send);
        free_buffer(&calls[i].receive);
        free_buffer(&calls[i].both);
    }
    SIM_CHECK(comm->object.references == 1);
    object_release(comm);
}

/* Running a trial */

static void set_variable(const char *name, const char *value)
{
    SIM_CHECK((value ? setenv(name, value, true) : unsetenv(name)) == 0);
}

static void configure(const char *algorithm, const char *eager_budget)
{
    struct cause cause;
    set_variable("MUSTER_COLL_ALGORITHMS", algorithm);
    set_variable("MUSTER_EAGER_BUDGET", eager_budget);
    if (settings_load(&cause) < 0 || algorithm_configure(&cause) < 0)
        sim_fail("%s", cause.text);
    nccl_coll_configure();
}

struct cost trial_run(const struct trial *t)
{
    struct run run = { t, .repeats = t->mode == MODE_BLOCKING ? 1 : MAX_REPEATS };
    const char *forced = t->is_forced ? algorithm_facts[t->algorithm].name : NULL;
    snprintf(
        run.description, sizeof run.description,
        "kind %d, size %d, hosts %d, count %d, root %d, second group %d, form %d, mode %d, "
        "forcing %s, in place %d, overlaps %d, noncommutative %d, oversubscribed %d, cartesian %d, "
        "no credit %d, outboxes %d, seed %" PRIu64,
        t->kind, t->size, t->hosts, t->count, t->root, t->second_group, t->form, t->mode,
        forced ? forced : "nothing", t->is_in_place, t->overlaps, t->is_noncommutative,
        t->is_oversubscribed, t->is_cartesian, t->has_no_credit, t->has_outboxes, t->seed);
    configure(forced, t->has_no_credit ? "0" : NULL);
    if (t->kind >= CALL_REDUCE)
        compute_prefixes(&run);
    int *host_of = alloc_zeroed((size_t)t->size, sizeof *host_of);
    for (int rank = 0; rank < t->size; rank++)
        host_of[(rank + shift_of(t)) % t->size] = trial_host_of(t, rank);
    /* Two jobs number their peers differently, so a peer that was taken for a rank would show. */
    struct sim_options options = { t->size,
                                   host_of,
                                   .second_job = t->seed % 2 && !t->has_outboxes ? t->size / 2 : 0,
                                   .seed = t->seed,
                                   .disturbs_one_in = t->size < 50    ? 2
                                                      : t->size < 500 ? 16
                                                                      : 256,
                                   .is_oversubscribed = t->is_oversubscribed,
                                   .has_outboxes = t->has_outboxes };

    struct sim_counts got = sim_run(&options, run_rank, &run);

    struct cost cost = trial_cost(t);
    /* Of two broadcasts in flight, the second may find the area taken, on any of the hosts. It then
     * sends no more messages, but they carry the data. */
    struct trial second = *t;
    second.area_is_taken = t->mode == MODE_NONBLOCKING;
    struct cost other = trial_cost(&second);
    int64_t fewer_messages = run.repeats * cost.messages - (int64_t)got.messages;
    int64_t more_bytes = (int64_t)got.bytes - run.repeats * cost.bytes;
    if (fewer_messages < 0 || fewer_messages > cost.messages - other.messages || more_bytes < 0 ||
        more_bytes > other.bytes - cost.bytes ||
        (cost.between_hosts >= 0 && (int64_t)got.between_hosts != run.repeats * cost.between_hosts))
        sim_fail("%s:\n%d calls sent %zu messages, %zu between hosts, and %zu bytes,\n"
                 "but each should send %" PRId64 ", %" PRId64 " and %" PRId64,
                 run.description, run.repeats, got.messages, got.between_hosts, got.bytes,
                 cost.messages, cost.between_hosts, cost.bytes);
    free(host_of);
    free(run.prefixes);
    return cost;
}

int trial_setup(void **state)
{
    struct datatype *strided;
    SIM_OK(datatype_resized(datatype_of(MPI_UINT64_T), 0, (MPI_Count)2 * ELEMENT_SIZE, &strided,
                            false));
    SIM_OK(datatype_commit(strided));
    type_with_stride[1] = MPI_UINT64_T;
    type_with_stride[2] = object_publish(strided);
    SIM_OK(op_create((void (*)(void))compose_arrays, false, &composition, false));
    return 0;
}

int trial_teardown(void **state)
{
    struct datatype *strided = datatype_of(type_with_stride[2]);
    SIM_CHECK(strided->object.references == 1 && composition->object.references == 1);
    object_withdraw(strided);
    object_release(composition);
    configure(NULL, NULL);
    return 0;
}
