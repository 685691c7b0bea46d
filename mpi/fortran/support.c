/* support.c - MPI_SIZEOF and MPIX_Query_cuda_support, as Muster's own module declares them. */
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

EXPORTED int mpix_query_cuda_support_(void)
{
    return MPIX_Query_cuda_support();
}
