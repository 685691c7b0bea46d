/* ucx.c - frames as active messages, and bulk transfers as tagged ones, over UCX.
 * UCX never refuses a send; it queues it, and sends it only during later progress. So such a frame
 * is "busy" until it has gone, which also bounds the queue. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "transport/fabric/devices.h"
#include "transport/fabric/reorder.h"
#include "transport/gpu/device.h"
#include "transport/ucx/worker.h"

enum { BUSY_MS = 1 }; /* not every transport's descriptor tells of room to send */

struct ucx_link {
    struct reorder_link base; /* paused while the caller has yet to hear that a frame has gone */
    ucp_ep_h ep;              /* NULL until the first send, and once it is closing */
    ucs_status_t failure;     /* UCS_OK until it is lost */
    bool is_sending;
};

/* What UCX has a request for. */
struct operation {
    struct list_node node;
    void *request;
    struct ucx_link *link;
    struct bulk_transfer *transfer; /* NULL for a frame */
    struct reorder_header sequence_header;
    char payload[]; /* the caller's may be gone before the frame is */
};

static struct {
    struct transport transport;
    struct transport_user *user;
    struct worker worker;
    struct list pending, spare_frames;
    bool is_draining;
    int closing;
    int pins;
    struct gpu *gpu; /* while there are any. UCX needs its context current, in whichever thread */
} ucx;

static void fail_link(struct ucx_link *link, ucs_status_t status)
{
    struct cause why;
    cause_set(&why, 0, "%s, over %s", ucp.status_string(status), ucx.worker.description.text);
    link->failure = status;
    if (!ucx.is_draining)
        ucx.user->failed(ucx.user, link->base.peer, why.text);
}

static void on_ep_error(void *link, ucp_ep_h ep, ucs_status_t status)
{
    fail_link(link, status);
}

static ucs_status_t on_frame(void *unused, const void *sequence_header, size_t header_length,
                             void *payload, size_t length, const ucp_am_recv_param_t *how)
{
    if (header_length == sizeof(struct reorder_header) &&
        !(how->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) && !ucx.is_draining)
        reorder_receive(sequence_header, payload, length);
    return UCS_OK;
}

static void finish(struct operation *operation, ucs_status_t status)
{
    struct bulk_transfer *transfer = operation->transfer;
    if (status)
        fail_link(operation->link, status);
    if (!transfer) {
        operation->link->is_sending = false;
        list_append(&ucx.spare_frames, &operation->node);
        return;
    }
    free(operation);
    if (!status && !ucx.is_draining)
        ucx.user->transfer_done(ucx.user, transfer);
}

static void on_sent(void *request, ucs_status_t status, void *operation)
{
    ucp.request_free(request);
    list_remove(&ucx.pending, &((struct operation *)operation)->node);
    finish(operation, status);
}

static void on_received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                        void *operation)
{
    on_sent(request, status, operation);
}

static ucp_request_param_t call_back(struct operation *operation)
{
    bool is_on_gpu = operation->transfer && operation->transfer->gpu;
    return (ucp_request_param_t){ .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                                                  UCP_OP_ATTR_FIELD_USER_DATA |
                                                  UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                                  .cb.send = on_sent,
                                  .user_data = operation,
                                  .memory_type =
                                      is_on_gpu ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST };
}

/* Takes what starting an operation returned: a request, or else how it has ended already. */
static void track(struct operation *operation, ucs_status_ptr_t result)
{
    operation->request = result;
    if (UCS_PTR_IS_PTR(result))
        list_append(&ucx.pending, &operation->node);
    else
        finish(operation, UCS_PTR_STATUS(result));
}

static void ucx_destroy(struct transport *transport)
{
    worker_close(&ucx.worker);
    LIST_EACH (node, &ucx.pending)
        free(node);
    LIST_EACH (node, &ucx.spare_frames)
        free(node);
    reorder_free();
    memset(&ucx, 0, sizeof ucx);
}

static int ucx_create(struct transport_user *user, struct transport **transport,
                      struct transport_address *out, struct cause *cause)
{
    ucx.transport.ops = &ucx_transport;
    *transport = &ucx.transport;
    ucx.user = user;
    int rc;
    if ((rc = reorder_init(user, sizeof(struct ucx_link), out, cause)) < 0 ||
        (rc = worker_open(user, on_frame, &ucx.worker, out, cause)) < 0)
        ucx_destroy(*transport);
    return rc;
}

static bool ucx_agrees(const struct transport *transport, const struct transport_address *peer)
{
    return reorder_fabric_address(peer, 1);
}

static const char *ucx_describe(const struct transport *transport)
{
    return ucx.worker.description.text;
}

static void *ucx_connect(struct transport *transport, int peer)
{
    struct ucx_link *link = reorder_get_link(peer);
    if (link->failure) /* the caller may have let that pass */
        fail_link(link, link->failure);
    return link;
}

/* Not in `connect`, which may run inside one of UCX's callbacks. */
COLD static bool create_ep(struct ucx_link *link)
{
    struct transport_address address = { 0 };
    if (link->base.is_known || !reorder_fetch_address(ucx_transport.name, &link->base, &address))
        return false;
    ucp_ep_params_t wanted = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = (const ucp_address_t *)address.bytes,
        .err_handler = { on_ep_error, link },
    };
    ucs_status_t status = ucp.ep_create(ucx.worker.handle, &wanted, &link->ep);
    if (status) {
        link->ep = NULL;
        fail_link(link, status);
    }
    return link->ep;
}

static bool is_usable(struct ucx_link *link)
{
    return !link->failure && (link->ep || create_ep(link));
}

static void start_frame(struct ucx_link *link, const void *header, const void *payload,
                        size_t length)
{
    struct operation *frame = (struct operation *)ucx.spare_frames.last;
    if (frame)
        list_remove(&ucx.spare_frames, &frame->node);
    else
        frame = alloc_resize(NULL, 1, sizeof *frame + TRANSPORT_MAX_FRAME);
    *frame = (struct operation){ .link = link,
                                 .sequence_header = reorder_make_header(&link->base, header) };
    if (length)
        memcpy(frame->payload, payload, length);
    ucp_request_param_t how = call_back(frame);
    how.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    how.flags = UCP_AM_SEND_FLAG_EAGER;
    link->base.sent++;
    link->base.is_paused = link->is_sending = true;
    track(frame, ucp.am_send_nbx(link->ep, WORKER_FRAME_ID, &frame->sequence_header,
                                 sizeof frame->sequence_header, frame->payload, length, &how));
}

/* The base is paused meanwhile, or the reply to a frame could overtake the news that it went. */
static int ucx_send(void *to, const void *header, const void *payload, size_t length)
{
    struct ucx_link *link = to;
    if (!is_usable(link))
        return -EAGAIN;
    if (!link->base.is_paused)
        start_frame(link, header, payload, length);
    if (link->is_sending || link->failure)
        return -EINPROGRESS;
    reorder_resume(&link->base);
    return 0;
}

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
    struct operation *bulk = new_bulk(link, into);
    ucp_request_param_t how = call_back(bulk);
    how.cb.recv = on_received;
    const struct gpu *gpu = into->gpu;
    gpu_enter(gpu);
    track(bulk, ucp.tag_recv_nbx(ucx.worker.handle, into->data, into->length,
                                 reorder_issue_tag(out), UINT64_MAX, &how));
    gpu_leave(gpu);
    return BULK_POSTED;
}

static int ucx_push(void *to, const struct bulk_descriptor *accepted, struct bulk_transfer *from)
{
    struct ucx_link *link = to;
    if (!is_usable(link))
        return -EAGAIN;
    struct operation *bulk = new_bulk(link, from);
    ucp_request_param_t how = call_back(bulk);
    const struct gpu *gpu = from->gpu;
    gpu_enter(gpu);
    track(bulk,
          ucp.tag_send_nbx(link->ep, from->data, from->length, reorder_tag_of(accepted), &how));
    gpu_leave(gpu);
    return 0;
}

static bool ucx_takes_gpu_memory(const struct transport *transport)
{
    return ucx.worker.takes_gpu_memory;
}

/* UCX keeps its own registrations. */
static bool ucx_pin(struct transport *transport, struct bulk_transfer *transfer)
{
    if (!ucx.worker.takes_gpu_memory)
        return false;
    ucx.pins++;
    ucx.gpu = transfer->gpu;
    return true;
}

static void ucx_unpin(struct transport *transport, struct bulk_transfer *transfer)
{
    if (--ucx.pins == 0)
        ucx.gpu = NULL;
}

static bool ucx_poll(struct transport *transport)
{
    const struct gpu *gpu = ucx.gpu;
    gpu_enter(gpu);
    bool moved = reorder_deliver_backlog() || ucp.worker_progress(ucx.worker.handle);
    gpu_leave(gpu);
    return moved;
}

static int ucx_arm(struct transport *transport, int *milliseconds)
{
    if (reorder_has_backlog())
        return -EAGAIN;
    ucs_status_t status = ucp.worker_arm(ucx.worker.handle);
    if (status == UCS_ERR_BUSY)
        return -EAGAIN;
    if ((status || ucx.pending.first || ucx.closing) && *milliseconds > BUSY_MS)
        *milliseconds = BUSY_MS;
    return ucx.worker.wait_fd;
}

static void on_closed(void *request, ucs_status_t status, void *unused)
{
    ucp.request_free(request);
    ucx.closing--;
}

/* Closing an endpoint flushes it, which takes its peer's help. */
static bool ucx_drain(struct transport *transport)
{
    if (ucx.is_draining)
        return ucx.closing == 0;
    ucx.is_draining = true;
    LIST_EACH (node, &ucx.pending)
        ucp.request_cancel(ucx.worker.handle, ((struct operation *)node)->request);
    ucp_request_param_t how = { .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK, .cb.send = on_closed };
    for (int peer = 0; peer < ucx.user->procs->count; peer++) {
        struct ucx_link *link = reorder_find_link(peer);
        if (!link || !link->ep)
            continue;
        ucs_status_ptr_t result = ucp.ep_close_nbx(link->ep, &how);
        ucx.closing += UCS_PTR_IS_PTR(result);
        link->ep = NULL;
    }
    return ucx.closing == 0;
}

const struct transport_ops ucx_transport = {
    .name = "ucx",
    .pml = "ucx",
    .create = ucx_create,
    .drain = ucx_drain,
    .destroy = ucx_destroy,
    .frames = { .max_payload = TRANSPORT_MAX_FRAME,
                .eager_limit = TRANSPORT_MAX_FRAME,
                .connect = ucx_connect,
                .send = ucx_send },
    .progress = { .poll = ucx_poll, .arm = ucx_arm },
    .bulk = { .pushes_late = true, .offer = ucx_offer, .accept = ucx_accept, .push = ucx_push },
    .gpu = { .takes_memory = ucx_takes_gpu_memory, .pin = ucx_pin, .unpin = ucx_unpin },
    .fabric = { .find_device = devices_find_infiniband,
                .agrees = ucx_agrees,
                .describe = ucx_describe },
};
