/* The blocking collectives, with each length that takes a different path, and each reduction. */
#include <complex.h>
#include <stdbool.h>

#include "harness.h"

/* Empty, inline, eager, rendezvous, and long enough for the ring algorithms on up to 17 ranks. */
static const int counts[] = { 0, 1, 7, 1000, 20001, 80003 };

static int value_of(int from, int to, int index)
{
    return from * 100003 + to * 1009 + index;
}

/* `parts` parts of `count` values. Where `from` or `to` is -1, it is the number of the part. */
static int *values(int parts, int count, int from, int to)
{
    int *all = allocate((size_t)parts * count, sizeof(int));
    for (int part = 0; part < parts; part++)
        for (int i = 0; i < count; i++)
            all[part * count + i] = value_of(from < 0 ? part : from, to < 0 ? part : to, i);
    return all;
}

static void check_values(const int *got, int parts, int count, int from, int to)
{
    int *expected = values(parts, count, from, to);
    CHECK(memcmp(got, expected, (size_t)parts * count * sizeof(int)) == 0);
    CHECK(got[(size_t)parts * count] == 0);
    free(expected);
}

static void check_sums(const int *got, int count)
{
    for (int i = 0; i < count; i++)
        CHECK(got[i] == value_of(size * (size - 1) / 2, 0, size * i));
    CHECK(got[count] == 0);
}

/* Tries every count, in place and not, with roots that move round the ranks. */
static void vary(void (*body)(int count, int root, bool in_place))
{
    for (int turn = 0; turn < 2 * COUNT_OF(counts); turn++)
        body(counts[turn / 2], (turn * 3 + turn / 4) % size, turn % 2);
}

static void bcast_once(int count, int root, bool in_place)
{
    int *data = values(1, count, rank, 0);
    MPI_Bcast(data, count, MPI_INT, root, WORLD);
    check_values(data, 1, count, root, 0);
    free(data);
}

static void reduce_once(int count, int root, bool in_place)
{
    int *own = values(1, count, rank, 0), *sums = allocate(count, sizeof(int));
    in_place &= rank == root;
    int *result = in_place ? own : sums;
    MPI_Reduce(in_place ? MPI_IN_PLACE : own, rank == root ? result : NULL, count, MPI_INT, MPI_SUM,
               root, WORLD);
    if (rank == root)
        check_sums(result, count);
    if (!in_place)
        check_values(own, 1, count, rank, 0);
    free(own);
    free(sums);
}

static void allreduce_once(int count, int root, bool in_place)
{
    int *own = values(1, count, rank, 0), *sums = allocate(count, sizeof(int));
    int *result = in_place ? own : sums;
    MPI_Allreduce(in_place ? MPI_IN_PLACE : own, result, count, MPI_INT, MPI_SUM, WORLD);
    check_sums(result, count);
    if (!in_place)
        check_values(own, 1, count, rank, 0);
    free(own);
    free(sums);
}

static void gather_once(int count, int root, bool in_place)
{
    int *own = values(1, count, rank, 0);
    if (rank != root) {
        MPI_Gather(own, count, MPI_INT, NULL, -1, MPI_DATATYPE_NULL, root, WORLD);
    } else {
        int *all = values(size, count, in_place ? rank : size, 0);
        MPI_Gather(in_place ? MPI_IN_PLACE : own, count, in_place ? MPI_DATATYPE_NULL : MPI_INT,
                   all, count, MPI_INT, root, WORLD);
        check_values(all, size, count, -1, 0);
        free(all);
    }
    free(own);
}

static void scatter_once(int count, int root, bool in_place)
{
    int *all = values(size, count, root, -1), *own = allocate(count, sizeof(int));
    in_place &= rank == root;
    MPI_Scatter(rank == root ? all : NULL, count, rank == root ? MPI_INT : MPI_DATATYPE_NULL,
                in_place ? MPI_IN_PLACE : own, count, MPI_INT, root, WORLD);
    if (!in_place)
        check_values(own, 1, count, root, rank);
    check_values(all, size, count, root, -1);
    free(all);
    free(own);
}

static void allgather_once(int count, int root, bool in_place)
{
    int *own = values(1, count, rank, 0), *all = values(size, count, in_place ? rank : size, 0);
    MPI_Allgather(in_place ? MPI_IN_PLACE : own, count, MPI_INT, all, count, MPI_INT, WORLD);
    check_values(all, size, count, -1, 0);
    free(own);
    free(all);
}

static void alltoall_once(int count, int root, bool in_place)
{
    int *out = values(size, count, rank, -1), *in = values(size, count, rank, -1);
    MPI_Alltoall(in_place ? MPI_IN_PLACE : out, count, MPI_INT, in, count, MPI_INT, WORLD);
    check_values(in, size, count, -1, rank);
    free(out);
    free(in);
}

static void every_collective(void)
{
    vary(bcast_once);
    vary(reduce_once);
    vary(allreduce_once);
    vary(gather_once);
    vary(scatter_once);
    vary(allgather_once);
    vary(alltoall_once);
}

/* One rank after another is 10 ms late. The tests' hosts share one clock, so times compare. */
static void nobody_leaves_a_barrier_early(void)
{
    for (int late = 0; late < size; late += 1 + size / 3) {
        if (rank == late)
            pause_ms(10);
        struct timespec entered, left;
        clock_gettime(CLOCK_MONOTONIC, &entered);
        MPI_Barrier(WORLD);
        clock_gettime(CLOCK_MONOTONIC, &left);
        long long last_in = entered.tv_sec * 1000000000LL + entered.tv_nsec;
        MPI_Allreduce(MPI_IN_PLACE, &last_in, 1, MPI_LONG_LONG, MPI_MAX, WORLD);
        CHECK(left.tv_sec * 1000000000LL + left.tv_nsec >= last_in);
    }
}

/* Reduces `operand`, an expression in r, and compares with `fold` applied rank by rank. */
#define CHECK_REDUCTION(Type, datatype, op, operand, fold)                                         \
    do {                                                                                           \
        Type got = 0, a = 0;                                                                       \
        for (int r = 0; r < size; r++) {                                                           \
            Type b = (Type)(operand);                                                              \
            a = r == 0 ? b : (Type)(fold);                                                         \
            got = r == rank ? b : got;                                                             \
        }                                                                                          \
        MPI_Allreduce(MPI_IN_PLACE, &got, 1, datatype, op, WORLD);                                 \
        CHECK(got == a);                                                                           \
    } while (0)

#define CHECK_NUMBER(Type, datatype)                                                               \
    CHECK_REDUCTION(Type, datatype, MPI_SUM, r % 3, a + b);                                        \
    CHECK_REDUCTION(Type, datatype, MPI_PROD, r < 3 ? r + 2 : 1, (a) * (b));                       \
    CHECK_REDUCTION(Type, datatype, MPI_MIN, 1 - r % 4, b < a ? b : a);                            \
    CHECK_REDUCTION(Type, datatype, MPI_MAX, 1 - r % 4, b > a ? b : a)

static void every_type_of_number(void)
{
    CHECK_NUMBER(signed char, MPI_SIGNED_CHAR);
    CHECK_NUMBER(unsigned char, MPI_UNSIGNED_CHAR);
    CHECK_NUMBER(short, MPI_SHORT);
    CHECK_NUMBER(uint16_t, MPI_UINT16_T);
    CHECK_NUMBER(int, MPI_INT);
    CHECK_NUMBER(unsigned, MPI_UNSIGNED);
    CHECK_NUMBER(long, MPI_LONG);
    CHECK_NUMBER(uint64_t, MPI_UINT64_T);
    CHECK_NUMBER(float, MPI_FLOAT);
    CHECK_NUMBER(double, MPI_DOUBLE);
    CHECK_NUMBER(long double, MPI_LONG_DOUBLE);
    CHECK_REDUCTION(float complex, MPI_C_FLOAT_COMPLEX, MPI_SUM, r + I, a + b);
    CHECK_REDUCTION(double complex, MPI_C_DOUBLE_COMPLEX, MPI_PROD, 1 + I, (a) * (b));
}

static void logic_and_bits(void)
{
    CHECK_REDUCTION(bool, MPI_C_BOOL, MPI_LAND, r != 2, a && b);
    CHECK_REDUCTION(int, MPI_INT, MPI_LAND, 1 << r % 8, a && b);
    CHECK_REDUCTION(int, MPI_INT, MPI_LOR, r == 1 ? 4 : 0, a || b);
    CHECK_REDUCTION(long, MPI_LONG, MPI_LXOR, r + 1, !a != !b);
    CHECK_REDUCTION(unsigned char, MPI_BYTE, MPI_BAND, ~(1U << r % 5), (a) & (b));
    CHECK_REDUCTION(unsigned, MPI_UNSIGNED, MPI_BOR, 1U << r % 30, a | b);
    CHECK_REDUCTION(int64_t, MPI_INT64_T, MPI_BXOR, r * 77777777777, a ^ b);
}

static void locations_prefer_the_lowest_index(void)
{
    struct {
        double value;
        int index;
    } padded[2] = { { rank % 2, rank }, { -rank, rank } };
    MPI_Allreduce(MPI_IN_PLACE, padded, 2, MPI_DOUBLE_INT, MPI_MINLOC, WORLD);
    CHECK(padded[0].value == 0 && padded[0].index == 0);
    CHECK(padded[1].value == 1 - size && padded[1].index == size - 1);

    struct {
        short value;
        int index;
    } holed = { (short)(rank % 2), rank };
    MPI_Allreduce(MPI_IN_PLACE, &holed, 1, MPI_SHORT_INT, MPI_MAXLOC, WORLD);
    CHECK(holed.value == (size > 1) && holed.index == (size > 1));
}

static void every_rank_gets_the_same_bits(void)
{
    for (int turn = 0; turn < COUNT_OF(counts); turn++) {
        int count = counts[turn];
        uint64_t state = (uint64_t)rank;
        float *sums = allocate(count, sizeof(float));
        for (int i = 0; i < count; i++)
            sums[i] = (float)random_below(&state, 1 << 30) / (float)(1 + random_below(&state, 999));
        MPI_Allreduce(MPI_IN_PLACE, sums, count, MPI_FLOAT, MPI_SUM, WORLD);
        size_t bytes = count * sizeof(float);
        void *first = memcpy(allocate(bytes, 1), sums, bytes);
        MPI_Bcast(first, count, MPI_FLOAT, 0, WORLD);
        CHECK(memcmp(first, sums, bytes) == 0);
        free(sums);
        free(first);
    }
}

static void a_gather_can_transpose(void)
{
    MPI_Datatype column, narrow;
    MPI_Type_vector(3, 1, size, MPI_INT, &column);
    MPI_Type_create_resized(column, 0, sizeof(int), &narrow);
    MPI_Type_commit(&narrow);
    int own[3] = { rank, size + rank, 2 * size + rank }, *all = allocate(size, sizeof own);
    MPI_Allgather(own, 3, MPI_INT, all, 1, narrow, WORLD);
    for (int i = 0; i < 3 * size; i++)
        CHECK(all[i] == i);
    MPI_Type_free(&column);
    MPI_Type_free(&narrow);
    free(all);
}

static void wildcards_do_not_catch_collectives(void)
{
    int in = -1, sum;
    MPI_Request request;
    MPI_Irecv(&in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
    MPI_Allreduce(&(int){ 1 }, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    MPI_Send(&rank, 1, MPI_INT, next, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(sum == size && in == previous);
}

/* A mistake. The simulator tries it with every collective and algorithm. */
static void one_buffer_may_be_both_input_and_output(void)
{
    enum { BLOCK = 20000 };
    if (!is_muster())
        return;
    int count = BLOCK * size, *values = allocate((size_t)count, sizeof *values);
    for (int i = 0; i < count; i++)
        values[i] = rank * count + i;
    MPI_Alltoall(values, BLOCK, MPI_INT, values, BLOCK, MPI_INT, WORLD);
    for (int i = 0; i < count; i++) {
        CHECK(values[i] == i / BLOCK * count + rank * BLOCK + i % BLOCK);
        values[i] = i;
    }
    MPI_Reduce_local(values, values + 1, count - 1, MPI_INT, MPI_SUM);
    for (int i = 1; i < count; i++)
        CHECK(values[i] == 2 * i - 1);
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    int few[] = { 1, 0, 2, 0, 4, 0, 8 };
    MPI_Reduce_local(few, few + 2, 3, spaced, MPI_SUM);
    CHECK(few[2] == 3 && few[4] == 6 && few[6] == 12);
    MPI_Type_free(&spaced);
    free(values);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(every_collective),
        CASE(nobody_leaves_a_barrier_early),
        CASE(every_type_of_number),
        CASE(logic_and_bits),
        CASE(locations_prefer_the_lowest_index),
        CASE(every_rank_gets_the_same_bits),
        CASE(a_gather_can_transpose),
        CASE(wildcards_do_not_catch_collectives),
        CASE(one_buffer_may_be_both_input_and_output),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
