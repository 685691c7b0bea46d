/* support.c - MPI_SIZEOF and MPI_F_SYNC_REG, which C lacks, and MPIX_Query_cuda_support. */
#include <stddef.h>

#include "mpi/fortran/entry.h"

/* The first members of CFI_cdesc_t, which the Fortran standard fixes. They are declared here
 * because the C compiler may not have ISO_Fortran_binding.h. */
struct descriptor {
    void *base;
    size_t element_size;
};

/* The module declares this BIND(C), so its name has no trailing underscore. A call made without the
 * module would pass no descriptor, and this way it fails to link. */
EXPORTED void mpi_sizeof(const struct descriptor *variable, int *size, int *ierror)
{
    *size = (int)variable->element_size;
    *ierror = MPI_SUCCESS;
}

/* The call itself does the work: it makes the caller's compiler assume that the buffer has
 * changed. */
ENTRY(void, f_sync_reg, void *buffer)
{
}

EXPORTED int mpix_query_cuda_support_(void)
{
    return MPIX_Query_cuda_support();
}
