/* support.c - the routines that only Fortran has, and the extension. */
#include <stddef.h>

#include "mpi/fortran/entry.h"

/* How ISO_Fortran_binding.h's descriptor must begin. The C compiler may not have that header. */
struct descriptor {
    void *base;
    size_t element_size;
};

/* It is BIND(C), and has no underscore: a call without the module, and so without a descriptor,
 * fails to link. */
EXPORTED void mpi_sizeof(const struct descriptor *variable, int *size, int *ierror)
{
    *size = (int)variable->element_size;
    *ierror = MPI_SUCCESS;
}

/* Its work is done by the caller's compiler, which must assume that the buffer has changed. */
ENTRY(void, f_sync_reg, void *buffer)
{
}

EXPORTED int mpix_query_cuda_support_(void)
{
    return MPIX_Query_cuda_support();
}
