/* Collectives on GPU buffers, which the library may hand to NCCL. The comment on each case says how
 * many of its calls NCCL should take, and tests/gpu/table checks that count.
 * The variable THREADS asks for MPI_THREAD_MULTIPLE. */
#define THREAD_LEVEL (getenv("THREADS") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE)

#include "buffers.h"

enum { COUNT = 16384, MOST_RANKS = 16 }; /* COUNT ints are the least that NCCL takes by default */

static int value_at(int from, int index)
{
    return from * 1000003 + index;
}

static int sum_at(int index)
{
    return value_at(size * (size - 1) / 2, size * index);
}

static struct buffer values_in(enum memory kind, int count)
{
    int *values = allocate(count, sizeof(int));
    for (int i = 0; i < count; i++)
        values[i] = value_at(rank, i);
    struct buffer b = buffer_in(kind, values, count * sizeof(int));
    free(values);
    return b;
}

/* Checks the first `count` ints against an expression in i. */
#define EXPECT(b, count, expected)                                                                 \
    do {                                                                                           \
        int *got = fetch(b);                                                                       \
        for (int i = 0; i < (count); i++)                                                          \
            CHECK(got[i] == (expected));                                                           \
        free(got);                                                                                 \
    } while (0)

static void sum_on(MPI_Comm comm, enum memory kind, int count)
{
    struct buffer b = values_in(kind, count);
    CHECK(MPI_Allreduce(MPI_IN_PLACE, b.at, count, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS);
    EXPECT(b, count, sum_at(i));
    discard(b);
}

/* NCCL takes 1. */
static void a_sum(void)
{
    sum_on(WORLD, usual_kind(), COUNT);
}

/* NCCL takes 1, the last. It would not notice the other two calls' mistakes. */
static void mistakes(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    struct buffer b = values_in(usual_kind(), COUNT + 1);
    FAILS(MPI_Allreduce(MPI_IN_PLACE, b.at, COUNT, MPI_INT, rank ? MPI_SUM : MPI_MAX, comm),
          MPI_ERR_NOT_SAME);
    CHECK(MPI_Allreduce((int *)b.at + 1, b.at, COUNT, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS);
    EXPECT(b, COUNT, sum_at(i + 1));
    discard(b);
    sum_on(comm, usual_kind(), COUNT);
    MPI_Comm_free(&comm);
}

enum call {
    ALLREDUCE,
    REDUCE,
    REDUCE_SCATTER_BLOCK,
    REDUCE_SCATTER,
    ALLGATHER,
    ALLGATHERV,
    BCAST,
    ALLTOALL,
    CALLS
};

static void collective(enum call call, bool in_place)
{
    int all = (size + 1) * size * COUNT / 2, root = size - 1, counts[MOST_RANKS],
        starts[MOST_RANKS];
    CHECK(size <= MOST_RANKS);
    struct buffer own = values_in(usual_kind(), all), result = values_in(usual_kind(), all);
    void *sent = in_place ? MPI_IN_PLACE : own.at;
    for (int i = 0; i < size; i++) {
        counts[i] = (size - i) * COUNT;
        starts[i] = i ? starts[i - 1] + counts[i - 1] : 0;
    }
    if (call == ALLREDUCE) {
        MPI_Allreduce(sent, result.at, COUNT, MPI_INT, MPI_SUM, WORLD);
        EXPECT(result, all, i < COUNT ? sum_at(i) : value_at(rank, i));
    } else if (call == REDUCE) {
        MPI_Reduce(rank == root ? sent : own.at, rank == root ? result.at : NULL, COUNT, MPI_INT,
                   MPI_SUM, root, WORLD);
        EXPECT(result, all, i < COUNT && rank == root ? sum_at(i) : value_at(rank, i));
    } else if (call == REDUCE_SCATTER_BLOCK) {
        MPI_Reduce_scatter_block(sent, result.at, COUNT, MPI_INT, MPI_SUM, WORLD);
        EXPECT(result, COUNT, sum_at(rank * COUNT + i));
    } else if (call == REDUCE_SCATTER) {
        MPI_Reduce_scatter(sent, result.at, counts, MPI_INT, MPI_SUM, WORLD);
        EXPECT(result, counts[rank], sum_at(starts[rank] + i));
    } else if (call == ALLGATHER) {
        MPI_Allgather(sent, COUNT, MPI_INT, result.at, COUNT, MPI_INT, WORLD);
        EXPECT(result, size * COUNT, value_at(i / COUNT, in_place ? i : i % COUNT));
    } else if (call == ALLGATHERV) {
        /* Backwards, with gaps, and rank 0 gives nothing. */
        for (int i = 0; i < size; i++) {
            counts[i] = i ? COUNT : 0;
            starts[i] = (size - 1 - i) * (COUNT + 1);
        }
        MPI_Allgatherv(sent, counts[rank], MPI_INT, result.at, counts, starts, MPI_INT, WORLD);
        EXPECT(result, all,
               i % (COUNT + 1) == COUNT || i / (COUNT + 1) >= size - 1
                   ? value_at(rank, i)
                   : value_at(size - 1 - i / (COUNT + 1), in_place ? i : i % (COUNT + 1)));
    } else if (call == BCAST) {
        MPI_Bcast(result.at, COUNT, MPI_INT, root, WORLD);
        EXPECT(result, all, value_at(i < COUNT ? root : rank, i));
    } else {
        MPI_Alltoall(sent, COUNT, MPI_INT, result.at, COUNT, MPI_INT, WORLD);
        EXPECT(result, size * COUNT, value_at(i / COUNT, rank * COUNT + i % COUNT));
    }
    EXPECT(own, all, value_at(rank, i));
    discard(own);
    discard(result);
}

/* NCCL takes 14. */
static void each_collective(void)
{
    for (enum call call = 0; call < CALLS; call++) {
        collective(call, false);
        if (call < BCAST)
            collective(call, true);
    }
}

static const struct number {
    MPI_Datatype type;
    int width;
    bool is_unsigned;
    int fraction_bits; /* 0 for an integer */
} numbers[] = {
    { MPI_INT8_T, 1, false, 0 },      { MPI_UINT8_T, 1, true, 0 },    { MPI_INT, 4, false, 0 },
    { MPI_UNSIGNED, 4, true, 0 },     { MPI_INT64_T, 8, false, 0 },   { MPI_UINT64_T, 8, true, 0 },
    { MPIX_C_FLOAT16, 2, false, 10 }, { MPIX_BFLOAT16, 2, false, 7 }, { MPI_FLOAT, 4, false, 23 },
    { MPI_DOUBLE, 8, false, 52 },
};

/* The value is small, and so exact in each format. */
static void encode(const struct number *n, int64_t value, void *into)
{
    uint64_t bits = (uint64_t)value, magnitude = (uint64_t)labs(value);
    if (n->fraction_bits && value) {
        int top = 63 - __builtin_clzll(magnitude), sign_bit = 8 * n->width - 1;
        uint64_t bias = (UINT64_C(1) << (sign_bit - n->fraction_bits - 1)) - 1;
        bits = (uint64_t)(value < 0) << sign_bit |
               (((bias + top - 1) << n->fraction_bits) + (magnitude << (n->fraction_bits - top)));
    }
    memcpy(into, (char *)&bits + (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 8 - n->width : 0),
           n->width);
}

static int64_t operand(int from, int index)
{
    return (int[]){ 1, 2, -1 }[(from + index) % 3];
}

static int64_t fold(const struct number *n, MPI_Op op, int index)
{
    int64_t a = operand(0, index);
    for (int from = 1; from < size; from++) {
        int64_t b = operand(from, index);
        bool is_less = n->is_unsigned ? (uint64_t)b < (uint64_t)a : b < a;
        a = op == MPI_SUM ? a + b : op == MPI_PROD ? a * b : is_less == (op == MPI_MIN) ? b : a;
    }
    return a;
}

/* NCCL takes 40. */
static void each_type_and_operation(void)
{
    const MPI_Op ops[] = { MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX };
    static char own[COUNT * sizeof(int)], expected[sizeof own];
    for (const struct number *n = numbers; n < numbers + COUNT_OF(numbers); n++) {
        for (int turn = 0; turn < COUNT_OF(ops); turn++) {
            size_t period = 3 * (size_t)n->width;
            for (int i = 0; i < 3; i++) {
                encode(n, operand(rank, i), own + (size_t)i * n->width);
                encode(n, fold(n, ops[turn], i), expected + (size_t)i * n->width);
            }
            for (size_t i = period; i < sizeof own; i++)
                own[i] = own[i - period], expected[i] = expected[i - period];
            struct buffer b = buffer_of(own, sizeof own);
            MPI_Allreduce(MPI_IN_PLACE, b.at, (int)sizeof own / n->width, n->type, ops[turn],
                          WORLD);
            CHECK(ends_as(b, expected));
        }
    }
}

static void add(void *in, void *out, int *count, MPI_Datatype *type)
{
    for (int i = 0; i < *count; i++)
        ((int *)out)[i] += ((int *)in)[i];
}

/* NCCL takes only the last, which shows that the refusals before it have no lasting effect. */
static void what_nccl_cannot_take(void)
{
    sum_on(WORLD, DEVICE, COUNT - 1);
    sum_on(WORLD, rank == 0 ? HOST : DEVICE, COUNT);
    sum_on(WORLD, rank == size - 1 ? PINNED : DEVICE, COUNT);
    sum_on(WORLD, rank == size - 1 ? MANAGED : DEVICE, COUNT);
    collective(ALLTOALL, true);

    MPI_Op addition;
    MPI_Request request;
    MPI_Datatype rows;
    struct buffer own = values_in(DEVICE, 2 * COUNT), result = values_in(DEVICE, 2 * COUNT);
    MPI_Op_create(add, true, &addition);
    MPI_Allreduce(own.at, result.at, COUNT, MPI_INT, addition, WORLD);
    EXPECT(result, COUNT, sum_at(i));
    MPI_Op_free(&addition);
    MPI_Iallreduce(own.at, result.at, COUNT, MPI_INT, MPI_MIN, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(result, COUNT, value_at(0, i));

    MPI_Type_vector(2, COUNT / 2, COUNT, MPI_INT, &rows);
    MPI_Type_commit(&rows);
    MPI_Bcast(own.at, rank == 0 ? 1 : COUNT, rank == 0 ? rows : MPI_INT, 0, WORLD);
    EXPECT(own, COUNT, value_at(0, rank == 0 || i < COUNT / 2 ? i : i + COUNT / 2));
    MPI_Type_free(&rows);

    refill(own, rank == 0 ? QUEUED : BLANK);
    MPI_Allreduce(own.at, result.at, 4 * COUNT, MPI_SHORT, MPI_SUM, WORLD);
    CHECK(holds(result, QUEUED));
    refill(result, BLANK);
    MPI_Allreduce(own.at, result.at, 2 * COUNT, MPI_INT, MPI_BXOR, WORLD);
    CHECK(ends_with(result, QUEUED));
    discard(own);
    a_sum();
}

/* NCCL takes 2. */
static void the_default_stream_comes_first(void)
{
    a_sum();
    struct buffer own = filled(MEDIUM, BLANK), all = filled(MEDIUM, rank);
    hold_stream_then_fill(rank == 0 ? own : all);
    pthread_t releaser = release_stream_soon();
    MPI_Allreduce(own.at, all.at, MEDIUM, MPI_UINT8_T, MPI_SUM, WORLD);
    CHECK(pthread_join(releaser, NULL) == 0 && ends_with(all, QUEUED));
    discard(own);
}

/* NCCL takes 2, or 1 with THREADS. */
static void another_is_in_flight(void)
{
    MPI_Comm other;
    MPI_Request request;
    MPI_Comm_dup(WORLD, &other);
    if (rank == size - 1)
        MPI_Ibarrier(other, &request);
    a_sum();
    MPI_Barrier(WORLD);
    if (rank != size - 1)
        MPI_Ibarrier(other, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    a_sum();
    MPI_Comm_free(&other);
}

static void *sum_repeatedly(void *comm)
{
    CU(cuCtxSetCurrent(context));
    for (int i = 0; i < 10; i++)
        sum_on(*(MPI_Comm *)comm, DEVICE, COUNT);
    return NULL;
}

/* NCCL takes at least 1. This case needs THREADS. */
static void two_threads(void)
{
    MPI_Comm comms[2];
    pthread_t thread;
    a_sum();
    MPI_Comm_dup(WORLD, &comms[0]);
    MPI_Comm_dup(WORLD, &comms[1]);
    CHECK(pthread_create(&thread, NULL, sum_repeatedly, &comms[rank % 2]) == 0);
    sum_repeatedly(&comms[1 - rank % 2]);
    CHECK(pthread_join(thread, NULL) == 0);
    MPI_Comm_free(&comms[0]);
    MPI_Comm_free(&comms[1]);
}

/* NCCL takes 3, each on a communicator of its own, whose ranks are in reverse order. */
static void communicators_come_and_go(void)
{
    for (int i = 0; i < 3; i++) {
        MPI_Comm comm;
        MPI_Comm_split(WORLD, 0, -rank, &comm);
        struct buffer b = filled(MEDIUM, rank);
        MPI_Bcast(b.at, MEDIUM, MPI_BYTE, 0, comm);
        CHECK(ends_with(b, size - 1));
        if (rank > 0) /* freeing must wait for no other rank */
            MPI_Recv(NULL, 0, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Comm_free(&comm);
        if (next > 0)
            MPI_Send(NULL, 0, MPI_INT, next, 0, WORLD);
    }
}

/* NCCL takes 8, since only 8 communicators may use it at once. MPI_Finalize must end them. */
static void many_communicators(void)
{
    for (int i = 0; i < 10; i++) {
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        struct buffer b = filled(MEDIUM, rank);
        MPI_Bcast(b.at, MEDIUM, MPI_BYTE, 0, comm);
        CHECK(ends_with(b, 0));
    }
}

/* NCCL takes 1. Rank 1 reaches the collective only if rank 0 makes progress while inside it. */
static void messages_move_meanwhile(void)
{
    struct buffer b = filled(MEDIUM, rank);
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0)
        MPI_Isend(b.at, MEDIUM, MPI_BYTE, 1, 0, WORLD, &request);
    if (rank == 1)
        MPI_Recv(b.at, MEDIUM, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    a_sum();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(ends_with(b, rank < 2 ? 0 : rank));
}

/* NCCL takes 2: the first sum, and the one on a new communicator. The second is made to fail. */
static void an_error_reaches_every_rank(void)
{
    MPI_Comm comm;
    struct buffer b = values_in(DEVICE, COUNT);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    a_sum();
    FAILS(MPI_Allreduce(MPI_IN_PLACE, b.at, COUNT, MPI_INT, MPI_SUM, WORLD), MPI_ERR_OTHER);
    discard(b);
    a_sum();
    MPI_Comm_dup(WORLD, &comm);
    sum_on(comm, DEVICE, COUNT);
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(a_sum),
        CASE(mistakes),
        CASE(each_collective),
        CASE(each_type_and_operation),
        CASE(what_nccl_cannot_take),
        CASE(the_default_stream_comes_first),
        CASE(another_is_in_flight),
        CASE(two_threads),
        CASE(communicators_come_and_go),
        CASE(many_communicators),
        CASE(messages_move_meanwhile),
        CASE(an_error_reaches_every_rank),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
