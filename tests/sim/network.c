#include "tests/sim/network.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "common/alloc.h"
#include "common/peer_map.h"
#include "tests/sim/scheduler.h"
#include "transport/shm/outbox.h"

struct sim_frame {
    struct list_node node;
    unsigned char header[TRANSPORT_HEADER_SIZE];
    size_t length;
    char payload[];
};

/* One direction between two ranks. It belongs to the sender. */
struct sim_link {
    struct sim_event arrival; /* posted while any frame is on its way */
    struct nic *from, *to;
    struct list frames; /* oldest first: those that have arrived, and then those on their way */
    unsigned arrived, on_the_way;
    struct list_node in_readable; /* while any has arrived */
    struct sim_frame *busy_frame; /* a copy of the frame that must be sent next, or NULL */
    const struct bulk_transfer *busy_push;
};

/* One end of a pushed transfer. */
struct sim_bulk {
    struct sim_event event;
    struct list_node in_finished;
    struct nic *nic;
    struct bulk_transfer *transfer;
    struct sim_bulk *sender; /* at the receiver's end, until the data has been copied */
};

/* One rank's transport. */
struct nic {
    struct transport transport;
    struct transport_user *user;
    int rank;
    struct peer_map links; /* by the rank in the run, which is the same everywhere */
    struct list readable;  /* other ranks' links on which frames have arrived */
    struct list finished;  /* bulk transfers whose end is yet to be reported */
    int busy_links;
    unsigned idle_polls;
    struct sim_counts counts;
    struct outboxes outboxes; /* all ranks have their outboxes in one array, whatever their hosts */
};

static struct {
    struct sim_options options;
    struct nic *nics;
    char *outboxes;
    size_t outboxes_size; /* 0 if there are none */
    size_t copied_to_outboxes, copied_from_outboxes;
} network;

void network_open(const struct sim_options *options)
{
    network.options = *options;
    network.options.disturbs_one_in = sim_disturbs_one_in(options);
    network.nics = alloc_zeroed((size_t)options->size, sizeof *network.nics);
    network.copied_to_outboxes = network.copied_from_outboxes = 0;
    if (!options->has_outboxes)
        return;
    network.outboxes_size = (size_t)options->size * outbox_size((uint32_t)options->size);
    network.outboxes = mmap(NULL, network.outboxes_size, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    SIM_CHECK(network.outboxes != MAP_FAILED);
    (void)madvise(network.outboxes, network.outboxes_size, MADV_NOHUGEPAGE); /* only for speed */
}

void network_close(struct sim_counts *total)
{
    for (int rank = 0; network.outboxes_size && rank < network.options.size; rank++)
        for (int i = 0; i < OUTBOX_ENTRIES; i++)
            total->entries +=
                outbox_at(&network.nics[rank].outboxes, (uint32_t)rank)->entries[i].key != 0;
    total->copied_to_outboxes = network.copied_to_outboxes;
    total->copied_from_outboxes = network.copied_from_outboxes;
    SIM_CHECK(!network.outboxes_size || munmap(network.outboxes, network.outboxes_size) == 0);
    network.outboxes_size = 0;
    free(network.nics);
}

const struct sim_counts *network_counts_of(int rank)
{
    return &network.nics[rank].counts;
}

static bool is_delayed(void)
{
    return scheduler_random(network.options.disturbs_one_in) == 0;
}

static bool is_busy(void)
{
    return scheduler_random(4 * network.options.disturbs_one_in) == 0;
}

static struct nic *nic_of(const struct proc_table *procs, int peer)
{
    struct proc_name name = proc_name_of(procs, peer);
    return &network.nics[name.rank + (name.job == 2 ? network.options.second_job : 0)];
}

static int network_create(struct transport_user *user, struct transport **out,
                          struct transport_address *address, struct cause *cause)
{
    struct nic *nic = nic_of(user->procs, user->procs->self);
    *nic = (struct nic){ { &network_transport }, user, .rank = (int)(nic - network.nics) };
    nic->outboxes = (struct outboxes){ network.outboxes, (uint32_t)network.options.size,
                                       .own_index = (uint32_t)nic->rank };
    user->outboxes = network.options.has_outboxes ? &nic->outboxes : NULL;
    *out = &nic->transport;
    return 0;
}

static void network_destroy(struct transport *transport)
{
    struct nic *nic = (struct nic *)transport;
    for (int rank = 0; rank < nic->links.capacity; rank++)
        free(peer_map_get(&nic->links, rank));
    peer_map_free(&nic->links);
}

/* Frames */

static void note_arrival(struct sim_link *link)
{
    if (link->arrived++ == 0)
        list_append(&link->to->readable, &link->in_readable);
    scheduler_wake(link->to->rank);
}

static void arrive_late(struct sim_event *event)
{
    struct sim_link *link = CONTAINER_OF(event, struct sim_link, arrival);
    note_arrival(link);
    if (--link->on_the_way > 0)
        scheduler_post(event);
}

static void *network_connect(struct transport *transport, int peer)
{
    struct nic *from = (struct nic *)transport, *to = nic_of(from->user->procs, peer);
    SIM_CHECK(!peer_map_get(&from->links, to->rank));
    struct sim_link *link = alloc_zeroed(1, sizeof *link);
    *link = (struct sim_link){ { arrive_late }, .from = from, .to = to };
    peer_map_put(&from->links, to->rank, link);
    return link;
}

static struct sim_frame *copy_frame(const void *header, const void *payload, size_t length)
{
    /* This is calloc, so that it is not the malloc that sim_fail_next_malloc means. */
    struct sim_frame *frame = alloc_zeroed(1, sizeof *frame + length);
    memcpy(frame->header, header, sizeof frame->header);
    frame->length = length;
    if (length)
        memcpy(frame->payload, payload, length);
    return frame;
}

static void count_frame(const struct sim_link *link, const struct sim_frame *frame)
{
    struct sim_counts *counts = &link->from->counts;
    struct frame_header header;
    memcpy(&header, frame->header, sizeof header);
    counts->frames[header.kind]++;
    bool is_rts = header.kind == FRAME_RTS || header.kind == FRAME_BUFFERABLE_RTS;
    if (header.kind != FRAME_EAGER && !is_rts)
        return;
    uint64_t length = frame->length;
    if (is_rts)
        memcpy(&length, frame->payload + offsetof(struct rendezvous_payload, length),
               sizeof length);
    const int *host_of = network.options.host_of;
    counts->messages++;
    counts->bytes += length;
    counts->between_hosts += host_of && host_of[link->from->rank] != host_of[link->to->rank];
}

static void transmit(struct sim_link *link, struct sim_frame *frame)
{
    count_frame(link, frame);
    list_append(&link->frames, &frame->node);
    if (!link->on_the_way && !is_delayed())
        note_arrival(link);
    else if (link->on_the_way++ == 0)
        scheduler_post(&link->arrival);
}

static int repeat_send(struct sim_link *link, const void *header, const void *payload,
                       size_t length)
{
    struct sim_frame *frame = link->busy_frame;
    SIM_CHECK(memcmp(frame->header, header, sizeof frame->header) == 0 && frame->length == length);
    SIM_CHECK(!length || memcmp(frame->payload, payload, length) == 0);
    if (scheduler_random(2))
        return -EAGAIN;
    transmit(link, frame);
    link->busy_frame = NULL;
    link->from->busy_links--;
    return 0;
}

static int network_send(void *to, const void *header, const void *payload, size_t length)
{
    struct sim_link *link = to;
    SIM_CHECK(length <= SIM_MAX_PAYLOAD && !link->busy_push);
    if (link->busy_frame)
        return repeat_send(link, header, payload, length);
    if (!is_busy()) {
        transmit(link, copy_frame(header, payload, length));
        return 0;
    }
    link->busy_frame = copy_frame(header, payload, length);
    link->from->busy_links++;
    return -EAGAIN;
}

/* Bulk transfers. A descriptor is the address of its end's struct bulk_transfer. */

static void describe(const struct bulk_transfer *transfer, struct bulk_descriptor *out)
{
    memcpy(out->bytes, &transfer, out->length = sizeof(void *));
}

static struct bulk_transfer *described(const struct bulk_descriptor *descriptor)
{
    struct bulk_transfer *transfer;
    SIM_CHECK(descriptor->length == sizeof(void *));
    memcpy(&transfer, descriptor->bytes, sizeof(void *));
    return transfer;
}

static void network_offer(void *link, const struct bulk_transfer *from, struct bulk_descriptor *out)
{
    if (scheduler_random(8))
        describe(from, out);
}

static enum bulk_result network_accept(void *link, const struct bulk_descriptor *offer,
                                       struct bulk_transfer *into, struct bulk_descriptor *out)
{
    enum bulk_result result = scheduler_random(BULK_POSTED + 1);
    SIM_CHECK(into->length <= described(offer)->length);
    if (result == BULK_PULLED) {
        memcpy(into->data, described(offer)->data, into->length);
        ((struct sim_link *)link)->from->counts.pulls++;
    } else if (result == BULK_POSTED) {
        describe(into, out);
    }
    return result;
}

static void finish_bulk(struct sim_event *event)
{
    struct sim_bulk *bulk = CONTAINER_OF(event, struct sim_bulk, event);
    if (bulk->sender) {
        memcpy(bulk->transfer->data, bulk->sender->transfer->data, bulk->transfer->length);
        scheduler_post(&bulk->sender->event);
    }
    list_append(&bulk->nic->finished, &bulk->in_finished);
    scheduler_wake(bulk->nic->rank);
}

static struct sim_bulk *new_bulk(struct nic *nic, struct bulk_transfer *transfer)
{
    struct sim_bulk *bulk = alloc_zeroed(1, sizeof *bulk);
    *bulk = (struct sim_bulk){ { finish_bulk }, .nic = nic, .transfer = transfer };
    return bulk;
}

/* A push either ends inside this call, as TCP's may, or reads the buffer later, as a fabric's does.
 */
static int network_push(void *to, const struct bulk_descriptor *accepted,
                        struct bulk_transfer *from)
{
    struct sim_link *link = to;
    SIM_CHECK(!link->busy_frame && (!link->busy_push || link->busy_push == from));
    link->from->busy_links -= link->busy_push != NULL;
    link->busy_push = NULL;
    if (is_busy()) {
        link->busy_push = from;
        link->from->busy_links++;
        return -EAGAIN;
    }
    struct sim_bulk *receiver = new_bulk(link->to, described(accepted));
    SIM_CHECK(from->length == receiver->transfer->length);
    link->from->counts.pushes++;
    scheduler_post(&receiver->event);
    if (scheduler_random(2)) {
        receiver->sender = new_bulk(link->from, from);
    } else {
        memcpy(receiver->transfer->data, from->data, from->length);
        link->from->user->transfer_done(link->from->user, from);
    }
    return 0;
}

/* Outboxes */

static uint32_t network_outbox_index(void *to)
{
    struct sim_link *link = to;
    const int *host_of = network.options.host_of;
    SIM_CHECK(!host_of || host_of[link->from->rank] == host_of[link->to->rank]);
    link->from->counts.watches++;
    return (uint32_t)link->to->rank;
}

static void network_wake(void *to)
{
    struct sim_link *link = to;
    link->from->counts.wakes++;
    scheduler_wake(link->to->rank);
}

static bool poll_outboxes(const struct nic *nic, bool all)
{
    return nic->user->poll_outboxes && nic->user->poll_outboxes(nic->user, all);
}

/* The linker sends the library's calls of memcpy here. See sim.mk. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__real_memcpy(void *into, const void *from, size_t length);

__attribute__((used)) void *__wrap_memcpy(void *into, const void *from, size_t length)
{
    if ((uintptr_t)into - (uintptr_t)network.outboxes < network.outboxes_size)
        network.copied_to_outboxes += length;
    if ((uintptr_t)from - (uintptr_t)network.outboxes < network.outboxes_size)
        network.copied_from_outboxes += length;
    return __real_memcpy(into, from, length);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* Progress */

static bool report_bulk(struct nic *nic)
{
    if (!nic->finished.first)
        return false;
    struct sim_bulk *bulk = CONTAINER_OF(nic->finished.first, struct sim_bulk, in_finished);
    list_remove(&nic->finished, &bulk->in_finished);
    nic->user->transfer_done(nic->user, bulk->transfer);
    free(bulk);
    return true;
}

static bool deliver_frame(struct nic *nic)
{
    struct list_node *node = scheduler_random(2) ? nic->readable.first : nic->readable.last;
    if (!node)
        return false;
    struct sim_link *link = CONTAINER_OF(node, struct sim_link, in_readable);
    struct sim_frame *frame = (struct sim_frame *)link->frames.first;
    list_remove(&link->frames, &frame->node);
    if (--link->arrived == 0)
        list_remove(&nic->readable, node);
    int peer = proc_table_find(nic->user->procs, sim_name_of(&network.options, link->from->rank));
    nic->user->frame(nic->user, peer, frame->header, frame->payload, frame->length);
    free(frame);
    return true;
}

/* A rank that tests in a loop never arms, so now and then a poll lets the others run. */
static bool network_poll(struct transport *transport)
{
    enum { POLLS_BEFORE_YIELD = 32 };
    struct nic *nic = (struct nic *)transport;
    if (nic->user->poll_outboxes && scheduler_random(2) && poll_outboxes(nic, false))
        return true;
    if (!nic->readable.first && !nic->finished.first) {
        if (++nic->idle_polls % POLLS_BEFORE_YIELD == 0) {
            scheduler_yield();
            return true; /* the caller must look again before it sleeps */
        }
        return false;
    }
    nic->idle_polls = 0;
    return scheduler_random(2) ? report_bulk(nic) || deliver_frame(nic)
                               : deliver_frame(nic) || report_bulk(nic);
}

/* This is where a rank sleeps. It then tells the engine that there is work to do. */
static int network_arm(struct transport *transport, int *milliseconds)
{
    struct nic *nic = (struct nic *)transport;
    nic->idle_polls = 0;
    if (nic->busy_links || nic->readable.first || nic->finished.first || poll_outboxes(nic, true))
        scheduler_yield();
    else
        scheduler_sleep();
    return -EAGAIN;
}

const struct transport_ops network_transport = {
    .name = "sim",
    .create = network_create,
    .destroy = network_destroy,
    .outbox_index = network_outbox_index,
    .wake = network_wake,
    .frames = { .max_payload = SIM_MAX_PAYLOAD,
                .eager_limit = SIM_EAGER_LIMIT,
                .connect = network_connect,
                .send = network_send },
    .progress = { .poll = network_poll, .arm = network_arm },
    .bulk = { .completes_late = true,
              .offer = network_offer,
              .accept = network_accept,
              .push = network_push },
};
