/* Splitting, duplicating and freeing communicators, and the inquiry functions. */
#include "harness.h"

static void check_members(MPI_Comm comm, int expected_size, int first, int step)
{
    int own, count;
    MPI_Comm_rank(comm, &own);
    MPI_Comm_size(comm, &count);
    CHECK(count == expected_size && first + own * step == rank);
    int *members = allocate(count, sizeof(int));
    MPI_Allgather(&rank, 1, MPI_INT, members, 1, MPI_INT, comm);
    for (int i = 0; i < count; i++)
        CHECK(members[i] == first + i * step);
    free(members);
}

static void predefined_communicators(void)
{
    check_members(WORLD, size, 0, 1);
    check_members(MPI_COMM_SELF, 1, rank, 1);
    CHECK(MPI_Comm_fromint(MPI_Comm_toint(WORLD)) == WORLD);
}

static void a_split_orders_by_key(void)
{
    MPI_Comm half;
    MPI_Comm_split(WORLD, rank % 2, -rank, &half);
    int count = (size + 1 - rank % 2) / 2;
    check_members(half, count, rank % 2 + 2 * (count - 1), -2);
    CHECK(MPI_Comm_fromint(MPI_Comm_toint(half)) == half);
    MPI_Comm_free(&half);
    CHECK(half == MPI_COMM_NULL);
}

/* Rank 0 takes part in fewer communicators, so the ranks' context ids differ afterwards. */
static void duplicates_keep_their_messages_apart(void)
{
    MPI_Comm rest, copies[2];
    MPI_Comm_split(WORLD, rank == 0 ? MPI_UNDEFINED : 7, 0, &rest);
    CHECK((rest == MPI_COMM_NULL) == (rank == 0));
    MPI_Request requests[2];
    const int numbers[2] = { 0, 1 };
    for (int i = 0; i < 2; i++) {
        MPI_Comm_dup(WORLD, &copies[i]);
        MPI_Isend(&numbers[i], 1, MPI_INT, next, 0, copies[i], &requests[i]);
    }
    for (int i = 1; i >= 0; i--) {
        int got;
        MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, copies[i], MPI_STATUS_IGNORE);
        CHECK(got == i);
        MPI_Comm_free(&copies[i]);
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    if (rank != 0) {
        check_members(rest, size - 1, 1, 1);
        MPI_Comm_free(&rest);
    }
}

static void a_receive_outlives_its_communicator(void)
{
    for (int turn = 0; turn < 200; turn++) { /* enough for slots to be reused */
        MPI_Comm copy;
        MPI_Request request;
        int got = -1;
        MPI_Comm_dup(WORLD, &copy);
        MPI_Irecv(&got, 1, MPI_INT, previous, 0, copy, &request);
        MPI_Send(&turn, 1, MPI_INT, next, 0, copy);
        MPI_Comm_free(&copy);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(got == turn);
    }
}

/* Rank 0 keeps sending, by mistake, on a communicator that the others have freed. */
static void a_late_message_reaches_no_newer_communicator(void)
{
    if (size == 1 || !is_muster())
        return;
    MPI_Comm old, newer;
    MPI_Comm_dup(WORLD, &old);
    if (rank > 0)
        MPI_Comm_free(&old);
    for (int turn = 0; turn < 300; turn++) {
        int got = turn;
        MPI_Comm_dup(WORLD, &newer);
        if (rank == 0) {
            MPI_Send(&(int){ -1 }, 1, MPI_INT, 1, 0, old);
            MPI_Send(&turn, 1, MPI_INT, 1, 0, newer);
        } else if (rank == 1) {
            MPI_Recv(&got, 1, MPI_INT, 0, 0, newer, MPI_STATUS_IGNORE);
        }
        CHECK(got == turn);
        MPI_Comm_free(&newer);
    }
    if (rank == 0)
        MPI_Comm_free(&old);
}

static void shared_means_the_same_host(void)
{
    char own[MPI_MAX_PROCESSOR_NAME] = "", *names = allocate(size, sizeof own);
    int length, before = 0, neighbours = 0, local_rank, local_size;
    MPI_Get_processor_name(own, &length);
    MPI_Allgather(own, sizeof own, MPI_CHAR, names, sizeof own, MPI_CHAR, WORLD);
    for (int i = 0; i < size; i++) {
        int same = strcmp(names + i * sizeof own, own) == 0;
        neighbours += same;
        before += same && i < rank;
    }
    MPI_Comm host;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &local_rank);
    MPI_Comm_size(host, &local_size);
    CHECK(local_rank == before && local_size == neighbours);
    MPI_Comm_free(&host);
    free(names);
}

static void inquiries(void)
{
    int major, minor, flag, level;
    MPI_Get_version(&major, &minor);
#if defined MPICH || defined OPEN_MPI /* the library may be newer than such a header */
    CHECK(major == 5 && minor == 0);
#else
    CHECK(major == MPI_VERSION && minor == MPI_SUBVERSION);
#endif
#ifndef OPEN_MPI
    MPI_Abi_get_version(&major, &minor);
    CHECK(major == MPI_ABI_VERSION && minor == MPI_ABI_SUBVERSION);
#endif
    CHECK(MPI_Initialized(&flag) == MPI_SUCCESS && flag);
    CHECK(MPI_Finalized(&flag) == MPI_SUCCESS && !flag);
    CHECK(MPI_Is_thread_main(&flag) == MPI_SUCCESS && flag);
    CHECK(MPI_Query_thread(&level) == MPI_SUCCESS && level == MPI_THREAD_SINGLE);
    double start = MPI_Wtime();
    pause_ms(2); /* time for MPI_Wtime to measure */
    CHECK(MPI_Wtime() - start >= 0.002 - MPI_Wtick() && MPI_Wtick() > 0);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(predefined_communicators),
        CASE(a_split_orders_by_key),
        CASE(duplicates_keep_their_messages_apart),
        CASE(a_receive_outlives_its_communicator),
        CASE(a_late_message_reaches_no_newer_communicator),
        CASE(shared_means_the_same_host),
        CASE(inquiries),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
