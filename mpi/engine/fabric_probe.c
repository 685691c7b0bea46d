#include "mpi/engine/fabric_probe.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/list.h"
#include "pmi/client.h"

/* A wait spins for a moment, or the time that it takes to wake would hide a fabric's latency. */
enum { SPIN_NS = 50000, SLEEP_MS = 100 };

/* What an exchange is to send next. A frame is one of the first four. */
enum step { SEND_OFFER, SEND_ACCEPT, SEND_DONE, SEND_FRAGMENT, SEND_DATA, SEND_NOTHING };

struct header {
    uint64_t step;
    uint64_t length; /* of the data that is still to come */
};
_Static_assert(sizeof(struct header) == TRANSPORT_HEADER_SIZE, "it is a frame's header");

/* One end of a probe. */
struct exchange {
    enum step next;
    struct bulk_descriptor descriptor; /* the payload of the next frame, or what `push` needs */
    struct bulk_transfer transfer;
};

/* A peer that has been probed, or has probed this process. */
struct partner {
    struct list_node node;
    int peer;
    struct transport *transport;
    void *link;
    struct exchange own, answer;
    struct exchange *blocked; /* whose send found the link busy, and so must go first; or NULL */
    bool is_pushing, awaits_done, has_answered;
    struct cause failure; /* empty until the transport reports one */
};

struct fabric_probe {
    struct transport_set *set;
    struct transport_user saved; /* with the engine's upcalls */
    struct transport *fabric;
    struct list partners;
    int64_t moved_at;
    size_t max_length;
    char *sent, *received; /* nobody reads the data, so all exchanges share these */
};

static struct fabric_probe *current; /* an upcall is given only the engine */

#define EACH_PARTNER(partner, probe)                                                               \
    LIST_EACH (node, &(probe)->partners)                                                           \
        for (struct partner * (partner) = CONTAINER_OF(node, struct partner, node); (partner);     \
             (partner) = NULL)

static struct partner *partner_of(struct fabric_probe *probe, int peer)
{
    EACH_PARTNER (partner, probe)
        if (partner->peer == peer)
            return partner;
    struct partner *partner = alloc_zeroed(1, sizeof *partner);
    partner->peer = peer;
    partner->own.next = partner->answer.next = SEND_NOTHING;
    list_append(&probe->partners, &partner->node);
    return partner;
}

static struct partner *connect_to(struct fabric_probe *probe, int peer)
{
    struct partner *partner = partner_of(probe, peer);
    if (!partner->link) {
        partner->transport = probe->fabric ? probe->fabric : transport_set_choose(probe->set, peer);
        partner->link = partner->transport->ops->frames.connect(partner->transport, peer);
    }
    return partner;
}

/* A fabric may decline a transfer, and an empty descriptor then asks for the data in frames. */
static void answer(struct partner *partner, const struct bulk_descriptor *offer, size_t length)
{
    struct exchange *exchange = &partner->answer;
    *exchange = (struct exchange){ length ? SEND_ACCEPT : SEND_DONE,
                                   .transfer = { current->received, length } };
    if (!length || !offer->length ||
        partner->transport->ops->bulk.accept(partner->link, offer, &exchange->transfer,
                                             &exchange->descriptor) != BULK_POSTED)
        exchange->descriptor.length = 0;
}

static bool on_frame(struct transport_user *user, int peer, const void *raw_header,
                     const void *payload, size_t length)
{
    struct partner *partner = connect_to(current, peer);
    struct bulk_descriptor descriptor = { .length = (uint8_t)length };
    struct header header;
    memcpy(&header, raw_header, sizeof header);
    if (header.step == SEND_FRAGMENT) {
        partner->answer.next = header.length ? SEND_NOTHING : SEND_DONE;
        return true;
    }
    if (length > sizeof descriptor.bytes || header.step > SEND_DONE ||
        header.length > current->max_length || (header.step != SEND_OFFER && !partner->awaits_done))
        message_fatal("rank %d sent a malformed probe", proc_name_of(user->procs, peer).rank);
    if (length)
        memcpy(descriptor.bytes, payload, length);
    if (header.step == SEND_OFFER) {
        answer(partner, &descriptor, header.length);
    } else if (header.step == SEND_ACCEPT) {
        partner->own.descriptor = descriptor;
        partner->is_pushing = length > 0;
        partner->own.next = length ? SEND_DATA : SEND_FRAGMENT;
    } else {
        partner->awaits_done = false;
    }
    return true;
}

static void on_transfer_done(struct transport_user *user, struct bulk_transfer *transfer)
{
    if (transfer->data == current->sent)
        CONTAINER_OF(transfer, struct partner, own.transfer)->is_pushing = false;
    else
        CONTAINER_OF(transfer, struct exchange, transfer)->next = SEND_DONE;
}

static void on_failed(struct transport_user *user, int peer, const char *why)
{
    EACH_PARTNER (partner, current)
        if (!*partner->failure.text && (peer == partner->peer || peer == user->procs->self))
            cause_set(&partner->failure, 0, "%s", why);
}

struct fabric_probe *fabric_probe_create(struct transport_set *set, struct transport *fabric,
                                         size_t max_length)
{
    ASSERT(!current);
    struct fabric_probe *probe = current = alloc_zeroed(1, sizeof *probe);
    /* Writing to the buffers now keeps page faults out of the timings. */
    char *data = memset(alloc_resize(NULL, 2, max_length), 1, 2 * max_length);
    *probe = (struct fabric_probe){ set,          *set->user,
                                    fabric,       .max_length = max_length,
                                    .sent = data, .received = data + max_length };
    set->user->frame = on_frame;
    set->user->transfer_done = on_transfer_done;
    set->user->failed = on_failed;
    return probe;
}

void fabric_probe_destroy(struct fabric_probe *probe)
{
    if (!probe)
        return;
    *probe->set->user = probe->saved;
    EACH_PARTNER (partner, probe)
        free(partner);
    free(probe->sent);
    free(probe);
    current = NULL;
}

void fabric_probe_start(struct fabric_probe *probe, int peer, size_t length)
{
    struct partner *partner = connect_to(probe, peer);
    struct exchange *own = &partner->own;
    ASSERT(!partner->awaits_done && length <= probe->max_length);
    *own = (struct exchange){ SEND_OFFER, .transfer = { probe->sent, length } };
    partner->awaits_done = true;
    if (length)
        partner->transport->ops->bulk.offer(partner->link, &own->transfer, &own->descriptor);
}

void fabric_probe_disconnect(struct fabric_probe *probe, int peer)
{
    struct partner *partner = partner_of(probe, peer);
    if (!partner->link || !partner->transport->ops->forget)
        return;
    partner->transport->ops->forget(partner->transport, peer);
    *partner =
        (struct partner){ partner->node, peer, .own.next = SEND_NOTHING,
                          .answer.next = SEND_NOTHING, .has_answered = partner->has_answered };
}

/* Returns whether it sent anything. */
static bool send_next(struct partner *partner, struct exchange *exchange)
{
    if (exchange->next == SEND_NOTHING || (partner->blocked && partner->blocked != exchange))
        return false;
    const struct transport_ops *ops = partner->transport->ops;
    const struct bulk_descriptor *descriptor = &exchange->descriptor;
    size_t *left = &exchange->transfer.length;
    size_t fragment =
        exchange->next == SEND_FRAGMENT ? min_size(*left, ops->frames.max_payload) : 0;
    struct header header = { exchange->next, *left - fragment };
    int rc = exchange->next == SEND_DATA
                 ? ops->bulk.push(partner->link, descriptor, &exchange->transfer)
             : fragment
                 ? ops->frames.send(partner->link, &header, current->sent, fragment)
                 : ops->frames.send(partner->link, &header, descriptor->bytes, descriptor->length);
    if ((partner->blocked = rc < 0 ? exchange : NULL))
        return false;
    partner->has_answered |= exchange->next == SEND_DONE;
    if (!fragment || !(*left -= fragment))
        exchange->next = SEND_NOTHING;
    return true;
}

/* Fills in what to sleep on, as transport_set_arm does. */
static int arm(struct fabric_probe *probe, struct pollfd *out, int *milliseconds)
{
    if (!probe->fabric)
        return transport_set_arm(probe->set, out, milliseconds);
    int fd = probe->fabric->ops->progress.arm(probe->fabric, milliseconds);
    *out = (struct pollfd){ .fd = fd == TRANSPORT_NO_DESCRIPTOR ? -1 : fd, .events = POLLIN };
    return fd < 0 ? fd : 1;
}

/* Makes progress. If there is none to make, it may sleep until there is or `fd` is readable. */
static void step(struct fabric_probe *probe, int fd)
{
    bool moved = probe->fabric ? probe->fabric->ops->progress.poll(probe->fabric)
                               : transport_set_poll(probe->set);
    EACH_PARTNER (partner, probe) {
        moved |= send_next(partner, &partner->own);
        moved |= send_next(partner, &partner->answer);
    }
    if (moved)
        probe->moved_at = now_ns();
    if (moved || now_ns() - probe->moved_at < SPIN_NS)
        return;
    struct pollfd watched[1 + TRANSPORT_SET_MAX] = { { .fd = fd, .events = POLLIN } };
    int milliseconds = SLEEP_MS, count = arm(probe, watched + 1, &milliseconds);
    if (count < 0)
        sched_yield();
    else if (poll(watched, 1 + (nfds_t)count, milliseconds) < 0 && errno != EINTR)
        message_fatal("cannot wait for messages: %s", strerror(errno));
}

bool fabric_probe_has_answered(struct fabric_probe *probe, int peer)
{
    return partner_of(probe, peer)->has_answered;
}

int fabric_probe_fence(struct fabric_probe *probe)
{
    int rc = pmi_client_fence_begin();
    if (rc < 0)
        return rc;
    while ((rc = pmi_client_fence_end(!probe)) == -EAGAIN && probe)
        step(probe, pmi_client_fd());
    return rc;
}

/* A step counts for at most twice its sleep, so a job that was suspended does not time out. */
enum fabric_probe_result fabric_probe_await(struct fabric_probe *probe, int peer,
                                            int64_t *patience_ns, struct cause *why)
{
    const struct partner *partner = partner_of(probe, peer);
    while (!*partner->failure.text) {
        if (!partner->awaits_done && !partner->is_pushing)
            return FABRIC_PROBE_PASSED;
        const struct transport_ops *ops = partner->transport->ops;
        if (*patience_ns <= 0)
            return ops->explain && ops->explain(partner->transport, peer, why)
                       ? FABRIC_PROBE_FAILED
                       : FABRIC_PROBE_RUNNING;
        int64_t before = now_ns();
        step(probe, -1);
        *patience_ns -= (int64_t)min_size((size_t)(now_ns() - before), NS_PER_MS * SLEEP_MS * 2);
    }
    *why = partner->failure;
    return FABRIC_PROBE_FAILED;
}
