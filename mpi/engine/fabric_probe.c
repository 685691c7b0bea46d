#include "mpi/engine/fabric_probe.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/list.h"

enum { DATA_SIZE = 256 << 10 };

/* What an exchange is to send next. The first byte of a frame's header is one of the first three.
 */
enum step { SEND_OFFER, SEND_ACCEPT, SEND_DONE, SEND_DATA, SEND_NOTHING };

/* One end of a probe. */
struct exchange {
    struct list_node node;
    void *link;
    enum step next;
    struct bulk_descriptor descriptor; /* the payload of the next frame, or what `push` needs */
    struct bulk_transfer transfer;
};

struct fabric_probe {
    struct transport_user *user;
    struct transport_user saved; /* with the engine's upcalls */
    struct transport *fabric;
    struct list exchanges; /* `own`, and then one for each probe that has been answered */
    struct exchange *own;  /* NULL if there is no peer to probe */
    int peer;
    bool is_pushing, is_answered, has_failed;
    struct cause failure;
    char sent[DATA_SIZE], received[DATA_SIZE]; /* nobody reads the data, so all share these */
};

static struct fabric_probe *current; /* an upcall is given only the engine */

static struct exchange *add_exchange(struct fabric_probe *probe, int peer, enum step next,
                                     char *data)
{
    struct exchange *exchange = alloc_zeroed(1, sizeof *exchange);
    exchange->link = probe->fabric->ops->frames.connect(probe->fabric, peer);
    exchange->next = next;
    exchange->transfer = (struct bulk_transfer){ .data = data, .length = DATA_SIZE };
    list_append(&probe->exchanges, &exchange->node);
    return exchange;
}

/* A fabric may decline a transfer, and the frames are then the only proof. */
static void answer(struct fabric_probe *probe, int peer, const struct bulk_descriptor *offer)
{
    struct exchange *exchange = add_exchange(probe, peer, SEND_ACCEPT, probe->received);
    if (!offer->length ||
        probe->fabric->ops->bulk.accept(exchange->link, offer, &exchange->transfer,
                                        &exchange->descriptor) != BULK_POSTED)
        exchange->next = SEND_DONE;
}

static bool on_frame(struct transport_user *user, int peer, const void *header, const void *payload,
                     size_t length)
{
    struct fabric_probe *probe = current;
    unsigned char kind = *(const unsigned char *)header;
    struct bulk_descriptor descriptor = { .length = (uint8_t)length };
    if (length > sizeof descriptor.bytes || kind > SEND_DONE ||
        (kind != SEND_OFFER && peer != probe->peer))
        message_fatal("rank %d sent a malformed probe", proc_name_of(user->procs, peer).rank);
    if (length)
        memcpy(descriptor.bytes, payload, length);
    if (kind == SEND_OFFER) {
        answer(probe, peer, &descriptor);
    } else if (kind == SEND_ACCEPT) {
        probe->own->descriptor = descriptor;
        probe->own->next = SEND_DATA;
        probe->is_pushing = true;
    } else {
        probe->is_answered = true;
    }
    return true;
}

static void on_transfer_done(struct transport_user *user, struct bulk_transfer *transfer)
{
    struct exchange *exchange = CONTAINER_OF(transfer, struct exchange, transfer);
    if (exchange == current->own)
        current->is_pushing = false;
    else
        exchange->next = SEND_DONE;
}

/* If the link to another prober fails, that one finds out for itself. */
static void on_failed(struct transport_user *user, int peer, const char *why)
{
    if (current->has_failed || (peer != current->peer && peer != user->procs->self))
        return;
    current->has_failed = true;
    cause_set(&current->failure, 0, "%s", why);
}

struct fabric_probe *fabric_probe_create(struct transport_user *user, struct transport *fabric,
                                         int peer)
{
    ASSERT(!current);
    struct fabric_probe *probe = current = alloc_zeroed(1, sizeof *probe);
    probe->user = user;
    probe->saved = *user;
    probe->fabric = fabric;
    probe->peer = peer;
    user->frame = on_frame;
    user->transfer_done = on_transfer_done;
    user->failed = on_failed;
    if (peer != PROC_UNKNOWN) {
        struct exchange *own = probe->own = add_exchange(probe, peer, SEND_OFFER, probe->sent);
        fabric->ops->bulk.offer(own->link, &own->transfer, &own->descriptor);
    }
    return probe;
}

void fabric_probe_destroy(struct fabric_probe *probe)
{
    if (!probe)
        return;
    *probe->user = probe->saved;
    LIST_EACH (node, &probe->exchanges)
        free(CONTAINER_OF(node, struct exchange, node));
    free(probe);
    current = NULL;
}

/* Returns whether it sent anything. No frame here is long enough for a fabric to send a part of it,
 * so two exchanges can share a link. */
static bool send_next(const struct transport_ops *ops, struct exchange *exchange)
{
    const struct bulk_descriptor *descriptor = &exchange->descriptor;
    unsigned char header[TRANSPORT_HEADER_SIZE] = { (unsigned char)exchange->next };
    if (exchange->next == SEND_NOTHING ||
        (exchange->next == SEND_DATA
             ? ops->bulk.push(exchange->link, descriptor, &exchange->transfer)
             : ops->frames.send(exchange->link, header, descriptor->bytes, descriptor->length)) < 0)
        return false;
    exchange->next = SEND_NOTHING;
    return true;
}

void fabric_probe_step(struct fabric_probe *probe, int fd, int milliseconds)
{
    const struct transport_ops *ops = probe->fabric->ops;
    bool moved = ops->progress.poll(probe->fabric);
    LIST_EACH (node, &probe->exchanges)
        moved |= send_next(ops, CONTAINER_OF(node, struct exchange, node));
    if (moved)
        return;
    int own_fd = ops->progress.arm(probe->fabric, &milliseconds);
    struct pollfd watched[] = {
        { .fd = own_fd == TRANSPORT_NO_DESCRIPTOR ? -1 : own_fd, .events = POLLIN },
        { .fd = fd, .events = POLLIN },
    };
    if (own_fd == -EAGAIN)
        sched_yield();
    else if (poll(watched, COUNT_OF(watched), milliseconds) < 0 && errno != EINTR)
        message_fatal("cannot wait for messages: %s", strerror(errno));
}

enum fabric_probe_result fabric_probe_result(const struct fabric_probe *probe, struct cause *why)
{
    if (!probe->own)
        return FABRIC_PROBE_PASSED;
    if (probe->has_failed) {
        *why = probe->failure;
        return FABRIC_PROBE_FAILED;
    }
    return probe->is_answered && !probe->is_pushing ? FABRIC_PROBE_PASSED : FABRIC_PROBE_RUNNING;
}
