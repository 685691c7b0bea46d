/* Built with other MPIs, to use sessions under our mpirun. It never calls MPI_Init. */
#include "harness.h"

static MPI_Group group_of(MPI_Session session, const char *name)
{
    MPI_Group group;
    MPI_Group_from_session_pset(session, name, &group);
    return group;
}

static void list_process_sets(MPI_Session session)
{
    int count, standard = 0;
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &count);
    for (int i = 0; i < count; i++) {
        char name[MPI_MAX_PSET_NAME_LEN];
        MPI_Session_get_nth_pset(session, MPI_INFO_NULL, i, &(int){ sizeof name }, name);
        standard += strcmp(name, "mpi://WORLD") == 0 || strcmp(name, "mpi://SELF") == 0;
        MPI_Group group = group_of(session, name);
        MPI_Group_free(&group);
    }
    CHECK(standard == 2);
}

static int sum_of_ranks(MPI_Comm comm)
{
    int sum;
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
    return sum;
}

/* Two communicators with the same ranks must not get each other's messages. */
static void keep_apart(MPI_Group world)
{
    MPI_Comm comms[2];
    MPI_Request sends[2];
    const int sent[] = { 10, 11 };
    for (int i = 0; i < 2; i++) {
        MPI_Comm_create_from_group(world, "same tag", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL,
                                   &comms[i]);
        CHECK(sum_of_ranks(comms[i]) == size * (size - 1) / 2);
    }
    for (int i = 0; i < 2; i++)
        MPI_Isend(&sent[i], 1, MPI_INT, (rank + 1) % size, 0, comms[i], &sends[i]);
    for (int i = 1, got; i >= 0; i--) {
        MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 0, comms[i], MPI_STATUS_IGNORE);
        CHECK(got == sent[i]);
    }
    MPI_Waitall(2, sends, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 2; i++)
        MPI_Comm_free(&comms[i]);
}

/* The even and the odd ranks each make a communicator, and then one between them. */
static void halves(MPI_Group world)
{
    MPI_Group groups[2];
    MPI_Comm half, between;
    int own = rank % 2, sums[2] = { 0 };
    for (int i = 0; i < 2; i++)
        MPI_Group_range_incl(world, 1, (int[][3]){ { i, size - 1, 2 } }, &groups[i]);
    for (int i = 0; i < size; i++)
        sums[i % 2] += i;
    MPI_Comm_create_from_group(groups[own], own ? "odd" : "even", MPI_INFO_NULL,
                               MPI_ERRORS_ARE_FATAL, &half);
    CHECK(sum_of_ranks(half) == sums[own]);
    MPI_Intercomm_create_from_groups(groups[own], 0, groups[!own], 0, "between", MPI_INFO_NULL,
                                     MPI_ERRORS_ARE_FATAL, &between);
    CHECK(sum_of_ranks(between) == sums[!own]);
    MPI_Comm_free(&between);
    MPI_Comm_free(&half);
    for (int i = 0; i < 2; i++)
        MPI_Group_free(&groups[i]);
}

int main(void)
{
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    list_process_sets(session);
    MPI_Group world = group_of(session, "mpi://WORLD");
    MPI_Group_rank(world, &rank);
    MPI_Group_size(world, &size);
    keep_apart(world);
    halves(world);
    MPI_Group_free(&world);
    MPI_Session_finalize(&session);
    if (rank == 0)
        printf("sessions work on %d ranks\n", size);
    return 0;
}
