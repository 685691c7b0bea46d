/* mismatches.c - ranks that are in different collectives, or disagree on the root or the operation.
 * Each mistake has a communicator of its own, whose errors return. It needs at least 4 ranks. */
#include "harness.h"

enum { LONG = 100000 }; /* elements that go by rendezvous, even when a ring has divided them */

enum mode { BLOCKING, WAITING, TESTING, PERSISTENT, MODES };

static int *input, *output;

static MPI_Comm fresh(void)
{
    static int numbers[2][LONG];
    input = numbers[0];
    output = numbers[1];
    for (int i = 0; i < LONG; i++)
        input[i] = rank + 1;
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    return comm;
}

static int allreduce(enum mode mode, int count, MPI_Op op, MPI_Comm comm)
{
    MPI_Request request;
    int rc = MPI_SUCCESS;
    if (mode == BLOCKING)
        return MPI_Allreduce(input, output, count, MPI_INT, op, comm);
    if (mode == PERSISTENT) {
        MPI_Allreduce_init(input, output, count, MPI_INT, op, comm, MPI_INFO_NULL, &request);
        MPI_Start(&request);
        int first = MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Start(&request);
        rc = MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(rc == first);
        MPI_Request_free(&request);
        return rc;
    }
    MPI_Iallreduce(input, output, count, MPI_INT, op, comm, &request);
    for (int done = false; mode == TESTING && !done && !rc;)
        rc = MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    return mode == TESTING ? rc : MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* The communicator is still in step, and no message of the mistake is taken for a later one. */
static void check_and_free(MPI_Comm comm)
{
    int ranks = 0;
    CHECK(MPI_Allreduce(&(int){ 1 }, &ranks, 1, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS);
    CHECK(ranks == size);
    MPI_Comm_free(&comm);
}

static void every_rank_of_an_allreduce_learns_of_another_operation(void)
{
    for (enum mode mode = 0; mode < MODES; mode++) {
        for (int odd = 0; odd < size; odd++) {
            MPI_Comm comm = fresh();
            FAILS(allreduce(mode, odd % 2 ? LONG : 1, rank == odd ? MPI_MAX : MPI_SUM, comm),
                  MPI_ERR_NOT_SAME);
            check_and_free(comm);
        }
    }
}

/* A long message that no rank receives would keep its sender waiting for ever. */
static void an_allreduce_gives_up_on_a_broadcast(void)
{
    for (enum mode mode = 0; mode < MODES; mode++) {
        MPI_Comm comm = fresh();
        int rc = rank == 0 ? MPI_Bcast(input, LONG, MPI_INT, 0, comm)
                           : allreduce(mode, LONG, MPI_SUM, comm);
        CHECK(error_class(rc) == MPI_ERR_NOT_SAME || (rank == 0 && rc == MPI_SUCCESS));
        check_and_free(comm);
    }
}

/* Rank 0 has a message for every rank, but most wait for theirs from another rank of the tree. */
static void another_calls_data_is_not_passed_on(void)
{
    MPI_Comm comm = fresh();
    if (rank == 0)
        MPI_Scatter(input, 1, MPI_INT, MPI_IN_PLACE, 0, MPI_INT, 0, comm);
    else
        FAILS(MPI_Bcast(output, 1, MPI_INT, 0, comm), MPI_ERR_NOT_SAME);
    check_and_free(comm);
}

/* Rank 2 passes the data on to rank 3, but has no room for all of it. */
static void truncated_data_is_not_passed_on(void)
{
    MPI_Comm comm = fresh();
    int rc = MPI_Bcast(input, rank == 2 ? 1 : 2, MPI_INT, 0, comm);
    CHECK(error_class(rc) == (rank == 2 || rank == 3 ? MPI_ERR_TRUNCATE : MPI_SUCCESS));
    check_and_free(comm);
}

static void a_reduce_fails_at_the_root_wherever_the_odd_rank_is(void)
{
    for (int odd = 1; odd < size; odd++) {
        MPI_Comm comm = fresh();
        int rc = MPI_Reduce(input, output, 1, MPI_INT, rank == odd ? MPI_PROD : MPI_SUM, 0, comm);
        CHECK(rank > 0 || error_class(rc) == MPI_ERR_NOT_SAME);
        rc = MPI_Reduce(input, output, rank == odd ? 1 : 2, MPI_INT, MPI_SUM, 0, comm);
        CHECK(rank > 0 || error_class(rc) == MPI_ERR_NOT_SAME ||
              error_class(rc) == MPI_ERR_TRUNCATE);
        check_and_free(comm);
    }
}

/* The odd rank's count takes it to another algorithm than the rest, or to the same one. */
static void every_rank_of_an_allreduce_learns_of_another_count(void)
{
    static const int counts[][2] = { { 1, LONG }, { 300, 1 }, { 1, 200 } };
    for (int i = 0; i < 2 * (int)COUNT_OF(counts); i++) {
        MPI_Comm comm = fresh();
        int odd = i % 2 ? size - 1 : 0;
        int class = error_class(allreduce(i % MODES, counts[i / 2][rank == odd], MPI_SUM, comm));
        CHECK(class == MPI_ERR_NOT_SAME || (i / 2 == 2 && class == MPI_ERR_TRUNCATE));
        check_and_free(comm);
    }
}

/* Rank 0 either only waits for messages, or leaves the call at once. */
static void a_barrier_gives_up_on_a_rank_in_another_call(void)
{
    for (int sends = 0; sends < 2; sends++) {
        MPI_Comm comm = fresh();
        if (rank > 0)
            FAILS(MPI_Barrier(comm), MPI_ERR_NOT_SAME);
        else if (sends)
            MPI_Bcast(input, 1, MPI_INT, 0, comm);
        else
            FAILS(MPI_Reduce(input, output, 1, MPI_INT, MPI_SUM, 0, comm), MPI_ERR_NOT_SAME);
        check_and_free(comm);
    }
}

/* Rank 1 passes nothing on. The first is a mistake, and the second is what programs do. */
static void a_broadcasts_counts_may_be_on_either_side_of_a_threshold(void)
{
    enum { MEDIUM = 30000 };
    MPI_Comm comm = fresh();
    int rc = MPI_Bcast(input, rank == 1 ? 2 : MEDIUM, MPI_INT, 0, comm);
    CHECK(error_class(rc) == (rank == 1 ? MPI_ERR_TRUNCATE : MPI_SUCCESS));
    CHECK(input[1] == 1 && input[2] == (rank == 1 ? 2 : 1));
    check_and_free(comm);
    comm = fresh();
    CHECK(MPI_Bcast(input, rank == 1 ? MEDIUM : 2, MPI_INT, 0, comm) == MPI_SUCCESS);
    CHECK(input[1] == 1 && input[2] == rank + 1);
    check_and_free(comm);
}

/* No rank posts a receive, so only the unexpected queues show the mistake. */
static void roots_that_only_wait_for_each_other(void)
{
    MPI_Comm comm = fresh();
    FAILS(MPI_Bcast(input, LONG / 2, MPI_INT, rank, comm), MPI_ERR_NOT_SAME);
    check_and_free(comm);
}

/* An allgather of one int has the same messages as the exchange of context ids. */
static void an_allgather_is_not_taken_for_the_librarys_own(void)
{
    MPI_Comm comm = fresh(), copy;
    FAILS(rank == 1 ? MPI_Allgather(input, 1, MPI_INT, output, 1, MPI_INT, comm)
                    : MPI_Comm_dup(comm, &copy),
          MPI_ERR_NOT_SAME);
    check_and_free(comm);
}

static void add(void *in, void *inout, int *count, MPI_Datatype *type)
{
    for (int i = 0; i < *count; i++)
        ((int *)inout)[i] += ((int *)in)[i];
}

static void operations_of_the_program_match_whatever_their_handles(void)
{
    MPI_Comm comm = fresh();
    MPI_Op op;
    for (int i = 0; i < rank; i++) {
        MPI_Op_create(add, true, &op);
        MPI_Op_free(&op);
    }
    MPI_Op_create(add, true, &op);
    CHECK(allreduce(rank % 2 ? WAITING : BLOCKING, 1, op, comm) == MPI_SUCCESS);
    CHECK(output[0] == size * (size + 1) / 2);
    FAILS(allreduce(BLOCKING, 1, rank ? op : MPI_MIN, comm), MPI_ERR_NOT_SAME);
    MPI_Op_free(&op);
    check_and_free(comm);
}

/* The root is the last rank of the first group, which has ranks 0 and 1. */
static void an_intercommunicator_compares_the_roots_rank(void)
{
    MPI_Comm comm = fresh(), group, inter;
    MPI_Comm_split(comm, rank < 2, 0, &group);
    MPI_Intercomm_create(group, 0, comm, rank < 2 ? 2 : 0, 0, &inter);
    int root = rank == 0 ? MPI_PROC_NULL : rank == 1 ? MPI_ROOT : 1;
    CHECK(MPI_Reduce(input, output, 1, MPI_INT, rank < 2 ? MPI_OP_NULL : MPI_MAX, root, inter) ==
          MPI_SUCCESS);
    CHECK(rank != 1 || output[0] == size);
    int rc = MPI_Reduce(input, output, 1, MPI_INT, rank < 2 ? MPI_SUM : MPI_MAX, root, inter);
    CHECK(rank != 1 || error_class(rc) == MPI_ERR_NOT_SAME);
    rc = MPI_Bcast(input, 1, MPI_INT, rank == 3 ? 0 : root, inter);
    CHECK(rank != 3 || error_class(rc) == MPI_ERR_NOT_SAME);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&group);
    check_and_free(comm);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(a_broadcasts_counts_may_be_on_either_side_of_a_threshold),
        CASE(every_rank_of_an_allreduce_learns_of_another_operation),
        CASE(an_allreduce_gives_up_on_a_broadcast),
        CASE(another_calls_data_is_not_passed_on),
        CASE(truncated_data_is_not_passed_on),
        CASE(a_reduce_fails_at_the_root_wherever_the_odd_rank_is),
        CASE(roots_that_only_wait_for_each_other),
        CASE(an_allgather_is_not_taken_for_the_librarys_own),
        CASE(operations_of_the_program_match_whatever_their_handles),
        CASE(an_intercommunicator_compares_the_roots_rank),
        /* These two run only when they are named, since they need shared memory. */
        CASE(every_rank_of_an_allreduce_learns_of_another_count),
        CASE(a_barrier_gives_up_on_a_rank_in_another_call),
    };
    return run_cases(argc, argv, cases, (int)COUNT_OF(cases) - (argc > 1 ? 0 : 2));
}
