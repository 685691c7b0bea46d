#include "mpi/engine/gpu_transfer.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "mpi/datatype/gpu_pipeline.h"
#include "mpi/engine/gpu_stats.h"
#include "transport/gpu/ipc.h"

struct gpu_transfer {
    struct list_node node; /* in the engine's list, while it is busy */
    bool is_busy;
    struct p2p_request *req;
    enum memory_kind kind;
    struct gpu_pipeline pipeline;
    p2p_request_step *step; /* NULL while a sender is staging its data */
    enum gpu_path path;
    struct reg_cache_entry *mapping; /* of the receiver's buffer, on the IPC path */
    struct transport *pinned_by;     /* on the fabric path */
};

void gpu_transfer_create(struct p2p_request *req, struct gpu_place place)
{
    struct gpu_transfer *gpu_transfer = req->gpu_transfer = alloc_zeroed(1, sizeof *gpu_transfer);
    gpu_transfer->req = req;
    gpu_transfer->kind = place.kind;
    gpu_pipeline_open(&gpu_transfer->pipeline, req->data, place.gpu);
}

static void set_busy(struct gpu_transfer *gpu_transfer, bool is_busy)
{
    struct list *busy = &gpu_transfer->req->request.engine->gpu_transfers;
    if (is_busy != gpu_transfer->is_busy)
        (is_busy ? list_append : list_remove)(busy, &gpu_transfer->node);
    gpu_transfer->is_busy = is_busy;
}

void gpu_transfer_then(struct p2p_request *req, p2p_request_step *step)
{
    req->gpu_transfer->step = step;
    set_busy(req->gpu_transfer, true);
}

static void end(struct p2p_request *req)
{
    struct gpu_transfer *gpu_transfer = req->gpu_transfer;
    gpu_stats_counts[req->request.cancelled ? GPU_PATH_NONE : gpu_transfer->path]++;
    set_busy(gpu_transfer, false);
    gpu_pipeline_close(&gpu_transfer->pipeline);
    ipc_release(gpu_transfer->mapping);
    if (gpu_transfer->pinned_by)
        gpu_transfer->pinned_by->ops->gpu.unpin(gpu_transfer->pinned_by, &req->transfer);
    free(gpu_transfer);
    req->gpu_transfer = NULL;
    request_complete(&req->request);
}

void gpu_transfer_finish(struct p2p_request *req)
{
    struct gpu_transfer *gpu_transfer = req->gpu_transfer;
    /* We may be inside the transport's upcall, where it must not be asked to unpin. So that waits
     * for the next poll, as does a receive whose last copy to the GPU is still running. */
    if (gpu_transfer->pinned_by || (req->is_receive && gpu_transfer->pipeline.count)) {
        if (!req->is_receive)
            gpu_pipeline_close(&gpu_transfer->pipeline);
        gpu_transfer_then(req, end);
    } else {
        end(req);
    }
}

void gpu_transfer_await_default_stream(struct engine *engine, struct p2p_request *req,
                                       struct gpu *gpu)
{
    p2p_request_begin(engine, req, data_none(), (struct envelope){ 0 }, false);
    req->state = P2P_COMPLETE;
    gpu_transfer_create(req, (struct gpu_place){ MEMORY_DEVICE, gpu });
    if (req->gpu_transfer->pipeline.ready_event)
        gpu_transfer_then(req, end);
    else
        end(req);
}

bool gpu_transfer_poll_all(struct engine *engine)
{
    bool moved = false;
    LIST_EACH (node, &engine->gpu_transfers) {
        struct gpu_transfer *gpu_transfer = CONTAINER_OF(node, struct gpu_transfer, node);
        if (!gpu_transfer->step) {
            gpu_pipeline_fetch(&gpu_transfer->pipeline);
        } else if (gpu_pipeline_flush(&gpu_transfer->pipeline)) {
            set_busy(gpu_transfer, false);
            gpu_transfer->step(gpu_transfer->req); /* which leaves the rest of the list alone */
            moved = true;
        }
    }
    return moved;
}

void gpu_transfer_close_all(struct engine *engine)
{
    engine->gpu_transfers = (struct list){ 0 };
    ipc_close();
}

void gpu_transfer_stage(struct p2p_request *req, size_t length)
{
    struct gpu_transfer *gpu_transfer = req->gpu_transfer;
    gpu_transfer->pipeline.length = length;
    if (req->is_receive)
        return;
    gpu_transfer->path = GPU_PATH_STAGED;
    gpu_transfer_then(req, NULL);
    gpu_pipeline_fetch(&gpu_transfer->pipeline);
}

const char *gpu_transfer_read(struct p2p_request *req, size_t offset, size_t *length)
{
    return gpu_pipeline_peek(&req->gpu_transfer->pipeline, offset, length);
}

void gpu_transfer_write(struct p2p_request *req, const char *bytes, size_t length)
{
    struct gpu_transfer *gpu_transfer = req->gpu_transfer;
    gpu_transfer->path = GPU_PATH_STAGED;
    for (size_t offset = 0, part; offset < length; offset += part) {
        part = length - offset;
        char *room = gpu_pipeline_room(&gpu_transfer->pipeline, &part);
        memcpy(room, bytes + offset, part);
        gpu_pipeline_fill(&gpu_transfer->pipeline, part);
    }
}

bool gpu_transfer_pin(struct p2p_request *req)
{
    struct transport *transport = req->peer->transport;
    struct gpu_transfer *gpu_transfer = req->gpu_transfer;
    req->transfer.gpu = gpu_transfer->pipeline.gpu;
    if (gpu_transfer->kind != MEMORY_DEVICE || !transport->ops->gpu.pin ||
        !transport->ops->gpu.pin(transport, &req->transfer))
        return false;
    gpu_transfer->pinned_by = transport;
    gpu_transfer->path = GPU_PATH_FABRIC;
    return true;
}

static bool is_to_self(const struct p2p_request *req)
{
    return req->peer->index == engine_self(req->request.engine);
}

/* Managed memory cannot be exported, but a process needs no handle for its own. */
static bool may_use_ipc(const struct p2p_request *req)
{
    return req->request.engine->uses_gpu_ipc &&
           (req->gpu_transfer->kind == MEMORY_DEVICE || is_to_self(req));
}

void gpu_transfer_export(struct p2p_request *req)
{
    if (!may_use_ipc(req) || !data_is_contiguous(&req->data))
        return;
    ipc_export(req->gpu_transfer->pipeline.gpu, data_bytes(&req->data), req->accepted,
               is_to_self(req), &req->descriptor);
    req->gpu_transfer->path = GPU_PATH_IPC; /* gpu_transfer_write corrects it if frames come */
}

bool gpu_transfer_copy_to_peer(struct p2p_request *req)
{
    struct gpu_transfer *gpu_transfer = req->gpu_transfer;
    struct gpu *gpu = gpu_transfer->pipeline.gpu;
    char *target = may_use_ipc(req)
                       ? ipc_import(gpu, req->peer->index, is_to_self(req), &req->descriptor,
                                    req->accepted, &gpu_transfer->mapping)
                       : NULL;
    if (!target)
        return false;
    data_gpu_start_copy((struct data_gpu_segment){ &req->data, 0, req->accepted, target }, true,
                        gpu, STREAM_TO_PEER);
    gpu_transfer->pipeline.ready_event = gpu_event_record(gpu, STREAM_TO_PEER);
    gpu_transfer->path = GPU_PATH_IPC;
    return true;
}
