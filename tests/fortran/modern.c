/* The C half of modern.f90. */
#include <mpi.h>

int tag_in_c(const MPI_F08_status *given, const MPI_F08_status *ignore)
{
    MPI_Status status;
    if (ignore != MPI_F08_STATUS_IGNORE || MPI_Status_f082c(given, &status) != MPI_SUCCESS)
        return -1;
    return status.MPI_TAG;
}
