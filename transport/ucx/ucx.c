/* ucx.c - the transport over UCX, which is chiefly for InfiniBand and RoCE.
 *
 * A frame is an active message whose header is a sequence header (see fabric/reorder.h). A bulk
 * transfer is a tagged message, which the receiver posts first.
 *
 * UCX never refuses a send. What it cannot send at once it queues, and that moves only while this
 * process polls. The window (fabric/send_window.h) bounds that queue, and so no acks are needed. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "transport/fabric/backoff.h"
#include "transport/fabric/bulk_tag.h"
#include "transport/fabric/devices.h"
#include "transport/fabric/reorder.h"
#include "transport/fabric/send_window.h"
#include "transport/gpu/device.h"
#include "transport/ucx/worker.h"

/* With nothing in flight, this only keeps a fault in UCX's wake-ups from hanging the job. */
enum { IDLE_SLEEP_MS = 1000 };

/* On verbs, arming asks only for an event at the next completion, so one that came just after the
 * last poll raises none. We may therefore sleep only if a poll since the arming found nothing. */
enum wakeup { WAKEUP_UNARMED, WAKEUP_ARMED, WAKEUP_ARMED_AND_IDLE };

struct ucx_link {
    struct reorder_link base;
    ucp_ep_h ep;          /* NULL before the first send, and again once it is being closed */
    ucs_status_t failure; /* UCS_OK unless the link has failed */
    size_t in_flight;     /* its part of the window */
};

/* A frame's send, or either end of a bulk transfer. */
struct operation {
    struct list_node node; /* in `pending` */
    void *request;         /* UCX's, while the operation is pending */
    struct ucx_link *link;
    struct bulk_transfer *transfer; /* NULL for a frame */
    struct reorder_header header;   /* only for a frame */
    size_t length;
    char payload[];
};

struct ucx {
    struct transport transport;
    struct transport_user *user;
    struct reorder reorder;
    struct worker worker;
    uint64_t last_tag;
    struct list pending; /* the operations that UCX has yet to complete */
    struct send_window window;
    enum wakeup wakeup;
    struct backoff backoff;
    bool is_draining;  /* the endpoints are being closed, so no more upcalls are made */
    int closing_count; /* how many endpoints have yet to finish closing */
    int pin_count;
    /* The GPU of the latest pinned transfer, or NULL if none is pinned. UCX needs its context to be
     * current in whichever thread makes progress. */
    struct gpu *gpu;
};

static struct ucx *ucx_of(const struct transport *transport)
{
    return CONTAINER_OF(transport, struct ucx, transport);
}

static struct ucx *ucx_of_link(const struct ucx_link *link)
{
    return CONTAINER_OF(link->base.reorder, struct ucx, reorder);
}

static struct operation *operation_at(struct list_node *node)
{
    return CONTAINER_OF(node, struct operation, node);
}

/* Operations, and UCX's callbacks */

static void fail_link(struct ucx_link *link, ucs_status_t status)
{
    struct ucx *ucx = ucx_of_link(link);
    struct cause why;
    cause_set(&why, 0, "%s, over %s", ucp.status_string(status), ucx->worker.description.text);
    link->failure = status;
    if (!ucx->is_draining)
        ucx->user->failed(ucx->user, link->base.peer, why.text);
}

static void on_ep_error(void *link, ucp_ep_h ep, ucs_status_t status)
{
    fail_link(link, status);
}

/* Frames are always sent eagerly, so a rendezvous message can only be a stranger's. */
static ucs_status_t on_frame(void *context, const void *header, size_t header_length, void *payload,
                             size_t length, const ucp_am_recv_param_t *params)
{
    struct ucx *ucx = context;
    if (header_length == sizeof(struct reorder_header) &&
        !(params->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) && !ucx->is_draining)
        reorder_receive(&ucx->reorder, header, payload, length);
    return UCS_OK;
}

static void finish_operation(struct operation *operation, ucs_status_t status)
{
    struct ucx *ucx = ucx_of_link(operation->link);
    struct bulk_transfer *transfer = operation->transfer;
    if (status)
        fail_link(operation->link, status);
    if (!transfer) {
        send_window_return(&ucx->window, &operation->link->in_flight, operation->length, operation);
        return;
    }
    free(operation);
    if (!status && !ucx->is_draining)
        ucx->user->transfer_done(ucx->user, transfer);
}

static void on_completed(void *request, ucs_status_t status, void *context)
{
    struct operation *operation = context;
    ucp.request_free(request);
    list_remove(&ucx_of_link(operation->link)->pending, &operation->node);
    finish_operation(operation, status);
}

static void on_received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                        void *operation)
{
    on_completed(request, status, operation);
}

/* Stating the type of memory spares UCX from finding it out. */
static ucp_request_param_t request_params(struct operation *operation)
{
    bool is_on_gpu = operation->transfer && operation->transfer->gpu;
    return (ucp_request_param_t){ .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                                                  UCP_OP_ATTR_FIELD_USER_DATA |
                                                  UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                                  .cb.send = on_completed,
                                  .user_data = operation,
                                  .memory_type =
                                      is_on_gpu ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST };
}

/* Deals with what a posting call returned. That is either a request, whose callback comes later, or
 * the status of an operation that has already ended and gets no callback. */
static void check_post(struct operation *operation, ucs_status_ptr_t result)
{
    struct ucx *ucx = ucx_of_link(operation->link);
    ucx->wakeup = WAKEUP_UNARMED; /* the post may have brought another interface into use */
    ucx->backoff.has_moved = true;
    operation->request = result;
    if (UCS_PTR_IS_PTR(result))
        list_append(&ucx->pending, &operation->node);
    else
        finish_operation(operation, UCS_PTR_STATUS(result));
}

/* Starting and ending */

static void ucx_destroy(struct transport *transport)
{
    struct ucx *ucx = ucx_of(transport);
    ucx->is_draining = true;
    worker_close(&ucx->worker); /* until now, UCX may use the operations and the links */
    LIST_EACH (node, &ucx->pending)
        free(operation_at(node));
    send_window_free(&ucx->window);
    reorder_free(&ucx->reorder);
    free(ucx);
}

static int ucx_create(struct transport_user *user, struct transport **out,
                      struct transport_address *address, struct cause *cause)
{
    struct ucx *ucx = alloc_zeroed(1, sizeof *ucx);
    ucx->transport.ops = &ucx_transport;
    ucx->user = user;
    ucx->window.overhead = sizeof(struct operation);
    int rc;
    if ((rc = bulk_tag_init(&ucx->last_tag, cause)) < 0 ||
        (rc = reorder_init(&ucx->reorder, user, sizeof(struct ucx_link), address, cause)) < 0 ||
        (rc = worker_open(&ucx->worker, user, cause)) < 0 ||
        (rc = worker_set_frame_handler(&ucx->worker, on_frame, ucx, cause)) < 0 ||
        (rc = worker_append_address(&ucx->worker, address, cause)) < 0) {
        ucx_destroy(&ucx->transport);
        return rc;
    }
    *out = &ucx->transport;
    return 0;
}

/* UCX settles the rest by itself, so it is enough that the peer has opened it too. */
static bool ucx_agrees(const struct transport *transport, const struct transport_address *peer)
{
    return reorder_fabric_address(peer, 1) != NULL;
}

/* UCX chooses its transports for each endpoint, so one that exists is described. */
static const char *ucx_describe(const struct transport *transport)
{
    struct ucx *ucx = ucx_of(transport);
    for (int peer = 0; peer < ucx->reorder.links.capacity; peer++) {
        const struct ucx_link *link = peer_map_get(&ucx->reorder.links, peer);
        if (link && link->ep && !link->failure) {
            worker_describe_ep(&ucx->worker, link->ep);
            break;
        }
    }
    return ucx->worker.description.text;
}

static void on_closed(void *request, ucs_status_t status, void *context)
{
    struct ucx *ucx = context;
    ucp.request_free(request);
    ASSERT(ucx->closing_count > 0);
    ucx->closing_count--;
}

/* Closing an endpoint flushes it, and that finishes only while its peer makes progress too. */
static bool ucx_drain(struct transport *transport)
{
    struct ucx *ucx = ucx_of(transport);
    if (ucx->is_draining)
        return ucx->closing_count == 0;
    ucx->is_draining = true;
    LIST_EACH (node, &ucx->pending)
        ucp.request_cancel(ucx->worker.handle, operation_at(node)->request);
    ucp_request_param_t params = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
        .cb.send = on_closed,
        .user_data = ucx,
    };
    for (int peer = 0; peer < ucx->reorder.links.capacity; peer++) {
        struct ucx_link *link = peer_map_get(&ucx->reorder.links, peer);
        if (!link || !link->ep)
            continue;
        ucs_status_ptr_t result = ucp.ep_close_nbx(link->ep, &params);
        ucx->closing_count += UCS_PTR_IS_PTR(result);
        link->ep = NULL;
    }
    return ucx->closing_count == 0;
}

/* Sending frames */

/* This may run inside one of UCX's callbacks, so making the endpoint is left to `send`. */
static void *ucx_connect(struct transport *transport, int peer)
{
    struct ucx_link *link = reorder_get_link(&ucx_of(transport)->reorder, peer);
    if (link->failure) /* the user may have ignored the first report, if it did not need the peer */
        fail_link(link, link->failure);
    return link;
}

/* Tries only once for each link. Returns false if there is no endpoint. */
COLD static bool create_ep(struct ucx_link *link)
{
    struct transport_address address = { 0 };
    if (link->base.is_fetched || !reorder_fetch_address(&link->base, ucx_transport.name, &address))
        return false;
    struct ucx *ucx = ucx_of_link(link);
    ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = worker_pick_address(&address, proc_is_local(ucx->user->procs, link->base.peer)),
        .err_handler = { on_ep_error, link },
    };
    ucs_status_t status = params.address ? ucp.ep_create(ucx->worker.handle, &params, &link->ep)
                                         : UCS_ERR_INVALID_ADDR;
    if (status) {
        link->ep = NULL;
        fail_link(link, status);
    }
    return link->ep;
}

static bool ensure_ep(struct ucx_link *link)
{
    return !link->failure && (link->ep || create_ep(link));
}

static int ucx_send(void *to, const void *header, const void *payload, size_t length)
{
    struct ucx_link *link = to;
    struct operation *frame =
        ensure_ep(link) ? send_window_take(&ucx_of_link(link)->window, &link->in_flight, length)
                        : NULL;
    if (!frame)
        return -EAGAIN;
    *frame = (struct operation){ .link = link,
                                 .header = reorder_make_header(&link->base, header),
                                 .length = length };
    if (length)
        memcpy(frame->payload, payload, length);
    ucp_request_param_t params = request_params(frame);
    params.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    params.flags = UCP_AM_SEND_FLAG_EAGER;
    link->base.sent++;
    check_post(frame, ucp.am_send_nbx(link->ep, WORKER_FRAME_ID, &frame->header,
                                      sizeof frame->header, frame->payload, length, &params));
    return link->failure ? -EAGAIN : 0;
}

/* Bulk transfers */

/* The offer carries nothing. It has one byte only because an empty one would decline. */
static void ucx_offer(void *link, const struct bulk_transfer *from, struct bulk_descriptor *out)
{
    out->length = 1;
    out->bytes[0] = 0;
}

static struct operation *new_bulk(struct ucx_link *link, struct bulk_transfer *transfer)
{
    struct operation *bulk = alloc_zeroed(1, sizeof *bulk);
    *bulk = (struct operation){ .link = link, .transfer = transfer };
    return bulk;
}

static enum bulk_result ucx_accept(void *link, const struct bulk_descriptor *offer,
                                   struct bulk_transfer *into, struct bulk_descriptor *out)
{
    struct ucx *ucx = ucx_of_link(link);
    struct operation *bulk = new_bulk(link, into);
    ucp_request_param_t params = request_params(bulk);
    params.cb.recv = on_received;
    uint64_t tag = bulk_tag_issue(&ucx->last_tag, out);
    const struct gpu *gpu = into->gpu; /* the transfer may be over once it has been posted */
    gpu_enter(gpu);
    check_post(bulk, ucp.tag_recv_nbx(ucx->worker.handle, into->data, into->length, tag, UINT64_MAX,
                                      &params));
    gpu_leave(gpu);
    return BULK_POSTED;
}

static int ucx_push(void *to, const struct bulk_descriptor *accepted, struct bulk_transfer *from)
{
    struct ucx_link *link = to;
    if (!ensure_ep(link))
        return -EAGAIN;
    struct operation *bulk = new_bulk(link, from);
    ucp_request_param_t params = request_params(bulk);
    const struct gpu *gpu = from->gpu; /* the transfer may be over once it has been posted */
    gpu_enter(gpu);
    check_post(
        bulk, ucp.tag_send_nbx(link->ep, from->data, from->length, bulk_tag_of(accepted), &params));
    gpu_leave(gpu);
    return 0;
}

static bool ucx_takes_gpu_memory(const struct transport *transport)
{
    return ucx_of(transport)->worker.takes_gpu_memory;
}

/* UCX has its own registration cache, so pinning only notes which context progress will need. */
static bool ucx_pin(struct transport *transport, struct bulk_transfer *transfer)
{
    struct ucx *ucx = ucx_of(transport);
    if (!ucx->worker.takes_gpu_memory)
        return false;
    ucx->pin_count++;
    ucx->gpu = transfer->gpu;
    return true;
}

static void ucx_unpin(struct transport *transport, struct bulk_transfer *transfer)
{
    struct ucx *ucx = ucx_of(transport);
    ASSERT(ucx->pin_count > 0);
    if (--ucx->pin_count == 0)
        ucx->gpu = NULL;
}

/* Receiving, and sleeping */

static bool ucx_poll(struct transport *transport)
{
    struct ucx *ucx = ucx_of(transport);
    const struct gpu *gpu = ucx->gpu;
    gpu_enter(gpu);
    bool moved = ucp.worker_progress(ucx->worker.handle);
    gpu_leave(gpu);
    ucx->backoff.has_moved |= moved;
    if (UNLIKELY(ucx->wakeup != WAKEUP_UNARMED))
        ucx->wakeup = moved ? WAKEUP_UNARMED : WAKEUP_ARMED_AND_IDLE;
    return moved;
}

/* The poll after arming is left to the caller, who expects no upcall from here. */
static int ucx_arm(struct transport *transport, int *milliseconds)
{
    struct ucx *ucx = ucx_of(transport);
    gpu_enter(ucx->gpu);
    ucs_status_t status = ucp.worker_arm(ucx->worker.handle);
    gpu_leave(ucx->gpu);
    if (status == UCS_OK && ucx->wakeup != WAKEUP_ARMED_AND_IDLE) {
        ucx->wakeup = WAKEUP_ARMED;
        return -EAGAIN;
    }
    ucx->wakeup = WAKEUP_UNARMED;
    if (status == UCS_ERR_BUSY)
        return -EAGAIN;
    int64_t quiet = backoff_quiet_ns(&ucx->backoff, now_ns());
    if (status || ucx->pending.first || ucx->closing_count) /* room to send may raise no event */
        backoff_limit(status ? 0 : quiet, true, milliseconds);
    else if (*milliseconds > IDLE_SLEEP_MS)
        *milliseconds = IDLE_SLEEP_MS;
    return ucx->worker.wait_fd;
}

static bool ucx_has_unsent(const struct transport *transport)
{
    return ucx_of(transport)->window.in_flight;
}

const struct transport_ops ucx_transport = {
    .name = "ucx",
    .pml = "ucx",
    .create = ucx_create,
    .drain = ucx_drain,
    .destroy = ucx_destroy,
    .frames = { .max_payload = SEND_WINDOW_MAX_PAYLOAD,
                .eager_limit = TRANSPORT_MAX_FRAME,
                .connect = ucx_connect,
                .send = ucx_send },
    .progress = { .poll = ucx_poll, .arm = ucx_arm, .has_unsent = ucx_has_unsent },
    .bulk = { .completes_late = true, .offer = ucx_offer, .accept = ucx_accept, .push = ucx_push },
    .gpu = { .takes_memory = ucx_takes_gpu_memory, .pin = ucx_pin, .unpin = ucx_unpin },
    .fabric = { .find_device = devices_find_infiniband,
                .agrees = ucx_agrees,
                .describe = ucx_describe },
};
