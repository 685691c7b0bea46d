/* bounds.c - MPI-1's calls for a datatype's bounds. MPI 3.0 removed them, but both ABIs keep them,
 * and old solvers use them. */
#include "mpi/front/convert.h"

static int get_bounds(MPI_Datatype type, MPI_Aint *lower, MPI_Aint *extent)
{
    return error_from_core(core.Type_get_extent(FRONT_TO_CORE(Datatype, type), lower, extent));
}

FRONT_EXTRA(MPI_Type_extent, MPI_Datatype type, MPI_Aint *extent)
{
    return get_bounds(type, &(MPI_Aint){ 0 }, extent);
}

FRONT_EXTRA(MPI_Type_lb, MPI_Datatype type, MPI_Aint *lower)
{
    return get_bounds(type, lower, &(MPI_Aint){ 0 });
}

FRONT_EXTRA(MPI_Type_ub, MPI_Datatype type, MPI_Aint *upper)
{
    MPI_Aint lower = 0;
    int rc = get_bounds(type, &lower, upper);
    if (rc == MPI_SUCCESS)
        *upper += lower;
    return rc;
}
