#include "mpi/comm/lifetime.h"
#include "mpi/coll/failure.h"

#include <limits.h>
#include <stdlib.h>

#include "mpi/coll/collectives.h"
#include "mpi/comm/topology.h"
#include "mpi/core/attribute.h"
#include "mpi/core/errhandler.h"
#include "mpi/core/runtime.h"
#include "mpi/engine/progress.h"
#include "mpi/p2p/buffered.h"

/* A process has one of each, since their handles are constants. */
static struct comm *world, *self;

static void destructor(void *object)
{
    struct comm *comm = object;
    if (comm->subcontext != SUBCONTEXT_BOOTSTRAP) /* that kind only borrows its context */
        match_close_context(&comm->engine->matcher, comm->context);
    for (int i = 0; comm->spans_jobs && i < comm_member_count(comm); i++)
        foreign_release(comm->engine, comm_members(comm)[i].peer, true);
    free(comm->hierarchy);
    object_release(comm->nccl_comm);
    buffered_close(&comm->buffer); /* in case the program never called MPI_Comm_free */
    object_release(comm->topology);
    object_release(comm->session);
}

struct comm *comm_allocate(struct engine *engine, const struct comm *parent, uint32_t context,
                           int size, int remote_size)
{
    ASSERT(size > 0 && remote_size >= 0 && match_context_is_open(&engine->matcher, context));
    size_t members = (size_t)size + (size_t)remote_size;
    struct comm *comm =
        object_create(sizeof *comm + members * sizeof(struct member), HANDLE_COMM, destructor);
    comm->local = comm->remote = (struct team){ size, MPI_UNDEFINED, (struct member *)(comm + 1) };
    if (remote_size)
        comm->remote = (struct team){ remote_size, MPI_UNDEFINED, comm->local.members + size };
    comm->engine = engine;
    comm->context = context;
    comm->subcontext = SUBCONTEXT_COLLECTIVE;
    comm->object.errhandler = object_retain(parent ? parent->object.errhandler : &errhandler_fatal);
    comm->session = parent ? object_retain(parent->session) : NULL;
    return comm;
}

void comm_set_rank(struct comm *comm, int rank)
{
    ASSERT(rank >= 0 && rank < comm->local.size);
    comm->local.rank = rank;
    if (!comm_is_inter(comm))
        comm->remote.rank = rank;
}

void comm_hold_members(struct comm *comm)
{
    for (int i = 0; comm->engine->procs->host_keys && i < comm_member_count(comm); i++) {
        comm->spans_jobs |= proc_is_foreign(comm->engine->procs, comm_members(comm)[i].peer);
        foreign_hold(comm->engine, comm_members(comm)[i].peer, true);
    }
}

/* Every process opens these contexts first and in the same order. So they have the same ids
 * everywhere, and need no exchange. */
static struct comm *create_predefined(struct engine *engine, int first_peer, int size)
{
    struct comm *comm = comm_allocate(engine, NULL, match_open_context(&engine->matcher), size, 0);
    for (int i = 0; i < size; i++)
        comm->local.members[i] = (struct member){ first_peer + i, comm->context };
    comm_set_rank(comm, engine_self(engine) - first_peer);
    return comm;
}

void comm_open_predefined(struct engine *engine)
{
    world = create_predefined(engine, 0, engine->procs->world_size);
    self = create_predefined(engine, engine_self(engine), 1);
}

int comm_check_world(void)
{
    return failure_check_leftover(world);
}

void comm_close_predefined(void)
{
    object_release(world);
    object_release(self);
}

struct comm *comm_world(void)
{
    return world;
}

struct comm *comm_self(void)
{
    return self;
}

void comm_publish_predefined(void)
{
    object_predefine(world, HANDLE_COMM, MPI_COMM_WORLD, "MPI_COMM_WORLD");
    object_predefine(self, HANDLE_COMM, MPI_COMM_SELF, "MPI_COMM_SELF");
}

int comm_withdraw_predefined(void)
{
    int rc;
    if ((rc = attribute_delete_all(&self->object)) || (rc = attribute_delete_all(&world->object)))
        return rc;
    buffered_close(&self->buffer);
    buffered_close(&world->buffer);
    buffered_close(&buffered_for_process);
    object_discard(self);
    object_discard(world);
    return MPI_SUCCESS;
}

/* Returns NULL if the launcher does not say. The value is static: the program keeps the pointer. */
static int *from_launcher(enum pmi_number which)
{
    static int numbers[2];
    int number = pmi_client_number(which);
    if (number >= 0 && numbers[which] != number) /* write once, as threads may be reading */
        numbers[which] = number;
    return number < 0 ? NULL : &numbers[which];
}

int comm_get_attribute(struct comm *comm, int key, void *value, int *found)
{
    static int tag_bound = INT_MAX, anyone = MPI_ANY_SOURCE, nobody = MPI_PROC_NULL, no = 0;
    if (key < MPI_TAG_UB || key > MPI_UNIVERSE_SIZE)
        return attribute_get(comm, key, value, found);
    int *number = key == MPI_TAG_UB            ? &tag_bound
                  : key == MPI_IO              ? &anyone
                  : key == MPI_HOST            ? &nobody
                  : key == MPI_WTIME_IS_GLOBAL ? &no
                  : key == MPI_LASTUSEDCODE    ? &error_last_class
                  : key == MPI_APPNUM          ? from_launcher(PMI_PROGRAM_NUMBER)
                                               : from_launcher(PMI_UNIVERSE_SIZE);
    if ((*found = number != NULL))
        *(void **)value = number;
    return MPI_SUCCESS;
}

int comm_free(struct comm *comm)
{
    int rc = failure_check_leftover(comm);
    if (rc != MPI_SUCCESS)
        return rc;
    if (!handle_is_predefined(comm->object.handle))
        buffered_close(&comm->buffer);
    return object_free(comm);
}

int comm_disconnect(struct comm *comm)
{
    struct engine *engine = comm->engine;
    /* The program has no other way to learn that it may use the buffers of freed requests again. */
    for (struct progress_waiter waiter = { .state.sends = WAIT_ABANDONED_SENDS };
         comm->object.abandoned_requests;)
        progress_wait(engine, &waiter);
    int rc = handle_is_predefined(comm->object.handle) ? MPI_SUCCESS : coll_barrier(comm);
    if (rc == MPI_SUCCESS && (rc = comm_free(comm)) == MPI_SUCCESS)
        while (engine->ready[false].first) /* which tells foreign peers that are no longer needed */
            progress_poll(engine);
    return rc;
}
