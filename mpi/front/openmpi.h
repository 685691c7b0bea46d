/* openmpi.h - the types and layouts of Open MPI's ABI, from version 3 to 5. Its values are in
 * mpi/api/front_values.txt. The front's generated mpi.h includes this. */
#pragma once

#include <stdbool.h>

#define FRONT_NAME "Open MPI"
/* PETSc looks here for the version that it was built with. */
#define FRONT_VERSIONS "Open MPI's ABI, as in Open MPI v5.0, v4.1, v4.0, v3.1 and v3.0"

typedef struct front_object *MPI_Comm, *MPI_Datatype, *MPI_Errhandler, *MPI_File, *MPI_Group,
    *MPI_Info, *MPI_Message, *MPI_Op, *MPI_Request, *MPI_Session, *MPI_Win;
typedef int MPI_Fint;

/* A handle that is not predefined is odd, as the address of a predefined object never is. */
#define FRONT_BITS(handle) ((uintptr_t)(handle))
#define FRONT_IS_ENCODED(bits) ((bits)&1)
#define FRONT_ENCODE(core) ((core) << 1 | 1)
#define FRONT_DECODE(bits) ((bits) >> 1)
#define FRONT_FORTRAN_HANDLES_ARE_THE_SAME false

typedef struct {
    int MPI_SOURCE, MPI_TAG, MPI_ERROR;
    int is_cancelled;
    uint32_t low_bytes, high_bytes; /* in halves, since Fortran's status is aligned as an int */
} MPI_Status;
#define FRONT_STATUS_CANCELLED is_cancelled

static inline uint64_t front_status_bytes(const MPI_Status *status)
{
    return (uint64_t)status->high_bytes << 32 | status->low_bytes;
}

static inline bool front_status_is_cancelled(const MPI_Status *status)
{
    return status->is_cancelled;
}

static inline void front_status_set(MPI_Status *status, uint64_t bytes, bool is_cancelled)
{
    status->is_cancelled = is_cancelled;
    status->low_bytes = (uint32_t)bytes;
    status->high_bytes = (uint32_t)(bytes >> 32);
}

/* Its own types for MPI_Comm_split_type. From the first to the second they are parts of a host. */
#define OMPI_COMM_TYPE_HWTHREAD 1
#define OMPI_COMM_TYPE_NUMA 7
#define OMPI_COMM_TYPE_BOARD 8
#define OMPI_COMM_TYPE_HOST 9
#define OMPI_COMM_TYPE_CU 10
#define OMPI_COMM_TYPE_CLUSTER 11

/* Fortran; see the headers in mpi/fortran/ for what these mean. */

#define CONVERT_KEY_OFFSET 0
/* Open MPI 4 gives the two statuses 8 bytes. The dynamic linker warns if a program's copy is
 * smaller than the library's, and nothing is ever stored in them. */
#define SENTINEL_BLOCKS(X)                                                                         \
    X(mpi_fortran_argv_null_, 1)                                                                   \
    X(mpi_fortran_argvs_null_, 1)                                                                  \
    X(mpi_fortran_bottom_, 4)                                                                      \
    X(mpi_fortran_errcodes_ignore_, 4)                                                             \
    X(mpi_fortran_in_place_, 4)                                                                    \
    X(mpi_fortran_status_ignore_, 8)                                                               \
    X(mpi_fortran_statuses_ignore_, 8)                                                             \
    X(mpi_fortran_unweighted_, 4)                                                                  \
    X(mpi_fortran_weights_empty_, 4)
#define SENTINEL_PLACES(X)                                                                         \
    X(BOTTOM, mpi_fortran_bottom_, 0)                                                              \
    X(IN_PLACE, mpi_fortran_in_place_, 0)                                                          \
    X(STATUS_IGNORE, mpi_fortran_status_ignore_, 0)                                                \
    X(STATUSES_IGNORE, mpi_fortran_statuses_ignore_, 0)                                            \
    X(ERRCODES_IGNORE, mpi_fortran_errcodes_ignore_, 0)                                            \
    X(ARGV_NULL, mpi_fortran_argv_null_, 0)                                                        \
    X(ARGVS_NULL, mpi_fortran_argvs_null_, 0)                                                      \
    X(UNWEIGHTED, mpi_fortran_unweighted_, 0)                                                      \
    X(WEIGHTS_EMPTY, mpi_fortran_weights_empty_, 0)
#define SENTINEL_OF_STATUS mpi_fortran_status_ignore_
#define SENTINEL_OF_STATUSES mpi_fortran_statuses_ignore_
