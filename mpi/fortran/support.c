/* support.c - what only Muster's own modules have, and no row of the table describes. */
#include "mpi/fortran/choice.h"
#include "mpi/fortran/sentinels.h"

EXPORTED MPI_F08_status *MPI_F08_STATUS_IGNORE = (void *)SENTINEL_OF_STATUS;
EXPORTED MPI_F08_status *MPI_F08_STATUSES_IGNORE = (void *)SENTINEL_OF_STATUSES;

ENTRY(void, sizeof_fts, const void *variable, int *size, int *ierror)
{
    *size = (int)choice_element_size(variable);
    if (ierror)
        *ierror = MPI_SUCCESS;
}

ENTRY_SYNONYM(sizeof_f08ts, sizeof_fts);
ENTRY_ALIAS(mpi_sizeof, pmpi_sizeof_fts_); /* for programs built when it was BIND(C) */

EXPORTED int mpix_query_cuda_support_(void)
{
    return MPIX_Query_cuda_support();
}
