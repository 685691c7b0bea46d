#include "mpi/engine/p2p_request.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "mpi/engine/protocol.h"
#include "mpi/engine/status.h"

static struct request *pool; /* linked through `whole` */

int p2p_request_recycle(struct request *request)
{
    object_release(((struct p2p_request *)request)->data.type);
    request->parent = pool;
    pool = request;
    return MPI_SUCCESS;
}

const struct request_kind p2p_request_pooled = { .outcome = p2p_request_outcome,
                                                 .cancel = p2p_request_cancel,
                                                 .destroy = p2p_request_recycle };

struct p2p_request *p2p_request_create(void *owner, struct datatype *type)
{
    struct p2p_request *req = (struct p2p_request *)pool;
    if (req)
        pool = pool->parent;
    else
        req = request_create(sizeof *req, &p2p_request_pooled, NULL);
    req->request.handle = NULL;
    req->request.owner = object_retain(owner);
    req->data.type = object_retain(type);
    return req;
}

void p2p_requests_close(void)
{
    while (pool) {
        struct request *next = pool->parent;
        free(pool);
        pool = next;
    }
}

void p2p_request_skip(struct p2p_request *req, struct data data, bool is_receive)
{
    p2p_request_begin(req, data, (struct envelope){ .source = MPI_PROC_NULL, .tag = MPI_ANY_TAG },
                      is_receive);
    req->length = 0;
    req->request.done = true;
}

int p2p_request_outcome(struct request *request, MPI_Status *status)
{
    const struct p2p_request *req = (struct p2p_request *)request;
    if (!req->is_receive || request->cancelled) {
        status_set_empty(status);
        if (request->cancelled && status != MPI_STATUS_IGNORE)
            status_set_cancelled(status, true);
        return MPI_SUCCESS;
    }
    const struct envelope *got = &req->match.envelope;
    size_t room = data_size(&req->data);
    status_set(status, got->source, got->tag, min_size(req->length, room));
    if (req->length <= room)
        return MPI_SUCCESS;
    return error_set(MPI_ERR_TRUNCATE,
                     "rank %d of the communicator sent %zu bytes, but the receive has room for %zu",
                     got->source, req->length, room);
}

int p2p_request_cancel(struct request *request)
{
    if (!request->done)
        protocol_cancel((struct p2p_request *)request);
    return MPI_SUCCESS;
}
