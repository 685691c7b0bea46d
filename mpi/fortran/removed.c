/* removed.c - calls that MPI 3.0 removed and old solvers still make. Their addresses are default
 * INTEGERs. The module has no interfaces for them, and needs none. */
#include "common/alloc.h"
#include "mpi/fortran/convert.h"
#include "mpi/fortran/entry.h"

/* Returns an array to free. */
static MPI_Aint *widen(const int numbers[], int count)
{
    MPI_Aint *wide = alloc_zeroed(count > 0 ? (size_t)count : 0, sizeof *wide);
    for (int i = 0; i < count; i++)
        wide[i] = numbers[i];
    return wide;
}

/* Only the low half fits, which is enough for the distance between two addresses. */
ENTRY(void, address, void *location, int *address, int *ierror)
{
    MPI_Aint wide = 0;
    *ierror = PMPI_Get_address(buffer_of(location), &wide);
    *address = (int)wide;
}

ENTRY(void, type_extent, const int *type, int *result, int *ierror)
{
    MPI_Aint lower = 0, extent = 0;
    *ierror = PMPI_Type_get_extent(handle_of(*type), &lower, &extent);
    *result = (int)extent;
}

ENTRY(void, type_lb, const int *type, int *result, int *ierror)
{
    MPI_Aint lower = 0, extent = 0;
    *ierror = PMPI_Type_get_extent(handle_of(*type), &lower, &extent);
    *result = (int)lower;
}

ENTRY(void, type_ub, const int *type, int *result, int *ierror)
{
    MPI_Aint lower = 0, extent = 0;
    *ierror = PMPI_Type_get_extent(handle_of(*type), &lower, &extent);
    *result = (int)(lower + extent);
}

ENTRY(void, type_hvector, const int *count, const int *length, const int *stride, const int *old,
      int *type, int *ierror)
{
    MPI_Datatype made = MPI_DATATYPE_NULL;
    *ierror = PMPI_Type_create_hvector(*count, *length, *stride, handle_of(*old), &made);
    *type = number_of(made);
}

ENTRY(void, type_hindexed, const int *count, const int lengths[], const int displacements[],
      const int *old, int *type, int *ierror)
{
    MPI_Datatype made = MPI_DATATYPE_NULL;
    MPI_Aint *wide = widen(displacements, *count);
    *ierror = PMPI_Type_create_hindexed(*count, lengths, wide, handle_of(*old), &made);
    *type = number_of(made);
    free(wide);
}

ENTRY(void, type_struct, const int *count, const int lengths[], const int displacements[],
      const int types[], int *type, int *ierror)
{
    MPI_Datatype made = MPI_DATATYPE_NULL;
    MPI_Aint *wide = widen(displacements, *count);
    struct handles members;
    handles_load(&members, types, *count);
    *ierror = PMPI_Type_create_struct(*count, lengths, wide, (void *)members.items, &made);
    *type = number_of(made);
    handles_free(&members);
    free(wide);
}

ENTRY(void, errhandler_create, MPI_Comm_errhandler_function *function, int *handler, int *ierror)
{
    MPI_Errhandler made = MPI_ERRHANDLER_NULL;
    *ierror = PMPI_Comm_create_errhandler(function, &made);
    *handler = number_of(made);
}

ENTRY(void, errhandler_get, const int *comm, int *handler, int *ierror)
{
    MPI_Errhandler found = MPI_ERRHANDLER_NULL;
    *ierror = PMPI_Comm_get_errhandler(handle_of(*comm), &found);
    *handler = number_of(found);
}

ENTRY(void, errhandler_set, const int *comm, const int *handler, int *ierror)
{
    *ierror = PMPI_Comm_set_errhandler(handle_of(*comm), handle_of(*handler));
}
