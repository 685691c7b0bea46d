#include "mpi/engine/gpu_transfer.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "mpi/core/runtime.h"
#include "mpi/datatype/gpu_pipeline.h"
#include "mpi/engine/gpu_stats.h"
#include "transport/gpu/ipc.h"

struct ferry {
    struct list_node node;
    bool is_busy;
    struct transit *transit;
    enum memory_kind kind;
    struct pipeline pipeline;
    transit_step *step; /* NULL while a sender is staging */
    enum gpu_path path;
    struct cached *mapping;
    const struct transport *pinned_by;
};

struct list ferries_busy;

static bool uses_ipc;

void ferries_configure(void)
{
    uses_ipc = setting_is_on(SETTING_GPU_IPC);
}

void ferry_create(struct transit *transit, struct gpu_place place)
{
    struct ferry *ferry = transit->ferry = alloc_zeroed(1, sizeof *ferry);
    ferry->transit = transit;
    ferry->kind = place.kind;
    pipeline_open(&ferry->pipeline, transit->data, place.gpu);
}

static void set_busy(struct ferry *ferry, bool is_busy)
{
    if (is_busy != ferry->is_busy)
        (is_busy ? list_append : list_remove)(&ferries_busy, &ferry->node);
    ferry->is_busy = is_busy;
}

void ferry_then(struct transit *transit, transit_step *step)
{
    transit->ferry->step = step;
    set_busy(transit->ferry, true);
}

static void end(struct transit *transit)
{
    struct ferry *ferry = transit->ferry;
    support_counts[transit->request.cancelled ? PATH_NONE : ferry->path]++;
    set_busy(ferry, false);
    pipeline_close(&ferry->pipeline);
    ipc_release(ferry->mapping);
    if (ferry->pinned_by)
        ferry->pinned_by->unpin(&transit->transfer);
    free(ferry);
    transit->ferry = NULL;
    request_complete(&transit->request);
}

void ferry_finish(struct transit *transit)
{
    struct ferry *ferry = transit->ferry;
    /* A transport that is reporting the end of a transfer must not be asked to unpin it. */
    if (ferry->pinned_by || (transit->is_receive && ferry->pipeline.count)) {
        if (!transit->is_receive)
            pipeline_close(&ferry->pipeline);
        ferry_then(transit, end);
    } else {
        end(transit);
    }
}

void ferry_await_default_stream(struct transit *transit, struct gpu *gpu)
{
    transit_begin(transit, data_none(), (struct envelope){ 0 }, false);
    ferry_create(transit, (struct gpu_place){ MEMORY_DEVICE, gpu });
    if (transit->ferry->pipeline.gate)
        ferry_then(transit, end);
    else
        end(transit);
}

bool ferries_poll(void)
{
    bool moved = false;
    LIST_EACH (node, &ferries_busy) {
        struct ferry *ferry = CONTAINER_OF(node, struct ferry, node);
        if (!ferry->step) {
            pipeline_fetch(&ferry->pipeline);
        } else if (pipeline_flush(&ferry->pipeline)) {
            set_busy(ferry, false);
            ferry->step(ferry->transit); /* which changes no other ferry */
            moved = true;
        }
    }
    return moved;
}

void ferries_close(void)
{
    ferries_busy = (struct list){ 0 };
    ipc_close();
}

void ferry_stage(struct transit *transit, size_t length)
{
    struct ferry *ferry = transit->ferry;
    ferry->pipeline.length = length;
    if (transit->is_receive)
        return;
    ferry->path = PATH_STAGED;
    ferry_then(transit, NULL);
    pipeline_fetch(&ferry->pipeline);
}

const char *ferry_read(struct transit *transit, size_t offset, size_t *length)
{
    return pipeline_peek(&transit->ferry->pipeline, offset, length);
}

void ferry_write(struct transit *transit, const char *bytes, size_t length)
{
    struct ferry *ferry = transit->ferry;
    ferry->path = PATH_STAGED;
    for (size_t offset = 0, part; offset < length; offset += part) {
        part = length - offset;
        char *room = pipeline_room(&ferry->pipeline, &part);
        memcpy(room, bytes + offset, part);
        pipeline_fill(&ferry->pipeline, part);
    }
}

bool ferry_pin(struct transit *transit, const struct transport *transport)
{
    struct ferry *ferry = transit->ferry;
    transit->transfer.gpu = ferry->pipeline.gpu;
    if (ferry->kind != MEMORY_DEVICE || !transport->pin || !transport->pin(&transit->transfer))
        return false;
    ferry->pinned_by = transport;
    ferry->path = PATH_FABRIC;
    return true;
}

static bool may_use_ipc(const struct transit *transit)
{
    return uses_ipc && (transit->ferry->kind == MEMORY_DEVICE || transit->peer == runtime_job.rank);
}

void ferry_export(struct transit *transit)
{
    if (!may_use_ipc(transit) || !data_is_contiguous(&transit->data))
        return;
    ipc_export(transit->ferry->pipeline.gpu, data_bytes(&transit->data), transit->agreed,
               transit->peer == runtime_job.rank, &transit->ticket);
    transit->ferry->path = PATH_IPC; /* unless frames come after all */
}

bool ferry_copy_to_peer(struct transit *transit)
{
    struct ferry *ferry = transit->ferry;
    struct gpu *gpu = ferry->pipeline.gpu;
    char *target = may_use_ipc(transit)
                       ? ipc_import(gpu, transit->peer, transit->peer == runtime_job.rank,
                                    &transit->ticket, transit->agreed, &ferry->mapping)
                       : NULL;
    if (!target)
        return false;
    slice_start_copy((struct slice){ &transit->data, 0, transit->agreed, target }, true, gpu,
                     STREAM_TO_PEER);
    ferry->pipeline.gate = gpu_mark(gpu, STREAM_TO_PEER);
    ferry->path = PATH_IPC;
    return true;
}
