#include "mpi/engine/p2p_request.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "mpi/engine/protocol.h"
#include "mpi/engine/status.h"

static struct request *pool; /* linked through `whole` */

int transit_recycle(struct request *request)
{
    object_release(((struct transit *)request)->data.type);
    request->whole = pool;
    pool = request;
    return MPI_SUCCESS;
}

const struct request_kind transit_pooled = { .outcome = transit_outcome,
                                             .cancel = transit_cancel,
                                             .destroy = transit_recycle };

struct transit *transit_create(void *owner, struct datatype *type)
{
    struct transit *transit = (struct transit *)pool;
    if (transit)
        pool = pool->whole;
    else
        transit = request_create(sizeof *transit, &transit_pooled, NULL);
    transit->request.handle = NULL;
    transit->request.owner = object_retain(owner);
    transit->data.type = object_retain(type);
    return transit;
}

void transits_close(void)
{
    while (pool) {
        struct request *next = pool->whole;
        free(pool);
        pool = next;
    }
}

void transit_skip(struct transit *transit, struct data data, bool is_receive)
{
    transit_begin(transit, data, (struct envelope){ .source = MPI_PROC_NULL, .tag = MPI_ANY_TAG },
                  is_receive);
    transit->length = 0;
    transit->request.done = true;
}

int transit_outcome(struct request *request, MPI_Status *status)
{
    const struct transit *transit = (struct transit *)request;
    if (!transit->is_receive || request->cancelled) {
        status_set_empty(status);
        if (request->cancelled && status != MPI_STATUS_IGNORE)
            status_set_cancelled(status, true);
        return MPI_SUCCESS;
    }
    const struct envelope *got = &transit->match.envelope;
    size_t room = data_size(&transit->data);
    status_set(status, got->source, got->tag, min_size(transit->length, room));
    if (transit->length <= room)
        return MPI_SUCCESS;
    return error_set(MPI_ERR_TRUNCATE,
                     "rank %d of the communicator sent %zu bytes, but the receive has room for %zu",
                     got->source, transit->length, room);
}

int transit_cancel(struct request *request)
{
    if (!request->done)
        protocol_cancel((struct transit *)request);
    return MPI_SUCCESS;
}
