/* ofi.c - frames and bulk transfers over libfabric.
 * A frame is an untagged message, injected if it is short. A bulk transfer is a tagged one, which
 * the receiver posts first, so the provider is free to use RDMA and to cache registrations. */
#include <errno.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "transport/fabric/devices.h"
#include "transport/fabric/reorder.h"
#include "transport/gpu/device.h"
#include "transport/ofi/mr_cache.h"

enum {
    SLOT_SIZE = sizeof(struct reorder_header) + TRANSPORT_MAX_FRAME,
    /* A longer frame may need its sender's help on the way, so it is "busy" until it has gone. */
    MAX_SHORT_PAYLOAD = 8 << 10,
    /* Providers take in frames without limit, and keep a whole buffer for each until it is read. */
    WINDOW = 256,
    ACK_EVERY = WINDOW / 4,
    BATCH = 16,
    IDLE_MS = 20, /* not every provider's descriptor tells of a new connection */
};

/* Without a descriptor to sleep on, how long after the last completion to keep polling. A bulk
 * transfer needs polling throughout, and has none until its end. */
#define SPIN_NS (10 * NS_PER_MS)
#define BULK_SPIN_NS (2 * NS_PER_SECOND)

enum kind { RECEIVING_FRAME, SENDING_FRAME, RECEIVING_BULK, SENDING_BULK, KINDS };

/* Each kind has its own limit, so that none can shut out another. EFA's queue must not overflow. */
enum { MOST_RECEIVES = 32, MOST_OF_A_KIND = 128 };
_Static_assert(KINDS *MOST_OF_A_KIND <= ENDPOINT_QUEUE_SIZE, "the queue holds every completion");

struct ofi_link {
    struct reorder_link base;
    fi_addr_t address;
    uint32_t last_ack;            /* of the frames delivered here */
    struct list_node in_acks_due; /* while a ack is due */
    bool is_ack_due, is_usable;
    int error;                    /* once it is lost */
    bool has_long_frame;          /* a long frame has been taken, and the caller not yet told */
    struct operation *long_frame; /* that frame, until it has gone */
};

struct operation {
    struct fi_context2 context; /* the provider's, until the completion */
    struct list_node node;
    enum kind kind;
    struct ofi_link *link;
    struct bulk_transfer *transfer;
    char slot[]; /* for frames */
};

struct published {
    char provider[32];
    uint32_t format;
};

static struct {
    struct transport transport;
    struct transport_user *user;
    struct endpoint endpoint;
    struct published own;
    struct list posted, spare[KINDS], acks_due;
    int counts[KINDS]; /* of those that are posted */
    bool was_refused, has_moved;
    int64_t moved_at;
    int last_peer;
    char inject_buffer[MAX_SHORT_PAYLOAD + sizeof(struct reorder_header)];
} ofi;

static struct operation *get_operation(enum kind kind, struct ofi_link *link,
                                       struct bulk_transfer *transfer)
{
    struct operation *operation;
    if (ofi.spare[kind].last) {
        operation = CONTAINER_OF(ofi.spare[kind].last, struct operation, node);
        list_remove(&ofi.spare[kind], &operation->node);
    } else {
        operation = alloc_resize(NULL, 1, sizeof *operation + (transfer ? 0 : SLOT_SIZE));
    }
    operation->kind = kind;
    operation->link = link;
    operation->transfer = transfer;
    list_append(&ofi.posted, &operation->node);
    ofi.counts[kind]++;
    return operation;
}

static void put_operation(struct operation *operation)
{
    list_remove(&ofi.posted, &operation->node);
    list_append(&ofi.spare[operation->kind], &operation->node);
    ofi.counts[operation->kind]--;
}

COLD static void fail_link(struct ofi_link *link, int error, const char *detail)
{
    struct cause why;
    cause_set(&why, 0, "%s, over %s%s%s", endpoint_error_text(error), ofi.endpoint.description.text,
              detail ? ": " : "", detail ? detail : "");
    if (link) {
        link->is_usable = false;
        link->error = error;
    }
    ofi.user->failed(ofi.user, link ? link->base.peer : ofi.user->procs->self, why.text);
}

/* Takes the result of posting. `operation` may be NULL. Returns 0 or -EAGAIN. */
static int check_post(ssize_t rc, struct ofi_link *link, struct operation *operation)
{
    if (rc == 0)
        return 0;
    if (operation)
        put_operation(operation);
    if (rc != -FI_EAGAIN) {
        fail_link(link, (int)rc, NULL);
        return -EAGAIN;
    }
    ofi.was_refused = true;
    (void)fi_cq_read(ofi.endpoint.queue, NULL,
                     0); /* takes nothing, but lets the provider make room */
    return -EAGAIN;
}

static void post_receives(void)
{
    while (ofi.counts[RECEIVING_FRAME] < MOST_RECEIVES) {
        struct operation *operation = get_operation(RECEIVING_FRAME, NULL, NULL);
        if (check_post(fi_recv(ofi.endpoint.ep, operation->slot, SLOT_SIZE, NULL, FI_ADDR_UNSPEC,
                               &operation->context),
                       NULL, operation) < 0)
            return;
    }
}

static void ofi_destroy(struct transport *transport)
{
    mr_cache_clear();
    endpoint_close(&ofi.endpoint); /* first, since it may still be using the buffers */
    for (int kind = 0; kind <= KINDS; kind++)
        LIST_EACH (node, kind < KINDS ? &ofi.spare[kind] : &ofi.posted)
            free(CONTAINER_OF(node, struct operation, node));
    reorder_free();
    memset(&ofi, 0, sizeof ofi);
}

static int publish(struct transport_address *out, struct cause *cause)
{
    const struct fi_info *info = ofi.endpoint.info;
    snprintf(ofi.own.provider, sizeof ofi.own.provider, "%s", info->fabric_attr->prov_name);
    ofi.own.format = info->addr_format;
    memcpy(out->bytes + out->length, &ofi.own, sizeof ofi.own);
    out->length += sizeof ofi.own;
    size_t length = sizeof out->bytes - out->length;
    int rc = fi_getname(&ofi.endpoint.ep->fid, out->bytes + out->length, &length);
    out->length += length;
    return rc < 0 ? cause_set(cause, rc, "fi_getname: %s", endpoint_error_text(rc)) : 0;
}

static int ofi_create(struct transport_user *user, struct transport **transport,
                      struct transport_address *out, struct cause *cause)
{
    ofi.transport.ops = &ofi_transport;
    *transport = &ofi.transport;
    ofi.user = user;
    int rc;
    if ((rc = endpoint_open(user, &ofi.endpoint, cause)) < 0 ||
        (rc = reorder_init(user, sizeof(struct ofi_link), out, cause)) < 0 ||
        (rc = publish(out, cause)) < 0) {
        ofi_destroy(*transport);
        return rc;
    }
    post_receives();
    (void)fi_cq_read(ofi.endpoint.queue, NULL, 0); /* only now does EFA give its NIC any buffers */
    return 0;
}

static bool ofi_agrees(const struct transport *transport, const struct transport_address *peer)
{
    const void *theirs = reorder_fabric_address(peer, sizeof ofi.own);
    return theirs && memcmp(theirs, &ofi.own, sizeof ofi.own) == 0;
}

static const char *ofi_describe(const struct transport *transport)
{
    return ofi.endpoint.description.text;
}

static void *ofi_connect(struct transport *transport, int peer)
{
    struct ofi_link *link = reorder_get_link(peer);
    struct transport_address address = { 0 };
    if (link->error) /* the caller may have let that pass */
        fail_link(link, link->error, NULL);
    if (link->base.is_known || !reorder_fetch_address(ofi_transport.name, &link->base, &address))
        return link;
    int inserted = fi_av_insert(ofi.endpoint.peers, address.bytes + sizeof ofi.own, 1,
                                &link->address, 0, NULL);
    if (!(link->is_usable = inserted == 1))
        fail_link(link, inserted < 0 ? inserted : FI_EINVAL, "its address is refused");
    return link;
}

static size_t pack_frame(char *out, const struct ofi_link *link, const void *header,
                         const void *payload, size_t length)
{
    struct reorder_header sequence_header = reorder_make_header(&link->base, header);
    memcpy(out, &sequence_header, sizeof sequence_header);
    if (length)
        memcpy(out + sizeof sequence_header, payload, length);
    return sizeof sequence_header + length;
}

static bool may_post(const struct ofi_link *link, enum kind kind)
{
    return link->is_usable && ofi.counts[kind] < MOST_OF_A_KIND;
}

static int ofi_send(void *to, const void *header, const void *payload, size_t length)
{
    struct ofi_link *link = to;
    if (UNLIKELY(link->has_long_frame)) {
        link->has_long_frame = link->long_frame || !link->is_usable;
        return link->has_long_frame ? -EINPROGRESS : 0;
    }
    if (!may_post(link, SENDING_FRAME) || link->base.sent - link->base.acked >= WINDOW)
        return -EAGAIN;
    struct operation *operation = NULL;
    ssize_t rc;
    if (length <= MAX_SHORT_PAYLOAD &&
        sizeof(struct reorder_header) + length <= ofi.endpoint.info->tx_attr->inject_size) {
        rc = fi_inject(ofi.endpoint.ep, ofi.inject_buffer,
                       pack_frame(ofi.inject_buffer, link, header, payload, length), link->address);
        ofi.last_peer = link->base.peer;
    } else {
        operation = get_operation(SENDING_FRAME, link, NULL);
        rc = fi_send(ofi.endpoint.ep, operation->slot,
                     pack_frame(operation->slot, link, header, payload, length), NULL,
                     link->address, &operation->context);
    }
    if (check_post(rc, link, operation) < 0)
        return -EAGAIN;
    link->base.sent++;
    link->has_long_frame = length > MAX_SHORT_PAYLOAD;
    link->long_frame = link->has_long_frame ? operation : NULL;
    return link->has_long_frame ? -EINPROGRESS : 0;
}

static void ofi_offer(void *link, const struct bulk_transfer *from, struct bulk_descriptor *out)
{
    out->length = from->length <= ofi.endpoint.longest_message;
    out->bytes[0] = 0;
}

static enum bulk_result ofi_accept(void *from, const struct bulk_descriptor *offer,
                                   struct bulk_transfer *into, struct bulk_descriptor *out)
{
    if (!may_post(from, RECEIVING_BULK))
        return BULK_DECLINED;
    struct operation *operation = get_operation(RECEIVING_BULK, from, into);
    gpu_enter(into->gpu);
    ssize_t rc = fi_trecv(ofi.endpoint.ep, into->data, into->length, mr_cache_descriptor(into),
                          FI_ADDR_UNSPEC, reorder_issue_tag(out), 0, &operation->context);
    gpu_leave(into->gpu);
    return check_post(rc, from, operation) == 0 ? BULK_POSTED : BULK_DECLINED;
}

static int ofi_push(void *to, const struct bulk_descriptor *accepted, struct bulk_transfer *from)
{
    struct ofi_link *link = to;
    if (!may_post(link, SENDING_BULK))
        return -EAGAIN;
    struct operation *operation = get_operation(SENDING_BULK, link, from);
    gpu_enter(from->gpu);
    ssize_t rc = fi_tsend(ofi.endpoint.ep, from->data, from->length, mr_cache_descriptor(from),
                          link->address, reorder_tag_of(accepted), &operation->context);
    gpu_leave(from->gpu);
    return check_post(rc, link, operation);
}

static bool ofi_takes_gpu_memory(const struct transport *transport)
{
    return ofi.endpoint.takes_gpu_memory;
}

static bool ofi_pin(struct transport *transport, struct bulk_transfer *transfer)
{
    return mr_cache_pin(&ofi.endpoint, transfer);
}

static void ofi_unpin(struct transport *transport, struct bulk_transfer *transfer)
{
    mr_cache_unpin(transfer);
}

static void take_message(const char *bytes, size_t length)
{
    if (length == sizeof(struct reorder_ack))
        reorder_receive_ack(bytes);
    if (length < sizeof(struct reorder_header) || length > SLOT_SIZE)
        return;
    struct ofi_link *link = reorder_receive(bytes, bytes + sizeof(struct reorder_header),
                                            length - sizeof(struct reorder_header));
    if (link && !link->is_ack_due && link->base.delivered - link->last_ack >= ACK_EVERY) {
        link->is_ack_due = true;
        list_append(&ofi.acks_due, &link->in_acks_due);
    }
}

static void send_acks(void)
{
    LIST_EACH (node, &ofi.acks_due) {
        struct ofi_link *link = ofi_connect(
            &ofi.transport, CONTAINER_OF(node, struct ofi_link, in_acks_due)->base.peer);
        struct reorder_ack ack = reorder_make_ack(&link->base);
        if (link->is_usable &&
            check_post(fi_inject(ofi.endpoint.ep, &ack, sizeof ack, link->address), link, NULL) < 0)
            continue;
        link->last_ack = ack.delivered;
        link->is_ack_due = false;
        list_remove(&ofi.acks_due, node);
    }
}

static void complete(struct operation *operation, size_t length)
{
    struct bulk_transfer *transfer = operation->transfer;
    if (operation->kind == RECEIVING_FRAME)
        take_message(operation->slot, length);
    else if (operation->kind == SENDING_FRAME && operation->link->long_frame == operation)
        operation->link->long_frame = NULL;
    put_operation(operation);
    if (transfer)
        ofi.user->transfer_done(ofi.user, transfer);
}

/* A frame that fails to arrive is its sender's to report, and may be a stranger's. An injected one
 * fails with no context. */
COLD static void take_error(void)
{
    char detail[128];
    struct fi_cq_err_entry entry = { 0 };
    if (fi_cq_readerr(ofi.endpoint.queue, &entry, 0) != 1)
        return;
    struct operation *operation = NULL;
    LIST_EACH (node, &ofi.posted)
        if (&CONTAINER_OF(node, struct operation, node)->context == entry.op_context)
            operation = entry.op_context;
    const char *why = entry.prov_errno ? fi_cq_strerror(ofi.endpoint.queue, entry.prov_errno,
                                                        entry.err_data, detail, sizeof detail)
                                       : NULL;
    if (!operation)
        fail_link(reorder_get_link(ofi.last_peer), entry.err,
                  "that rank was the last to be sent to, but an earlier one may be at fault");
    else if (operation->kind != RECEIVING_FRAME)
        fail_link(operation->link, entry.err, why);
    if (operation)
        put_operation(operation);
}

/* Receives are posted again first, and not after a frame, which someone may be waiting for. */
static bool ofi_poll(struct transport *transport)
{
    ofi.was_refused = false;
    post_receives();
    send_acks();
    struct fi_cq_msg_entry entries[BATCH];
    gpu_enter(mr_cache_gpu);
    ssize_t count = fi_cq_read(ofi.endpoint.queue, entries, BATCH);
    gpu_leave(mr_cache_gpu);
    if (count == -FI_EAGAIN || count == -FI_EINTR)
        return false;
    if (count == -FI_EAVAIL)
        take_error();
    else if (count < 0)
        fail_link(NULL, (int)count, "reading its completions");
    for (ssize_t i = 0; i < count; i++)
        complete(entries[i].op_context, entries[i].len);
    send_acks();
    ofi.has_moved = true;
    return count != 0;
}

static int ofi_arm(struct transport *transport, int *milliseconds)
{
    int64_t now = now_ns();
    ofi.moved_at = ofi.has_moved ? now : ofi.moved_at;
    ofi.has_moved = false;
    bool has_bulk = ofi.counts[RECEIVING_BULK] || ofi.counts[SENDING_BULK];
    bool is_busy = ofi.was_refused || ofi.counts[SENDING_FRAME] || has_bulk;
    bool can_sleep = ofi.endpoint.wait_fd >= 0;
    if (can_sleep) {
        struct fid *queue = &ofi.endpoint.queue->fid;
        int rc = fi_trywait(ofi.endpoint.fabric, &queue, 1);
        if (rc == -FI_EAGAIN)
            return -EAGAIN;
        can_sleep = rc == 0;
    }
    if (!can_sleep && now - ofi.moved_at < (has_bulk ? BULK_SPIN_NS : SPIN_NS))
        return -EAGAIN;
    int most = can_sleep && !is_busy ? IDLE_MS : 1;
    *milliseconds = *milliseconds < most ? *milliseconds : most;
    return can_sleep ? ofi.endpoint.wait_fd : TRANSPORT_NO_DESCRIPTOR;
}

const struct transport_ops ofi_transport = {
    .name = "ofi",
    .pml = "cm",
    .mtl = "ofi",
    .create = ofi_create,
    .destroy = ofi_destroy,
    .frames = { .max_payload = TRANSPORT_MAX_FRAME,
                .eager_limit = TRANSPORT_MAX_FRAME,
                .connect = ofi_connect,
                .send = ofi_send },
    .progress = { .poll = ofi_poll, .arm = ofi_arm },
    .bulk = { .pushes_late = true, .offer = ofi_offer, .accept = ofi_accept, .push = ofi_push },
    .gpu = { .takes_memory = ofi_takes_gpu_memory, .pin = ofi_pin, .unpin = ofi_unpin },
    .fabric = { .find_device = devices_find_efa, .agrees = ofi_agrees, .describe = ofi_describe },
};
