/* arguments.h - the checks and conversions that kinds.py names. Checks return an error class. */
#pragma once

#include <limits.h>

#include "mpi/api/raise.h"
#include "mpi/core/comm.h"
#include "mpi/core/handles.h"
#include "mpi/datatype/datatype.h"
#include "mpi/datatype/op.h"
#include "mpi/p2p/request.h"

static inline int check_pointer(const void *pointer, const char *name)
{
    return pointer ? MPI_SUCCESS : error_set(MPI_ERR_ARG, "%s is a null pointer", name);
}

static inline int check_count(MPI_Count count, const char *name)
{
    if (count >= 0)
        return MPI_SUCCESS;
    return error_set(MPI_ERR_COUNT, "%s is negative (%lld)", name, (long long)count);
}

static inline int check_rank(int rank, const struct comm *comm, int error, const char *name)
{
    if (rank >= 0 && rank < comm->size)
        return MPI_SUCCESS;
    return error_set(error, "%s is %d, but the communicator has ranks 0 to %d", name, rank,
                     comm->size - 1);
}

static inline int check_dest(int rank, const struct comm *comm)
{
    return rank == MPI_PROC_NULL ? MPI_SUCCESS : check_rank(rank, comm, MPI_ERR_RANK, "dest");
}

static inline int check_source(int rank, const struct comm *comm)
{
    if (rank == MPI_ANY_SOURCE || rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    return check_rank(rank, comm, MPI_ERR_RANK, "source");
}

static inline int check_root(int rank, const struct comm *comm)
{
    return check_rank(rank, comm, MPI_ERR_ROOT, "root");
}

static inline int check_send_tag(int tag)
{
    return tag >= 0 ? MPI_SUCCESS : error_set(MPI_ERR_TAG, "the tag is negative (%d)", tag);
}

static inline int check_receive_tag(int tag)
{
    return tag == MPI_ANY_TAG ? MPI_SUCCESS : check_send_tag(tag);
}

/* Defines resolve_OBJECT, from a handle to its object, and OBJECT_handle, the reverse. */
#define HANDLE_CONVERSIONS(object, Handle, KIND, NULL_HANDLE, ERROR)                               \
    static inline int resolve_##object(Handle handle, struct object **out, const char *name)       \
    {                                                                                              \
        if ((*out = handle_find(handle, KIND)))                                                    \
            return MPI_SUCCESS;                                                                    \
        explain_bad_handle(name, handle == (NULL_HANDLE) ? #NULL_HANDLE : NULL);                   \
        return ERROR;                                                                              \
    }                                                                                              \
    static inline Handle object##_handle(const struct object *found)                               \
    {                                                                                              \
        return found ? found->handle : (NULL_HANDLE);                                              \
    }

HANDLE_CONVERSIONS(comm, MPI_Comm, HANDLE_COMM, MPI_COMM_NULL, MPI_ERR_COMM)
HANDLE_CONVERSIONS(datatype, MPI_Datatype, HANDLE_DATATYPE, MPI_DATATYPE_NULL, MPI_ERR_TYPE)
HANDLE_CONVERSIONS(errhandler, MPI_Errhandler, HANDLE_ERRHANDLER, MPI_ERRHANDLER_NULL,
                   MPI_ERR_ERRHANDLER)
HANDLE_CONVERSIONS(op, MPI_Op, HANDLE_OP, MPI_OP_NULL, MPI_ERR_OP)
HANDLE_CONVERSIONS(request, MPI_Request, HANDLE_REQUEST, MPI_REQUEST_NULL, MPI_ERR_REQUEST)

/* A count that does not fit in an int is reported as MPI_UNDEFINED. */
#define STORE_COUNT(out, count)                                                                    \
    (*(out) = _Generic((out), int * : (count) > INT_MAX ? MPI_UNDEFINED : (int)(count),            \
                       default  : (count)))
