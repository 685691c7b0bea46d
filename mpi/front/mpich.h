/* mpich.h - the types and layouts of MPICH's ABI, which Intel MPI and MVAPICH share. Its values are
 * in mpi/api/front_values.txt. The front's generated mpi.h includes this. */
#pragma once

#include <stdbool.h>

#define FRONT_NAME "MPICH"
#define FRONT_VERSIONS "MPICH's ABI, as in MPICH 3.1 to 5.0"

typedef int MPI_Comm, MPI_Datatype, MPI_Errhandler, MPI_Group, MPI_Info, MPI_Message, MPI_Op,
    MPI_Request, MPI_Session, MPI_Win, MPI_Fint;
typedef struct front_file *MPI_File;

/* A handle that is not predefined has its top two bits set, which no predefined one has. That
 * leaves room for the core's id, but not for its lap. */
#define FRONT_BITS(handle) ((uintptr_t)(uint32_t)(uintptr_t)(handle))
#define FRONT_IS_ENCODED(bits) ((bits) >= 0xc0000000)
#define FRONT_ENCODE(core) FRONT_BITS((core) | 0xc0000000)
#define FRONT_DECODE(bits) ((bits)&0x3fffffff)
#define FRONT_FORTRAN_HANDLES_ARE_THE_SAME true

typedef struct {
    uint32_t low_bytes;
    uint32_t high_bytes_and_cancelled; /* the lowest bit says whether it was cancelled */
    int MPI_SOURCE, MPI_TAG, MPI_ERROR;
} MPI_Status;
#define FRONT_STATUS_CANCELLED high_bytes_and_cancelled

static inline uint64_t front_status_bytes(const MPI_Status *status)
{
    return (uint64_t)(status->high_bytes_and_cancelled >> 1) << 32 | status->low_bytes;
}

static inline bool front_status_is_cancelled(const MPI_Status *status)
{
    return status->high_bytes_and_cancelled & 1;
}

static inline void front_status_set(MPI_Status *status, uint64_t bytes, bool is_cancelled)
{
    status->low_bytes = (uint32_t)bytes;
    status->high_bytes_and_cancelled = (uint32_t)(bytes >> 32) << 1 | is_cancelled;
}

/* Fortran; see the headers in mpi/fortran/ for what these mean. */

/* So a profiler that knows only C sees Fortran's calls too. */
#define ENTRY_CALL(name) MPI_##name
#define CONVERT_KEY_OFFSET 1
#define SENTINEL_BLOCKS(X)                                                                         \
    X(mpipriv1_, 28)                                                                               \
    X(mpipriv2_, 24) X(mpiprivc_, 2) X(mpifcmb5_, 4) X(mpifcmb9_, 4) X(mpifcmba_, 4)
#define SENTINEL_PLACES(X)                                                                         \
    X(BOTTOM, mpipriv1_, 0)                                                                        \
    X(IN_PLACE, mpipriv1_, 4)                                                                      \
    X(STATUS_IGNORE, mpipriv1_, 8)                                                                 \
    X(STATUSES_IGNORE, mpipriv2_, 0)                                                               \
    X(ERRCODES_IGNORE, mpipriv2_, 20)                                                              \
    X(ARGVS_NULL, mpiprivc_, 0)                                                                    \
    X(ARGV_NULL, mpiprivc_, 1)                                                                     \
    X(UNWEIGHTED, mpifcmb5_, 0)                                                                    \
    X(WEIGHTS_EMPTY, mpifcmb9_, 0)                                                                 \
    X(BUFFER_AUTOMATIC, mpifcmba_, 0)
#define SENTINEL_OF_STATUS (mpipriv1_ + 8)
#define SENTINEL_OF_STATUSES mpipriv2_
