/* ofi.c - the transport over libfabric (OFI), which is chiefly for Amazon's EFA.
 *
 * A frame is an untagged message that starts with a sequence header (see fabric/reorder.h), and is
 * sent from a copy (see fabric/send_window.h). It is never injected, since only a completion tells
 * that the provider needs no more polling to send it. A bulk transfer is a tagged message that the
 * receiver posts first, so the provider is free to use RDMA and to cache registrations.
 *
 * Providers take in unexpected messages without limit, and keep a whole buffer for each. So a
 * sender stops at MAX_UNACKED unacknowledged frames, and the receiver acks every ACK_EVERY frames.
 */
#include <errno.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "transport/fabric/backoff.h"
#include "transport/fabric/bulk_tag.h"
#include "transport/fabric/devices.h"
#include "transport/fabric/reorder.h"
#include "transport/fabric/send_window.h"
#include "transport/gpu/device.h"
#include "transport/ofi/mr_cache.h"

enum {
    FRAME_BUFFER_SIZE = sizeof(struct reorder_header) + TRANSPORT_MAX_FRAME,
    MAX_UNACKED = 256,
    ACK_EVERY = MAX_UNACKED / 4,
    BATCH = 16, /* the most completions that one poll reads */
    POLLS_PER_EVENT_CHECK = 1024,
};

/* With no descriptor to sleep on, we keep polling for this long after the last completion. A bulk
 * transfer gets longer, because it needs polling throughout and has no completion until its end. */
#define SPIN_NS (10 * NS_PER_MS)
#define BULK_SPIN_NS (2 * NS_PER_SECOND)

enum operation_kind { RECEIVING_FRAME, SENDING_FRAME, RECEIVING_BULK, SENDING_BULK, KIND_COUNT };

/* Each kind of operation has its own limit, so that none can starve another. Together the limits
 * keep the completion queue from overflowing, which EFA requires. */
enum { POSTED_RECEIVES = 32, MAX_POSTED_BULK = 128 };
static const int max_posted[KIND_COUNT] = {
    [RECEIVING_FRAME] = POSTED_RECEIVES,
    [SENDING_FRAME] = ENDPOINT_CQ_SIZE - POSTED_RECEIVES - 2 * MAX_POSTED_BULK,
    [RECEIVING_BULK] = MAX_POSTED_BULK,
    [SENDING_BULK] = MAX_POSTED_BULK,
};
_Static_assert(TRANSPORT_MAX_FRAME - SEND_WINDOW_MAX_PAYLOAD <= REORDER_MAX_TAIL,
               "the longest frame can be split");
_Static_assert(sizeof(struct reorder_ack) < sizeof(struct reorder_header),
               "an ack can be told from a frame by its length");

struct ofi_link {
    struct reorder_link base;
    fi_addr_t address;
    bool is_usable; /* the address is in the address vector, and the link has not failed */
    int error;      /* libfabric's number for the failure, or 0 */

    uint32_t last_ack; /* the count of delivered frames in our last ack */
    bool is_ack_due;   /* the link is in the transport's `acks_due` */
    struct list_node in_acks_due;

    size_t in_flight;   /* its part of the window */
    bool has_sent_tail; /* the end of the frame that is being repeated has gone already */
};

/* A send or a receive that awaits its completion. */
struct operation {
    struct fi_context2 context; /* the provider's scratch space; completions give its address */
    struct list_node node;      /* in `posted` or in `spare` */
    enum operation_kind kind;
    struct ofi_link *link;          /* NULL for a frame's receive, which any peer may fill */
    struct bulk_transfer *transfer; /* NULL for a frame */
    size_t length;                  /* of a sent frame's payload */
    char buffer[];                  /* only for a frame */
};

/* A published address is the key, this, and the endpoint's name. Two processes can talk only if
 * this part is equal. */
struct provider_id {
    char name[32];
    uint32_t address_format;
};

struct ofi {
    struct transport transport;
    struct transport_user *user;
    struct reorder reorder;
    struct endpoint endpoint;
    struct mr_cache mr_cache;
    struct provider_id provider;
    uint64_t last_tag;

    struct list posted;            /* the operations that the provider has */
    int posted_count[KIND_COUNT];  /* how many of those are of each kind */
    struct list spare[KIND_COUNT]; /* finished operations, except frames' sends */
    struct send_window window;
    struct list acks_due; /* the links whose peers we owe an ack */
    int last_acked_peer;  /* who is blamed if an ack fails */
    unsigned polls;

    bool was_refused; /* the provider has had no room for something since the last poll */
    struct backoff backoff;
    int64_t sleep_ends_at; /* unless something ends the latest sleep early */
};

static struct ofi *ofi_of(const struct transport *transport)
{
    return CONTAINER_OF(transport, struct ofi, transport);
}

static struct ofi *ofi_of_link(const struct ofi_link *link)
{
    return CONTAINER_OF(link->base.reorder, struct ofi, reorder);
}

/* Posting operations */

/* Fills in an operation, which counts as posted until put_operation. */
static struct operation *add_operation(struct ofi *ofi, struct operation *operation,
                                       enum operation_kind kind, struct ofi_link *link,
                                       struct bulk_transfer *transfer)
{
    ASSERT(ofi->posted_count[kind] < max_posted[kind]);
    ASSERT((transfer != NULL) == (kind == RECEIVING_BULK || kind == SENDING_BULK));
    operation->kind = kind;
    operation->link = link;
    operation->transfer = transfer;
    list_append(&ofi->posted, &operation->node);
    ofi->posted_count[kind]++;
    return operation;
}

/* Returns a new operation of any kind but a frame's send, which comes from the window. */
static struct operation *get_operation(struct ofi *ofi, enum operation_kind kind,
                                       struct ofi_link *link, struct bulk_transfer *transfer)
{
    struct operation *operation;
    if (ofi->spare[kind].last) {
        operation = CONTAINER_OF(ofi->spare[kind].last, struct operation, node);
        list_remove(&ofi->spare[kind], &operation->node);
    } else {
        operation = alloc_resize(NULL, 1, sizeof *operation + (transfer ? 0 : FRAME_BUFFER_SIZE));
    }
    return add_operation(ofi, operation, kind, link, transfer);
}

static void put_operation(struct ofi *ofi, struct operation *operation)
{
    ASSERT(ofi->posted_count[operation->kind] > 0);
    list_remove(&ofi->posted, &operation->node);
    ofi->posted_count[operation->kind]--;
    if (operation->kind == SENDING_FRAME)
        send_window_return(&ofi->window, &operation->link->in_flight, operation->length, operation);
    else
        list_append(&ofi->spare[operation->kind], &operation->node);
}

/* Reports a failure of the link, or of the transport if `link` is NULL. `detail` may be NULL. */
COLD static void fail(struct ofi *ofi, struct ofi_link *link, int error, const char *detail)
{
    struct cause why;
    cause_set(&why, 0, "%s, over %s%s%s", endpoint_error_text(error),
              ofi->endpoint.description.text, detail ? ": " : "", detail ? detail : "");
    if (link) {
        link->is_usable = false;
        link->error = error;
    }
    ofi->user->failed(ofi->user, link ? link->base.peer : ofi->user->procs->self, why.text);
}

/* Lets the provider make progress, without taking any completion from it. */
static void drive_provider(struct ofi *ofi)
{
    (void)fi_cq_read(ofi->endpoint.cq, NULL, 0); /* the next poll will meet any error again */
}

/* Deals with what a posting call returned. Returns 0 if it succeeded. Otherwise it takes back the
 * operation, if there is one, reports any real error, and returns -EAGAIN. */
static int check_post(struct ofi *ofi, ssize_t rc, struct ofi_link *link,
                      struct operation *operation)
{
    if (rc == 0) {
        ofi->backoff.has_moved = true;
        return 0;
    }
    if (operation)
        put_operation(ofi, operation);
    if (rc == -FI_EAGAIN) {
        ofi->was_refused = true;
        drive_provider(ofi); /* so that it has room for the next try */
    } else {
        fail(ofi, link, (int)rc, NULL);
    }
    return -EAGAIN;
}

static bool may_post(const struct ofi_link *link, enum operation_kind kind)
{
    return link->is_usable && ofi_of_link(link)->posted_count[kind] < max_posted[kind];
}

static void post_receives(struct ofi *ofi)
{
    while (ofi->posted_count[RECEIVING_FRAME] < POSTED_RECEIVES) {
        struct operation *operation = get_operation(ofi, RECEIVING_FRAME, NULL, NULL);
        ssize_t rc = fi_recv(ofi->endpoint.ep, operation->buffer, FRAME_BUFFER_SIZE, NULL,
                             FI_ADDR_UNSPEC, &operation->context);
        if (check_post(ofi, rc, NULL, operation) < 0)
            return;
    }
}

/* Starting and ending */

static void free_operations(const struct list *list)
{
    LIST_EACH (node, list)
        free(CONTAINER_OF(node, struct operation, node));
}

static void ofi_destroy(struct transport *transport)
{
    struct ofi *ofi = ofi_of(transport);
    mr_cache_clear(&ofi->mr_cache);
    endpoint_close(&ofi->endpoint); /* until now, the provider may use the operations' buffers */
    free_operations(&ofi->posted);
    for (int kind = 0; kind < KIND_COUNT; kind++)
        free_operations(&ofi->spare[kind]);
    send_window_free(&ofi->window);
    reorder_free(&ofi->reorder);
    free(ofi);
}

static int append_address(struct ofi *ofi, struct transport_address *out, struct cause *cause)
{
    const struct fi_info *info = ofi->endpoint.info;
    snprintf(ofi->provider.name, sizeof ofi->provider.name, "%s", info->fabric_attr->prov_name);
    ofi->provider.address_format = info->addr_format;
    memcpy(out->bytes + out->length, &ofi->provider, sizeof ofi->provider);
    out->length += sizeof ofi->provider;
    size_t length = sizeof out->bytes - out->length;
    int rc = fi_getname(&ofi->endpoint.ep->fid, out->bytes + out->length, &length);
    out->length += length;
    return rc < 0 ? cause_set(cause, rc, "fi_getname: %s", endpoint_error_text(rc)) : 0;
}

static int ofi_create(struct transport_user *user, struct transport **out,
                      struct transport_address *address, struct cause *cause)
{
    struct ofi *ofi = alloc_zeroed(1, sizeof *ofi);
    ofi->transport.ops = &ofi_transport;
    ofi->user = user;
    ofi->window.overhead = sizeof(struct operation) + sizeof(struct reorder_header);
    mr_cache_init(&ofi->mr_cache);
    int rc;
    if ((rc = endpoint_open(&ofi->endpoint, user, cause)) < 0 ||
        (rc = bulk_tag_init(&ofi->last_tag, cause)) < 0 ||
        (rc = reorder_init(&ofi->reorder, user, sizeof(struct ofi_link), address, cause)) < 0 ||
        (rc = append_address(ofi, address, cause)) < 0) {
        ofi_destroy(&ofi->transport);
        return rc;
    }
    drive_provider(ofi); /* EFA gives its NIC no buffers until the queue is first read */
    *out = &ofi->transport;
    return 0;
}

static bool ofi_agrees(const struct transport *transport, const struct transport_address *peer)
{
    const void *theirs = reorder_fabric_address(peer, sizeof(struct provider_id));
    return theirs && memcmp(theirs, &ofi_of(transport)->provider, sizeof(struct provider_id)) == 0;
}

static const char *ofi_describe(const struct transport *transport)
{
    return ofi_of(transport)->endpoint.description.text;
}

/* Sending frames */

static void *ofi_connect(struct transport *transport, int peer)
{
    struct ofi *ofi = ofi_of(transport);
    struct ofi_link *link = reorder_get_link(&ofi->reorder, peer);
    struct transport_address address = { 0 };
    if (link->error) /* the user may have ignored the first report, if it did not need the peer */
        fail(ofi, link, link->error, NULL);
    if (link->base.is_fetched || !reorder_fetch_address(&link->base, ofi_transport.name, &address))
        return link;
    int inserted = fi_av_insert(ofi->endpoint.av, address.bytes + sizeof(struct provider_id), 1,
                                &link->address, 0, NULL);
    link->is_usable = inserted == 1;
    if (!link->is_usable)
        fail(ofi, link, inserted < 0 ? inserted : FI_EINVAL, "its address is refused");
    return link;
}

static int post_frame(struct ofi_link *link, struct reorder_header header, const void *payload,
                      size_t length)
{
    struct ofi *ofi = ofi_of_link(link);
    if (!may_post(link, SENDING_FRAME) || link->base.sent - link->base.acked >= MAX_UNACKED)
        return -EAGAIN;
    struct operation *operation = send_window_take(&ofi->window, &link->in_flight, length);
    if (!operation)
        return -EAGAIN;
    add_operation(ofi, operation, SENDING_FRAME, link, NULL)->length = length;
    memcpy(operation->buffer, &header, sizeof header);
    if (length)
        memcpy(operation->buffer + sizeof header, payload, length);
    ssize_t rc = fi_send(ofi->endpoint.ep, operation->buffer, sizeof header + length, NULL,
                         link->address, &operation->context);
    link->base.sent += rc == 0;
    return check_post(ofi, rc, link, operation);
}

static int ofi_send(void *to, const void *header, const void *payload, size_t length)
{
    struct ofi_link *link = to;
    /* Only an eager message is this long. Elsewhere than on EFA, a second send would cost more. */
    if (UNLIKELY(length > SEND_WINDOW_MAX_PAYLOAD) && ofi_of_link(link)->endpoint.is_efa) {
        if (!link->has_sent_tail && post_frame(link, reorder_make_tail_header(&link->base),
                                               (const char *)payload + SEND_WINDOW_MAX_PAYLOAD,
                                               length - SEND_WINDOW_MAX_PAYLOAD) < 0)
            return -EAGAIN;
        link->has_sent_tail = true;
        length = SEND_WINDOW_MAX_PAYLOAD;
    }
    int rc = post_frame(link, reorder_make_header(&link->base, header), payload, length);
    link->has_sent_tail &= rc < 0;
    return rc;
}

/* Bulk transfers */

/* The offer carries nothing. It has one byte only because an empty one would decline. */
static void ofi_offer(void *link, const struct bulk_transfer *from, struct bulk_descriptor *out)
{
    out->length = from->length <= ofi_of_link(link)->endpoint.max_bulk ? 1 : 0;
    out->bytes[0] = 0;
}

static enum bulk_result ofi_accept(void *from, const struct bulk_descriptor *offer,
                                   struct bulk_transfer *into, struct bulk_descriptor *out)
{
    struct ofi_link *link = from;
    struct ofi *ofi = ofi_of_link(link);
    if (!may_post(link, RECEIVING_BULK))
        return BULK_DECLINED;
    struct operation *operation = get_operation(ofi, RECEIVING_BULK, link, into);
    uint64_t tag = bulk_tag_issue(&ofi->last_tag, out);
    gpu_enter(into->gpu);
    ssize_t rc = fi_trecv(ofi->endpoint.ep, into->data, into->length, mr_cache_descriptor(into),
                          FI_ADDR_UNSPEC, tag, 0, &operation->context);
    gpu_leave(into->gpu);
    return check_post(ofi, rc, link, operation) == 0 ? BULK_POSTED : BULK_DECLINED;
}

static int ofi_push(void *to, const struct bulk_descriptor *accepted, struct bulk_transfer *from)
{
    struct ofi_link *link = to;
    struct ofi *ofi = ofi_of_link(link);
    if (!may_post(link, SENDING_BULK))
        return -EAGAIN;
    struct operation *operation = get_operation(ofi, SENDING_BULK, link, from);
    gpu_enter(from->gpu);
    ssize_t rc = fi_tsend(ofi->endpoint.ep, from->data, from->length, mr_cache_descriptor(from),
                          link->address, bulk_tag_of(accepted), &operation->context);
    gpu_leave(from->gpu);
    return check_post(ofi, rc, link, operation);
}

static bool ofi_takes_gpu_memory(const struct transport *transport)
{
    return ofi_of(transport)->endpoint.takes_gpu_memory;
}

static bool ofi_pin(struct transport *transport, struct bulk_transfer *transfer)
{
    struct ofi *ofi = ofi_of(transport);
    return mr_cache_pin(&ofi->mr_cache, &ofi->endpoint, transfer);
}

static void ofi_unpin(struct transport *transport, struct bulk_transfer *transfer)
{
    mr_cache_unpin(&ofi_of(transport)->mr_cache, transfer);
}

/* Receiving, and sleeping */

/* Handles an untagged message. Its length tells whether it is an ack, a frame or neither. */
static void receive_message(struct ofi *ofi, const char *bytes, size_t length)
{
    const size_t header_size = sizeof(struct reorder_header);
    if (length == sizeof(struct reorder_ack))
        reorder_receive_ack(&ofi->reorder, bytes);
    if (length < header_size || length > FRAME_BUFFER_SIZE)
        return;
    struct ofi_link *link =
        reorder_receive(&ofi->reorder, bytes, bytes + header_size, length - header_size);
    if (link && !link->is_ack_due && link->base.delivered - link->last_ack >= ACK_EVERY) {
        link->is_ack_due = true;
        list_append(&ofi->acks_due, &link->in_acks_due);
    }
}

/* An ack that lacks the peer's address, or room in the provider, stays due for the next poll. */
static void send_acks(struct ofi *ofi)
{
    LIST_EACH (node, &ofi->acks_due) {
        struct ofi_link *link = CONTAINER_OF(node, struct ofi_link, in_acks_due);
        ofi_connect(&ofi->transport, link->base.peer); /* we may never have sent to this peer */
        if (!link->base.is_fetched)
            continue;
        struct reorder_ack ack = reorder_make_ack(&link->base);
        if (link->is_usable) {
            ssize_t rc = fi_inject(ofi->endpoint.ep, &ack, sizeof ack, link->address);
            ofi->last_acked_peer = link->base.peer;
            if (check_post(ofi, rc, link, NULL) < 0)
                continue;
        }
        link->last_ack = ack.delivered;
        link->is_ack_due = false;
        list_remove(&ofi->acks_due, node);
    }
}

static void handle_completion(struct ofi *ofi, struct operation *operation, size_t length)
{
    struct bulk_transfer *transfer = operation->transfer;
    if (operation->kind == RECEIVING_FRAME)
        receive_message(ofi, operation->buffer, length);
    put_operation(ofi, operation);
    if (transfer)
        ofi->user->transfer_done(ofi->user, transfer);
}

/* An error that names none of our operations is about an ack, which is injected.
 * A failed receive of a frame is ignored: its sender reports that, and may be a stranger anyway. */
COLD static void handle_error_completion(struct ofi *ofi)
{
    char detail[256];
    struct fi_cq_err_entry entry = { 0 };
    if (fi_cq_readerr(ofi->endpoint.cq, &entry, 0) != 1)
        return;
    struct operation *operation = NULL;
    LIST_EACH (node, &ofi->posted)
        if (&CONTAINER_OF(node, struct operation, node)->context == entry.op_context)
            operation = entry.op_context;
    const char *why = entry.prov_errno ? fi_cq_strerror(ofi->endpoint.cq, entry.prov_errno,
                                                        entry.err_data, detail, sizeof detail)
                                       : NULL;
    if (!operation)
        fail(ofi, reorder_get_link(&ofi->reorder, ofi->last_acked_peer), entry.err, why);
    else if (operation->kind != RECEIVING_FRAME)
        fail(ofi, operation->link, entry.err, why);
    if (operation)
        put_operation(ofi, operation);
}

/* An event queue gets the errors of the endpoint as a whole. */
COLD static void check_events(struct ofi *ofi)
{
    struct fi_eq_err_entry entry = { 0 };
    if (!ofi->endpoint.eq || fi_eq_readerr(ofi->endpoint.eq, &entry, 0) <= 0)
        return;
    struct cause detail; /* fi_eq_strerror does not know EFA's numbers */
    cause_set(&detail, 0, "the provider's error %d; check ulimit -l", entry.prov_errno);
    fail(ofi, NULL, entry.err, detail.text);
}

/* Receives are reposted at the start of the next poll. Reposting one right after its frame would
 * delay the caller, who may be waiting for just that frame. */
static bool ofi_poll(struct transport *transport)
{
    struct ofi *ofi = ofi_of(transport);
    ofi->was_refused = false;
    if (ofi->polls++ % POLLS_PER_EVENT_CHECK == 0)
        check_events(ofi);
    post_receives(ofi);
    send_acks(ofi);
    struct fi_cq_msg_entry entries[BATCH];
    gpu_enter(ofi->mr_cache.gpu);
    ssize_t count = fi_cq_read(ofi->endpoint.cq, entries, BATCH);
    gpu_leave(ofi->mr_cache.gpu);
    if (count == -FI_EAGAIN || count == -FI_EINTR)
        return false;
    if (count == -FI_EAVAIL)
        handle_error_completion(ofi);
    else if (count < 0)
        fail(ofi, NULL, (int)count, "reading its completions");
    for (ssize_t i = 0; i < count; i++)
        handle_completion(ofi, entries[i].op_context, entries[i].len);
    send_acks(ofi);
    ofi->backoff.has_moved = true;
    return count != 0;
}

static int ofi_arm(struct transport *transport, int *milliseconds)
{
    struct ofi *ofi = ofi_of(transport);
    /* rxm wakes us for a new connection, but looks at those only every 10 ms, and by then its
     * descriptor may be silent again. So a sleep that ended early counts as a sign of work. */
    int64_t now = now_ns();
    ofi->backoff.has_moved |= now < ofi->sleep_ends_at;
    int64_t quiet = backoff_quiet_ns(&ofi->backoff, now);
    bool has_bulk = ofi->posted_count[RECEIVING_BULK] || ofi->posted_count[SENDING_BULK];
    bool is_busy = ofi->was_refused || ofi->posted_count[SENDING_FRAME] || has_bulk;
    bool can_sleep = ofi->endpoint.wait_fd >= 0;
    if (can_sleep) {
        struct fid *cq = &ofi->endpoint.cq->fid;
        int rc = fi_trywait(ofi->endpoint.fabric, &cq, 1);
        if (rc == -FI_EAGAIN)
            return -EAGAIN;
        can_sleep = rc == 0;
    }
    if (!can_sleep && quiet < (has_bulk ? BULK_SPIN_NS : SPIN_NS))
        return -EAGAIN;
    /* Time without a completion means nothing for a bulk transfer, or if nothing can wake us. */
    backoff_limit(has_bulk || !can_sleep ? 0 : quiet, is_busy || !can_sleep, milliseconds);
    ofi->sleep_ends_at = can_sleep && !is_busy ? now + *milliseconds * NS_PER_MS : 0;
    return can_sleep ? ofi->endpoint.wait_fd : TRANSPORT_NO_DESCRIPTOR;
}

static bool ofi_has_unsent(const struct transport *transport)
{
    const struct ofi *ofi = ofi_of(transport);
    return ofi->window.in_flight || ofi->acks_due.first;
}

const struct transport_ops ofi_transport = {
    .name = "ofi",
    .pml = "cm",
    .mtl = "ofi",
    .create = ofi_create,
    .destroy = ofi_destroy,
    .frames = { .max_payload = SEND_WINDOW_MAX_PAYLOAD,
                .eager_limit = TRANSPORT_MAX_FRAME,
                .connect = ofi_connect,
                .send = ofi_send },
    .progress = { .poll = ofi_poll, .arm = ofi_arm, .has_unsent = ofi_has_unsent },
    .bulk = { .completes_late = true, .offer = ofi_offer, .accept = ofi_accept, .push = ofi_push },
    .gpu = { .takes_memory = ofi_takes_gpu_memory, .pin = ofi_pin, .unpin = ofi_unpin },
    .fabric = { .find_device = devices_find_efa, .agrees = ofi_agrees, .describe = ofi_describe },
};
