/* arguments.h - the checks and conversions that the generated C entry points apply to arguments.
 * kinds.py says which kind of parameter uses which. A check returns an error class, and records the
 * message for it. `name` is the parameter's name, for that message. */
#pragma once

#include <limits.h>

#include "mpi/comm/group.h"
#include "mpi/core/abi_values.h"
#include "mpi/core/errhandler.h"
#include "mpi/core/lock.h"
#include "mpi/engine/request.h"

static inline int arguments_check_pointer(const void *pointer, const char *name)
{
    return pointer ? MPI_SUCCESS : error_set(MPI_ERR_ARG, "%s is a null pointer", name);
}

static inline int arguments_check_count(MPI_Count count, const char *name)
{
    if (count >= 0)
        return MPI_SUCCESS;
    return error_set(MPI_ERR_COUNT, "%s is negative (%lld)", name, (long long)count);
}

/* Requires a rank of the remote group, which in an intracommunicator is the only group. `error` is
 * the class to fail with. */
static inline int arguments_check_rank(int rank, const struct comm *comm, int error,
                                       const char *name)
{
    if (rank >= 0 && rank < comm->remote.size)
        return MPI_SUCCESS;
    return error_set(error, "%s is %d, but the %s has ranks 0 to %d", name,
                     abi_values.rank_for_message(rank),
                     comm_is_inter(comm) ? "remote group" : "communicator", comm->remote.size - 1);
}

static inline int arguments_check_peer(int rank, const struct comm *comm, const char *name)
{
    return rank == MPI_PROC_NULL ? MPI_SUCCESS
                                 : arguments_check_rank(rank, comm, MPI_ERR_RANK, name);
}

static inline int arguments_check_source(int rank, const struct comm *comm)
{
    return rank == MPI_ANY_SOURCE ? MPI_SUCCESS : arguments_check_peer(rank, comm, "source");
}

static inline int arguments_check_root(int rank, const struct comm *comm)
{
    if (comm_is_inter(comm) && (rank == MPI_ROOT || rank == MPI_PROC_NULL))
        return MPI_SUCCESS;
    return arguments_check_rank(rank, comm, MPI_ERR_ROOT, "root");
}

static inline int arguments_check_send_tag(int tag)
{
    if (tag >= 0)
        return MPI_SUCCESS;
    return error_set(MPI_ERR_TAG, "the tag is negative (%d)", abi_values.tag_for_message(tag));
}

static inline int arguments_check_receive_tag(int tag)
{
    return tag == MPI_ANY_TAG ? MPI_SUCCESS : arguments_check_send_tag(tag);
}

/* Sets `object` to the object behind a handle, and fails if the handle is not a valid one of that
 * kind. `find` is handle_find or handle_find_unlocked. */
#define ARGUMENTS_RESOLVE(find, handle, kind, object, name)                                        \
    (((object) = find(handle, kind)) ? MPI_SUCCESS : arguments_refuse_handle(handle, kind, name))

/* Wraps object_refuse to tell the compiler that it never succeeds. The compiler then knows that a
 * resolved object is not NULL. */
static inline int arguments_refuse_handle(const void *handle, enum handle_kind kind,
                                          const char *name)
{
    int error = object_invalid_handle(handle, kind, name);
    if (error == MPI_SUCCESS)
        __builtin_unreachable();
    return error;
}

/* Returns the object that holds a file's error handler. MPI_FILE_NULL has a handler too. */
static inline void *arguments_file_object(void *file)
{
    return file ? file : &errhandler_null_file;
}

/* These two find the object whose error handler gets an error about a group or a request. They
 * return NULL if there is none, or if the program has finalized it. */
static inline void *arguments_session_of(const struct group *group)
{
    return group && group->session ? handle_find(group->session->object.handle, HANDLE_SESSION)
                                   : NULL;
}

static inline void *arguments_request_owner(const MPI_Request *handle)
{
    const struct request *request = handle ? handle_find(*handle, HANDLE_REQUEST) : NULL;
    return request ? request->owner : NULL;
}

static inline void *arguments_either(void *first, void *second)
{
    return first ? first : second;
}

/* For a check that runs before the implementation takes the lock, which raise_error needs. */
static inline int arguments_lock_if_failed(int error)
{
    if (error != MPI_SUCCESS)
        lock_enter();
    return error;
}

/* Widens an in-out count. It has the form of a check so that it can follow the check of its
 * pointer. */
static inline int arguments_load_count(MPI_Count *into, MPI_Count count)
{
    *into = count;
    return MPI_SUCCESS;
}

/* Stores an output count. One that does not fit in an int becomes MPI_UNDEFINED. */
#define ARGUMENTS_STORE_COUNT(out, count)                                                          \
    (*(out) = _Generic((out), int * : (count) > INT_MAX ? MPI_UNDEFINED : (int)(count),            \
                       default  : (count)))
