/* The C half of mixed.f90. */
#include <mpi.h>
#include <stddef.h>

static int own;

int c_receives_(const MPI_Fint *comm, MPI_Fint *request, MPI_Fint *status)
{
    int got = 0;
    MPI_Status received;
    MPI_Recv(&got, 1, MPI_INTEGER, 0, MPI_ANY_TAG, MPI_Comm_f2c(*comm), &received);
    MPI_Status_c2f(&received, status);
    MPI_Request sending = MPI_Request_f2c(*request);
    MPI_Wait(&sending, MPI_STATUS_IGNORE);
    *request = MPI_Request_c2f(sending);
    return got == 42;
}

int c_ignores_(const MPI_Fint *status, const MPI_Fint *statuses)
{
    return status == MPI_F_STATUS_IGNORE && statuses == MPI_F_STATUSES_IGNORE;
}

static int copy_as_is(MPI_Comm comm, int key, void *state, void *value, void *copy, int *keep)
{
    *(void **)copy = value;
    *keep = 1;
    return MPI_SUCCESS;
}

void c_makes_keys_(MPI_Fint *predefined, MPI_Fint *with_callback)
{
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, predefined, NULL);
    MPI_Comm_create_keyval(copy_as_is, MPI_COMM_NULL_DELETE_FN, with_callback, NULL);
}

void c_sets_(const MPI_Fint *comm, const MPI_Fint *key, MPI_Aint *address)
{
    MPI_Comm_set_attr(MPI_Comm_f2c(*comm), *key, &own);
    *address = (MPI_Aint)&own;
}

static void *attribute(MPI_Fint comm, int key)
{
    void *value = NULL;
    MPI_Comm_get_attr(MPI_Comm_f2c(comm), key, &value, &(int){ 0 });
    return value;
}

int c_sees_address_(const MPI_Fint *comm, const MPI_Fint *key, const MPI_Aint *expected)
{
    return *(MPI_Aint *)attribute(*comm, *key) == *expected;
}

int c_sees_integer_(const MPI_Fint *comm, const MPI_Fint *key, const MPI_Fint *expected)
{
    return *(int *)attribute(*comm, *key) == *expected;
}

int c_sees_own_(const MPI_Fint *comm, const MPI_Fint *key)
{
    return attribute(*comm, *key) == &own;
}
