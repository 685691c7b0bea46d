#include "mpi/p2p/probe.h"

#include "mpi/core/runtime.h"
#include "mpi/engine/progress.h"
#include "mpi/engine/status.h"
#include "mpi/engine/unexpected.h"

/* What an MPI_Message names. */
struct matched_message {
    struct object object;
    struct comm *comm;
    struct unexpected_message *unexpected;
};

static void destructor(void *object)
{
    struct matched_message *matched = object;
    if (matched->unexpected)
        unexpected_discard(matched->comm->engine, matched->unexpected);
    object_release(matched->comm);
}

static MPI_Message take_message(struct unexpected_message *unexpected, struct comm *comm)
{
    if (!unexpected)
        return MPI_MESSAGE_NULL;
    struct matched_message *matched = object_create(sizeof *matched, HANDLE_MESSAGE, destructor);
    unexpected_take(comm->engine, unexpected);
    matched->unexpected = unexpected;
    matched->comm = object_retain(comm);
    return object_publish(matched);
}

static struct unexpected_message *search(const struct comm *comm, const struct envelope *wanted,
                                         bool waits)
{
    struct unexpected_message *unexpected;
    protocol_end_burst(comm->engine);
    for (struct progress_waiter waiter = { .state = { .probed = wanted, .owner = &comm->object } };
         !(unexpected = match_find_unexpected(&comm->engine->matcher, wanted)) && waits;)
        progress_wait(comm->engine, &waiter);
    if (unexpected)
        return unexpected;
    progress_test(comm->engine);
    return match_find_unexpected(&comm->engine->matcher, wanted);
}

int probe_message(int source, int tag, struct comm *comm, int *found, MPI_Message *handle,
                  MPI_Status *status)
{
    struct unexpected_message *unexpected = NULL;
    object_retain(comm);
    if (source == MPI_PROC_NULL)
        status_set(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    else if ((unexpected = search(comm, &(struct envelope){ comm->context, source, tag }, !found)))
        status_set(status, unexpected->envelope.source, unexpected->envelope.tag,
                   unexpected->length);
    if (found)
        *found = unexpected || source == MPI_PROC_NULL;
    if (handle)
        *handle = source == MPI_PROC_NULL ? MPI_MESSAGE_NO_PROC : take_message(unexpected, comm);
    object_release(comm);
    return MPI_SUCCESS;
}

struct comm *probe_comm_of(MPI_Message handle)
{
    const struct matched_message *matched = handle_find(handle, HANDLE_MESSAGE);
    return matched ? matched->comm : NULL;
}

int probe_ireceive(struct data data, MPI_Message *handle, struct request **out)
{
    struct matched_message *matched = handle_find(*handle, HANDLE_MESSAGE);
    if (!matched && *handle != MPI_MESSAGE_NO_PROC)
        return object_invalid_handle(*handle, HANDLE_MESSAGE, "message");
    int rc = data_check(&data, "receive");
    if (rc != MPI_SUCCESS)
        return rc;
    struct p2p_request *req = p2p_request_create(runtime_engine, probe_comm_of(*handle), data.type);
    if (matched) {
        unexpected_receive(runtime_engine, req, data, matched->unexpected);
        matched->unexpected = NULL;
        object_withdraw(matched);
    } else {
        p2p_request_skip(runtime_engine, req, data, true);
    }
    *handle = MPI_MESSAGE_NULL;
    *out = &req->request;
    return MPI_SUCCESS;
}

int probe_receive(struct data data, MPI_Message *handle, MPI_Status *status)
{
    struct request *request = NULL;
    int rc = probe_ireceive(data, handle, &request);
    return request ? p2p_finish(request, status) : rc;
}
