/* extras.c - what MPICH and Open MPI export, and the standard ABI has no call for. Most of it gets
 * its names from mpi/api/front_names.txt. */
#include "common/sysfs_cpus.h"
#include "mpi/fortran/sentinels.h"
#include "mpi/front/convert.h"

/* MPICH's programs read these constants from variables. */
#define VARIABLE(Type, variable, name, value) EXPORTED Type const variable __asm__(name) = value
VARIABLE(int *, front_unweighted, "MPI_UNWEIGHTED", MPI_UNWEIGHTED);
VARIABLE(int *, front_weights_empty, "MPI_WEIGHTS_EMPTY", MPI_WEIGHTS_EMPTY);
VARIABLE(MPI_T_pvar_handle, front_all_handles, "MPI_T_PVAR_ALL_HANDLES", MPI_T_PVAR_ALL_HANDLES);

EXPORTED void *MPI_F08_STATUS_IGNORE = SENTINEL_OF_STATUS;
EXPORTED void *MPI_F08_STATUSES_IGNORE = SENTINEL_OF_STATUSES;

/* A status has one layout in every language. */
FRONT_EXTRA(MPI_Status_c2f, const MPI_Status *from, MPI_Status *into)
{
    if (front_is_ignored(from) || front_is_ignored(into))
        return MPI_ERR_ARG;
    *into = *from;
    return MPI_SUCCESS;
}

static int split_by_type(core_handle comm, int type, int key, core_handle hints, core_handle *made)
{
#ifdef OMPI_COMM_TYPE_HOST
    static const enum level levels[] = { LEVEL_HWTHREAD, LEVEL_CORE,    LEVEL_L1,  LEVEL_L2,
                                         LEVEL_L3,       LEVEL_PACKAGE, LEVEL_NUMA };
    if (type >= OMPI_COMM_TYPE_HWTHREAD && type <= OMPI_COMM_TYPE_NUMA)
        type = ABI_SPLIT_BY_LEVEL + (int)levels[type - OMPI_COMM_TYPE_HWTHREAD];
    if (type == OMPI_COMM_TYPE_CU || type == OMPI_COMM_TYPE_CLUSTER)
        return core.Comm_split(comm, 0, key, made);
    if (type == OMPI_COMM_TYPE_BOARD || type == OMPI_COMM_TYPE_HOST)
        type = MPI_COMM_TYPE_SHARED;
#endif
    return core.Comm_split_type(comm, split_type_to_core(type), key, hints, made);
}

EXPORTED int PMPI_Comm_split_type(MPI_Comm comm, int split_type, int key, MPI_Info info,
                                  MPI_Comm *newcomm)
{
    core_handle made = 0;
    int rc = split_by_type(FRONT_TO_CORE(Comm, comm), split_type, key, FRONT_TO_CORE(Info, info),
                           newcomm ? &made : NULL);
    if (made)
        *newcomm = (MPI_Comm)front_from_core(made);
    return error_from_core(rc);
}
PROFILING_ALIAS(MPI_Comm_split_type);

FRONT_EXTRA(MPIX_Query_cuda_support, void)
{
    return core.Query_cuda_support();
}

FRONT_EXTRA(MPIX_GPU_query_support, int kind, int *is_supported)
{
    enum { CUDA = 0 };
    *is_supported = kind == CUDA && core.Query_cuda_support();
    return MPI_SUCCESS;
}

/* It is both the answer no and MPI_SUCCESS. */
EXPORTED int muster_front_no(void)
{
    return 0;
}

EXPORTED void muster_front_refuse_cxx(void)
{
    front_services->raise_unsupported("the C++ interface, MPI::,", NULL);
}

/* Fortran */

ENTRY(void, status_f2f08, const MPI_Status *from, MPI_Status *into, int *ierror)
{
    int rc = PMPI_Status_c2f(from, into);
    if (ierror) /* it is optional */
        *ierror = rc;
}

ENTRY(int, query_cuda_support, void)
{
    return core.Query_cuda_support();
}

ENTRY(int, query_other_gpu_support, void)
{
    return false;
}

#define SIZEOF(bytes)                                                                              \
    ENTRY(void, sizeof_##bytes, const void *variable, int *size, int *ierror)                      \
    {                                                                                              \
        *size = bytes;                                                                             \
        *ierror = MPI_SUCCESS;                                                                     \
    }

SIZEOF(1)
SIZEOF(2)
SIZEOF(4)
SIZEOF(8)
SIZEOF(16)
SIZEOF(32)

ENTRY(int, handles_eq, const int *a, const int *b)
{
    return *a == *b;
}

ENTRY(int, handles_neq, const int *a, const int *b)
{
    return *a != *b;
}
