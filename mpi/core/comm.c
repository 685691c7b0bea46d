#include "mpi/core/comm.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "mpi/p2p/match.h"

static struct comm *world, *self;
static int own_host;

struct comm *comm_allocate(int size, int rank, uint32_t context, struct errhandler *errhandler)
{
    struct comm *comm = alloc_zeroed(1, sizeof *comm + (size_t)size * sizeof(struct member));
    *comm = (struct comm){
        .references = 1, .rank = rank, .size = size, .context = context, .errhandler = errhandler
    };
    return comm;
}

/* Every rank opens these contexts first and in the same order, so their ids are the same. */
static struct comm *predefine(MPI_Comm handle, int size, int rank, int first_peer)
{
    struct comm *comm = comm_allocate(size, rank, match_open(),
                                      handle_find(MPI_ERRORS_ARE_FATAL, HANDLE_ERRHANDLER));
    for (int i = 0; i < size; i++)
        comm->members[i] = (struct member){ first_peer + i, comm->context };
    comm->handle = handle;
    handle_predefine(handle, HANDLE_COMM, comm);
    return comm;
}

void comms_predefine(const struct pmi_job *job)
{
    world = predefine(MPI_COMM_WORLD, job->size, job->rank, 0);
    self = predefine(MPI_COMM_SELF, 1, 0, job->rank);
    own_host = job->host_of[job->rank];
}

static void release_object(void *comm)
{
    comm_release(comm);
}

void comms_close(void)
{
    handles_release_all(HANDLE_COMM, release_object);
    comm_release(world);
    comm_release(self);
}

void comm_release(struct comm *comm)
{
    if (--comm->references > 0)
        return;
    match_close(comm->context);
    free(comm);
}

int comm_own_host(void)
{
    return own_host;
}

int comm_rank(const struct comm *comm, int *rank)
{
    *rank = comm->rank;
    return MPI_SUCCESS;
}

int comm_size(const struct comm *comm, int *size)
{
    *size = comm->size;
    return MPI_SUCCESS;
}

int comm_free(struct comm *comm)
{
    if (handle_is_predefined(comm->handle))
        return error_set(MPI_ERR_COMM, "a predefined communicator cannot be freed");
    handle_destroy(comm->handle);
    comm_release(comm);
    return MPI_SUCCESS;
}

int comm_set_errhandler(struct comm *comm, struct errhandler *handler)
{
    comm->errhandler = handler;
    return MPI_SUCCESS;
}

int comm_get_errhandler(const struct comm *comm, struct errhandler **handler)
{
    *handler = comm->errhandler;
    return MPI_SUCCESS;
}
