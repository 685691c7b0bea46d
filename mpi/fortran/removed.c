/* removed.c - calls that MPI 3.0 removed, but that old solvers still make.
 * Their addresses and displacements are default INTEGERs. The mpi module declares no interfaces for
 * them, so programs call them as external procedures. */
#include "common/alloc.h"
#include "mpi/fortran/convert.h"
#include "mpi/fortran/entry.h"

/* Returns the numbers as an array of MPI_Aint, which the caller frees. */
static MPI_Aint *widen(const int numbers[], int count)
{
    MPI_Aint *wide = alloc_zeroed(count > 0 ? (size_t)count : 0, sizeof *wide);
    for (int i = 0; i < count; i++)
        wide[i] = numbers[i];
    return wide;
}

/* Only the low half of an address fits. That is enough for the usual purpose, which is to subtract
 * two nearby addresses. */
ENTRY(void, address, void *location, int *address, int *ierror)
{
    MPI_Aint wide = 0;
    *ierror = PMPI_Get_address(convert_buffer(location), &wide);
    *address = (int)wide;
}

ENTRY(void, type_extent, const int *type, int *result, int *ierror)
{
    MPI_Aint lower = 0, extent = 0;
    *ierror = PMPI_Type_get_extent(CONVERT_F2C(Datatype, *type), &lower, &extent);
    *result = (int)extent;
}

ENTRY(void, type_lb, const int *type, int *result, int *ierror)
{
    MPI_Aint lower = 0, extent = 0;
    *ierror = PMPI_Type_get_extent(CONVERT_F2C(Datatype, *type), &lower, &extent);
    *result = (int)lower;
}

ENTRY(void, type_ub, const int *type, int *result, int *ierror)
{
    MPI_Aint lower = 0, extent = 0;
    *ierror = PMPI_Type_get_extent(CONVERT_F2C(Datatype, *type), &lower, &extent);
    *result = (int)(lower + extent);
}

ENTRY(void, type_hvector, const int *count, const int *length, const int *stride, const int *old,
      int *type, int *ierror)
{
    MPI_Datatype made = MPI_DATATYPE_NULL;
    *ierror =
        PMPI_Type_create_hvector(*count, *length, *stride, CONVERT_F2C(Datatype, *old), &made);
    *type = CONVERT_C2F(Datatype, made);
}

ENTRY(void, type_hindexed, const int *count, const int lengths[], const int displacements[],
      const int *old, int *type, int *ierror)
{
    MPI_Datatype made = MPI_DATATYPE_NULL;
    MPI_Aint *wide = widen(displacements, *count);
    *ierror = PMPI_Type_create_hindexed(*count, lengths, wide, CONVERT_F2C(Datatype, *old), &made);
    *type = CONVERT_C2F(Datatype, made);
    free(wide);
}

ENTRY(void, type_struct, const int *count, const int lengths[], const int displacements[],
      const int types[], int *type, int *ierror)
{
    MPI_Datatype made = MPI_DATATYPE_NULL;
    MPI_Aint *wide = widen(displacements, *count);
    struct convert_handles members;
    convert_handles_load(&members, CONVERT_TYPES, types, *count);
    *ierror = PMPI_Type_create_struct(*count, lengths, wide, (void *)members.items, &made);
    *type = CONVERT_C2F(Datatype, made);
    convert_handles_free(&members);
    free(wide);
}

ENTRY(void, errhandler_create, MPI_Comm_errhandler_function *function, int *handler, int *ierror)
{
    MPI_Errhandler made = MPI_ERRHANDLER_NULL;
    *ierror = PMPI_Comm_create_errhandler(function, &made);
    CONVERT_MARK_FORTRAN(Errhandler, made);
    *handler = CONVERT_C2F(Errhandler, made);
}

ENTRY(void, errhandler_get, const int *comm, int *handler, int *ierror)
{
    MPI_Errhandler found = MPI_ERRHANDLER_NULL;
    *ierror = PMPI_Comm_get_errhandler(CONVERT_F2C(Comm, *comm), &found);
    *handler = CONVERT_C2F(Errhandler, found);
}

ENTRY(void, errhandler_set, const int *comm, const int *handler, int *ierror)
{
    *ierror = PMPI_Comm_set_errhandler(CONVERT_F2C(Comm, *comm), CONVERT_F2C(Errhandler, *handler));
}
