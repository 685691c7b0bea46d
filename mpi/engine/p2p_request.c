#include "mpi/engine/p2p_request.h"

#include <sys/mman.h>

#include "mpi/engine/gpu_transfer.h"
#include "mpi/engine/protocol.h"
#include "mpi/engine/status.h"

const struct request_kind p2p_request_pooled = { .outcome = p2p_request_outcome,
                                                 .cancel = p2p_request_cancel,
                                                 .destroy = p2p_request_recycle };

/* Touching fresh memory is most of what a long queue of requests costs. So the pool grows by slabs,
 * each twice the last up to a limit, whose pages the kernel provides in one call. Huge pages would
 * be faster on average, but finding one can take tens of milliseconds. */
struct request_slab {
    struct request_slab *next;
    size_t size;
    struct p2p_request requests[];
};

enum { FIRST_SLAB_SIZE = 4 << 10, LARGEST_SLAB_SIZE = 64 << 10 };

COLD static void grow_pool(struct engine *engine)
{
    struct request_slab *last = engine->request_slabs;
    size_t size = last ? min_size(2 * last->size, LARGEST_SLAB_SIZE) : FIRST_SLAB_SIZE;
    struct request_slab *slab =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (slab == MAP_FAILED)
        message_fatal("out of memory");
    *slab = (struct request_slab){ last, size };
    engine->request_slabs = slab;
    for (size_t i = (size - sizeof *slab) / sizeof *slab->requests; i-- > 0;) {
        slab->requests[i].request = (struct request){ .parent = engine->free_requests,
                                                      .engine = engine,
                                                      .kind = &p2p_request_pooled };
        engine->free_requests = &slab->requests[i].request;
    }
}

struct p2p_request *p2p_request_create(struct engine *engine, void *owner, struct datatype *type)
{
    while (UNLIKELY(!engine->free_requests))
        grow_pool(engine);
    struct p2p_request *req = (struct p2p_request *)engine->free_requests;
    engine->free_requests = req->request.parent;
    req->request.handle = NULL;
    req->request.owner = object_retain(owner);
    req->data.type = object_retain(type);
    return req;
}

int p2p_request_recycle(struct request *request)
{
    object_release(((struct p2p_request *)request)->data.type);
    request->parent = request->engine->free_requests;
    request->engine->free_requests = request;
    return MPI_SUCCESS;
}

void p2p_request_free_pool(struct engine *engine)
{
    for (struct request_slab *slab; (slab = engine->request_slabs);) {
        engine->request_slabs = slab->next;
        (void)munmap(slab, slab->size); /* it fails only for a range that was never mapped */
    }
    engine->free_requests = NULL;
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

void p2p_request_skip(struct engine *engine, struct p2p_request *req, struct data data,
                      bool is_receive)
{
    struct envelope envelope = { .source = MPI_PROC_NULL, .tag = MPI_ANY_TAG };
    p2p_request_begin(engine, req, data, envelope, is_receive);
    req->length = 0;
    req->state = P2P_COMPLETE;
    req->request.done = true;
}

bool p2p_request_send_range(struct p2p_request *req, const struct frame_header *header,
                            size_t offset, size_t *length)
{
    if (!req->gpu_transfer)
        return peer_send_data(req->peer, header, &req->data, offset, *length);
    const char *staged = gpu_transfer_read(req, offset, length);
    return staged && peer_send(req->peer, header, staged, *length);
}

void p2p_request_store(struct p2p_request *req, size_t offset, const void *payload, size_t length)
{
    ASSERT(offset + length <= data_size(&req->data));
    if (UNLIKELY(req->gpu_transfer))
        gpu_transfer_write(req, payload, length);
    else
        data_unpack_on_host(&req->data, offset, payload, length);
}

void p2p_request_receive_whole(struct p2p_request *req, const void *message, size_t length)
{
    size_t kept = min_size(length, data_size(&req->data));
    req->length = length;
    if (UNLIKELY(req->gpu_transfer))
        gpu_transfer_stage(req, kept);
    p2p_request_store(req, 0, message, kept);
    p2p_request_complete(req);
}

void p2p_request_complete(struct p2p_request *req)
{
    req->state = P2P_COMPLETE;
    if (UNLIKELY(req->gpu_transfer))
        gpu_transfer_finish(req);
    else
        request_complete(&req->request);
}
