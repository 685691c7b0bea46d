#include "mpi/p2p/probe.h"

#include <stdlib.h>

#include "mpi/core/errhandler.h"
#include "mpi/engine/progress.h"
#include "mpi/engine/status.h"

struct claim {
    struct object object;
    struct comm *comm;
    struct arrival *arrival;
};

static void destructor(void *object)
{
    struct claim *claim = object;
    object_release(claim->comm);
    free(claim->arrival);
}

static MPI_Message claim_arrival(struct arrival *arrival, struct comm *comm)
{
    if (!arrival)
        return MPI_MESSAGE_NULL;
    struct claim *claim = object_create(sizeof *claim, HANDLE_MESSAGE, destructor);
    match_remove_arrival(arrival);
    claim->arrival = arrival;
    claim->comm = object_retain(comm);
    return object_publish(claim);
}

static struct arrival *search(const struct comm *comm, const struct envelope *wanted, bool waits)
{
    struct arrival *arrival;
    protocol_end_burst();
    for (struct idling idling = { .awaited = { .probed = wanted, .owner = &comm->object } };
         !(arrival = match_find_arrival(wanted)) && waits;)
        progress_wait(&idling);
    if (arrival)
        return arrival;
    progress_test();
    return match_find_arrival(wanted);
}

int probe(int source, int tag, struct comm *comm, int *found, MPI_Message *claim,
          MPI_Status *status)
{
    struct arrival *arrival = NULL;
    object_retain(comm);
    if (source == MPI_PROC_NULL)
        status_set(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    else if ((arrival = search(comm, &(struct envelope){ comm->context, source, tag }, !found)))
        status_set(status, arrival->envelope.source, arrival->envelope.tag, arrival->length);
    if (found)
        *found = arrival || source == MPI_PROC_NULL;
    if (claim)
        *claim = source == MPI_PROC_NULL ? MPI_MESSAGE_NO_PROC : claim_arrival(arrival, comm);
    object_release(comm);
    return MPI_SUCCESS;
}

int probe_ireceive(struct data data, MPI_Message *handle, struct request **out)
{
    struct claim *claim = handle_find(*handle, HANDLE_MESSAGE);
    if (!claim && *handle != MPI_MESSAGE_NO_PROC)
        return object_refuse(*handle, HANDLE_MESSAGE, "message");
    struct comm *comm = claim ? claim->comm : NULL;
    int rc = data_check(&data, "receive");
    if (rc != MPI_SUCCESS) {
        errhandler_blame(comm);
        return rc;
    }
    struct transit *transit = transit_create(comm, data.type);
    if (claim) {
        protocol_receive_arrival(transit, data, claim->arrival);
        claim->arrival = NULL;
        object_withdraw(claim);
    } else {
        transit_skip(transit, data, true);
    }
    *handle = MPI_MESSAGE_NULL;
    *out = &transit->request;
    return MPI_SUCCESS;
}

int probe_receive(struct data data, MPI_Message *claim, MPI_Status *status)
{
    struct request *request = NULL;
    int rc = probe_ireceive(data, claim, &request);
    return request ? p2p_finish(request, status) : rc;
}
