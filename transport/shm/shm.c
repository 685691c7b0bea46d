/* shm.c - the shared-memory transport, between the ranks of one job on one host.
 *
 * The host's lowest rank creates one segment, with an inbox for each of those ranks, and hands it
 * to the others. An inbox is a ring (see ring.h, which also explains sleeping and waking). A long
 * message is a stream of frames, so that both sides copy at the same time. But if its sender is not
 * polling, the receiver may pull it instead (pull.h). After the inboxes come the outboxes
 * (outbox.h).
 *
 * In the segment a process is known by its index, which counts the host's ranks in rank order. Each
 * process works the indices out for itself, and maps them to its own peers. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "transport/shm/doorbell.h"
#include "transport/shm/outbox.h"
#include "transport/shm/pull.h"
#include "transport/shm/ring.h"
#include "transport/shm/segment.h"

enum {
    PAGE = 4096,
    BATCH = 64, /* the most frames that one poll delivers */
    /* A frame that is still half written after this many tries to sleep has a stopped writer. */
    TRIES_FOR_WRITER = 8,
    LONGEST_WRITER_WAIT_MS = 20,
};

/* One rank's part of the segment. */
struct inbox {
    struct ring ring;
    alignas(RING_ALIGNMENT) _Atomic bool is_polling; /* see transport_pull_ops */
    struct pull_source source;                       /* the owner sets it before its first offer */
    /* The owner sets this and then looks at the outboxes, and a writer publishes and then looks at
     * this. Only a writer clears it, since one thread may sleep while another polls. */
    alignas(RING_ALIGNMENT) _Atomic bool may_be_asleep;
    alignas(RING_ALIGNMENT) struct doorbell_name doorbell; /* set before the owner first sleeps */
    _Atomic bool room_wanted;      /* a flag below may be set; this spares the owner a scan */
    _Atomic bool waits_for_room[]; /* by index: that writer may be asleep until there is room */
};

struct shm_address {
    struct doorbell_name doorbell;
    struct token token; /* whoever hands us the segment must show it */
};

struct shm_link {
    struct shm *shm;
    struct inbox *inbox; /* the peer's */
    int peer;
    uint32_t own_index; /* a copy of the transport's, so that a send reads only its link */
    bool is_busy;       /* the last send found the peer's ring full */
    size_t busy_length; /* the length of the payload that did not fit */
    enum pull_access pull_access;
    struct nontemporal_tuner tuner;
};

struct shm {
    struct transport transport;
    struct transport_user *user;
    struct inbox *inbox; /* our own */
    uint32_t count;      /* how many processes share the segment, including this one */
    uint32_t own_index;
    uint32_t busy_count; /* how many links are busy */
    bool is_polling;     /* a copy of the inbox's, whose cache line other processes read */
    bool makes_offers;
    uint32_t last_woken; /* the index of the writer that was last told of room */
    uint64_t stalled_at; /* the position at which a half-written frame has prevented sleep */
    int stalls;          /* how often it has */
    int doorbell;
    struct shm_address address;
    void *segment; /* NULL until the transport has started */
    size_t segment_size;
    struct outboxes outboxes;
    struct shm_link links[]; /* by index, which is also in order of peer */
};

static struct shm *shm_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct shm, transport);
}

static int rank_of(const struct shm_link *link)
{
    return proc_name_of(link->shm->user->procs, link->peer).rank;
}

/* Starting and ending */

/* The segment is laid out once, when the job starts, so it has no inbox for another job's ranks. */
static bool shm_reaches(const struct proc_table *procs, int peer)
{
    return peer < procs->world_size && proc_is_local(procs, peer);
}

static struct shm *allocate(struct transport_user *user)
{
    const struct proc_table *procs = user->procs;
    uint32_t count = 0, own_index = 0;
    for (int peer = 0; peer < procs->count; peer++) {
        if (peer == procs->self)
            own_index = count;
        count += shm_reaches(procs, peer);
    }
    struct shm *shm = alloc_zeroed(1, sizeof *shm + count * sizeof(struct shm_link));
    *shm = (struct shm){ { &shm_transport }, user, .count = count, .own_index = own_index };
    struct shm_link *link = shm->links;
    for (int peer = 0; peer < procs->count; peer++)
        if (shm_reaches(procs, peer))
            *link++ = (struct shm_link){ .shm = shm, .peer = peer, .own_index = own_index };
    ASSERT(shm->links[own_index].peer == procs->self);
    return shm;
}

static int shm_create(struct transport_user *user, struct transport **out,
                      struct transport_address *address, struct cause *cause)
{
    struct shm_address own;
    if (token_create(&own.token) < 0)
        return cause_from_errno(cause, "getrandom");
    int doorbell = doorbell_open(&own.doorbell);
    if (doorbell < 0)
        return cause_set(cause, doorbell, "cannot open a socket: %s", strerror(-doorbell));
    struct shm *shm = allocate(user);
    shm->doorbell = doorbell;
    shm->address = own;
    shm->makes_offers = setting_is_on(SETTING_SHM_PULL);
    address->length = sizeof own;
    memcpy(address->bytes, &own, sizeof own);
    *out = &shm->transport;
    return 0;
}

static int fetch_address(const struct shm_link *link, struct shm_address *out, struct cause *cause)
{
    struct transport_user *user = link->shm->user;
    struct transport_address published;
    if (user->address_of(user, shm_transport.name, link->peer, &published) < 0 ||
        published.length != sizeof *out)
        return cause_set(cause, -EPROTO, "rank %d does not use it; is its btl setting the same?",
                         rank_of(link));
    memcpy(out, published.bytes, sizeof *out);
    return 0;
}

static int give_segment(const struct shm_link *link, int fd, struct cause *cause)
{
    struct shm_address address;
    if (fetch_address(link, &address, cause) < 0)
        return -EPROTO;
    int rc = doorbell_give_fd(link->shm->doorbell, &address.doorbell, &address.token, fd);
    if (rc < 0)
        return cause_set(cause, rc, "cannot share memory with rank %d: %s; try --mca btl tcp",
                         rank_of(link), strerror(-rc));
    return 0;
}

/* Makes the segment and hands it to the host's other ranks. Returns its descriptor, or -errno. */
static int create_segment(const struct shm *shm, struct cause *cause)
{
    int fd = segment_create(shm->segment_size, cause), rc = 0;
    if (fd < 0)
        return fd;
    for (uint32_t i = 1; i < shm->count && rc == 0; i++)
        rc = give_segment(&shm->links[i], fd, cause);
    if (rc == 0)
        return fd;
    close(fd);
    return rc;
}

/* Waits for the segment. Returns its descriptor, or -errno. */
static int receive_segment(const struct shm *shm, struct cause *cause)
{
    /* If the creator does not use this transport, the wait would never end. */
    struct shm_address creator;
    if (fetch_address(&shm->links[0], &creator, cause) < 0)
        return -EPROTO;
    int fd = doorbell_take_fd(shm->doorbell, &shm->address.token);
    return fd < 0 ? cause_set(cause, fd, "cannot receive shared memory: %s", strerror(-fd)) : fd;
}

static int shm_start(struct transport *transport, struct cause *cause)
{
    struct shm *shm = shm_of(transport);
    size_t inbox_size = round_up(sizeof(struct inbox) + shm->count * sizeof(_Atomic bool), PAGE);
    size_t least = shm->count * inbox_size, most = least + shm->count * outbox_size(shm->count);
    /* Collectives can do without outboxes, so a limit on the size of files only leaves those out.
     */
    shm->segment_size =
        shm->count >= OUTBOX_FEWEST_RANKS && segment_is_allowed(most) ? most : least;
    int fd = shm->own_index == 0 ? create_segment(shm, cause) : receive_segment(shm, cause);
    if (fd < 0)
        return fd;
    shm->segment_size =
        lseek(fd, 0, SEEK_END) == (off_t)most ? most : least; /* as its creator chose */
    if (!(shm->segment = segment_map(fd, shm->segment_size, cause)))
        return -ENOMEM;
    for (uint32_t i = 0; i < shm->count; i++)
        shm->links[i].inbox = (struct inbox *)((char *)shm->segment + i * inbox_size);
    shm->inbox = shm->links[shm->own_index].inbox;
    shm->inbox->doorbell = shm->address.doorbell;
    shm->outboxes =
        (struct outboxes){ (char *)shm->segment + least, shm->count, .own_index = shm->own_index };
    shm->user->outboxes = shm->segment_size == most ? &shm->outboxes : NULL;
    return 0;
}

static void shm_destroy(struct transport *transport)
{
    struct shm *shm = shm_of(transport);
    if (shm->segment)
        munmap(shm->segment, shm->segment_size);
    close(shm->doorbell);
    free(shm);
}

/* Sending */

static int compare_peers(const void *peer, const void *link)
{
    return *(const int *)peer - ((const struct shm_link *)link)->peer;
}

static void *shm_connect(struct transport *transport, int peer)
{
    struct shm *shm = shm_of(transport);
    ASSERT(shm_reaches(shm->user->procs, peer));
    return bsearch(&peer, shm->links, shm->count, sizeof *shm->links, compare_peers);
}

COLD static void wake(const struct shm_link *link)
{
    const struct shm *shm = link->shm;
    int rc = doorbell_ring(shm->doorbell, &link->inbox->doorbell);
    if (rc < 0)
        shm->user->failed(shm->user, link->peer, strerror(-rc));
}

FLATTEN static int shm_send(void *to, const void *header, const void *payload, size_t length)
{
    struct shm_link *link = to;
    struct ring_frame frame = { link->own_index, header, payload, length };
    enum ring_put_result result = ring_put(&link->inbox->ring, &frame, &link->tuner);
    if (UNLIKELY(result == RING_FULL)) {
        link->shm->busy_count += !link->is_busy;
        link->is_busy = true;
        link->busy_length = length;
        return -EAGAIN;
    }
    if (UNLIKELY(link->is_busy)) {
        ASSERT(link->shm->busy_count > 0);
        link->shm->busy_count--;
        link->is_busy = false;
    }
    if (result == RING_PUT_WAKE_READER)
        wake(link);
    return 0;
}

/* Outboxes */

static uint32_t shm_outbox_index(void *to)
{
    const struct shm_link *link = to;
    return (uint32_t)(link - link->shm->links);
}

static void shm_wake(void *to)
{
    const struct shm_link *link = to;
    if (atomic_load(&link->inbox->may_be_asleep) &&
        atomic_exchange(&link->inbox->may_be_asleep, false))
        wake(link);
}

/* Pulling */

static void set_polling(struct shm *shm, bool is_polling)
{
    if (UNLIKELY(shm->is_polling != is_polling))
        atomic_store_explicit(&shm->inbox->is_polling, is_polling, memory_order_relaxed);
    shm->is_polling = is_polling;
}

/* The offer is just the buffer's address. */
static void shm_offer(void *link, const struct bulk_transfer *from, struct bulk_descriptor *out)
{
    struct shm *shm = ((struct shm_link *)link)->shm;
    if (!shm->makes_offers)
        return;
    if (!shm->inbox->source.pid)
        pull_allow(&shm->address.token, &shm->inbox->source);
    set_polling(shm, false);
    out->length = sizeof from->data;
    memcpy(out->bytes, &from->data, sizeof from->data);
}

/* A sender that cannot be read counts as polling, so that frames are asked for without delay. */
static bool shm_sender_is_polling(void *from)
{
    const struct shm_link *link = from;
    return link->pull_access == PULL_DENIED ||
           atomic_load_explicit(&link->inbox->is_polling, memory_order_relaxed);
}

static bool shm_pull(void *from, const struct bulk_descriptor *offer, size_t offset, void *into,
                     size_t length)
{
    struct shm_link *link = from;
    const char *address;
    if (offer->length != sizeof address)
        return false;
    memcpy(&address, offer->bytes, sizeof address);
    return pull_copy(&link->inbox->source, &link->pull_access, into, address + offset, length);
}

/* Receiving, and sleeping */

/* Wakes the next writer that waits for room. If all were woken, one would take the room and the
 * rest would go back to sleep. Writers set their own flag before `room_wanted`, and we clear that
 * before the scan. So a writer whom the scan misses leaves `room_wanted` set for the next poll. */
COLD static void wake_a_writer(struct shm *shm)
{
    struct inbox *inbox = shm->inbox;
    atomic_store(&inbox->room_wanted, false);
    for (uint32_t tried = 0; tried < shm->count; tried++) {
        uint32_t i = shm->last_woken = (shm->last_woken + 1) % shm->count;
        if (atomic_load(&inbox->waits_for_room[i]) &&
            atomic_exchange(&inbox->waits_for_room[i], false)) {
            atomic_store(&inbox->room_wanted, true); /* there may be more */
            wake(&shm->links[i]);
            return;
        }
    }
}

/* A batch ends once no receive is posted, since the next frame would be copied aside as an
 * unexpected message. It also ends after a long frame, whose room the writer may need at once. */
FLATTEN static bool shm_poll(struct transport *transport)
{
    struct shm *shm = shm_of(transport);
    struct inbox *inbox = shm->inbox;
    struct ring *ring = &inbox->ring;
    struct ring_frame frame;
    set_polling(shm, true);
    bool has_read =
        UNLIKELY(shm->user->poll_outboxes) && shm->user->poll_outboxes(shm->user, false);
    if (!ring_peek(ring, shm->count, &frame)) {
        if (atomic_load(&inbox->room_wanted))
            wake_a_writer(shm);
        return has_read;
    }
    for (int delivered = 1;; delivered++) {
        bool wants_more = shm->user->frame(shm->user, shm->links[frame.writer].peer, frame.header,
                                           frame.payload, frame.length);
        ring_consume(ring, &frame);
        if (!wants_more || delivered == BATCH || frame.length > RING_INLINE ||
            !ring_peek(ring, shm->count, &frame))
            break;
    }
    if (ring_release(ring) && atomic_load(&inbox->room_wanted))
        wake_a_writer(shm);
    return true;
}

/* The next frame has been claimed, so its writer will not wake us. It should be there in a moment,
 * but the writer may have been stopped, so after some tries we look only now and then. */
COLD static int await_writer(struct shm *shm, int *milliseconds)
{
    struct ring *ring = &shm->inbox->ring;
    if (ring_peek(ring, shm->count, &(struct ring_frame){ 0 }))
        return -EAGAIN;
    if (shm->stalled_at != ring->read)
        shm->stalls = 0;
    shm->stalled_at = ring->read;
    shm->stalls += shm->stalls < TRIES_FOR_WRITER + LONGEST_WRITER_WAIT_MS;
    int wait = shm->stalls - TRIES_FOR_WRITER;
    if (wait <= 0)
        return -EAGAIN;
    *milliseconds = wait < *milliseconds ? wait : *milliseconds;
    return shm->doorbell;
}

/* Asks to be woken by the reader of each ring that we found full, and by our own next writer. */
static int shm_arm(struct transport *transport, int *milliseconds)
{
    struct shm *shm = shm_of(transport);
    int rc = doorbell_reset(shm->doorbell);
    if (rc < 0)
        return rc;
    for (uint32_t i = 0; shm->busy_count && i < shm->count; i++) {
        const struct shm_link *link = &shm->links[i];
        if (!link->is_busy)
            continue;
        atomic_store(&link->inbox->waits_for_room[shm->own_index], true);
        atomic_store(&link->inbox->room_wanted, true);
        if (ring_has_room(&link->inbox->ring, link->busy_length))
            return -EAGAIN;
    }
    if (atomic_load(&shm->inbox->room_wanted)) /* each poll wakes one more writer */
        return -EAGAIN;
    atomic_store(&shm->inbox->may_be_asleep, true);
    if (shm->user->poll_outboxes && shm->user->poll_outboxes(shm->user, true))
        return -EAGAIN;
    rc = ring_try_sleep(&shm->inbox->ring) ? shm->doorbell : await_writer(shm, milliseconds);
    set_polling(shm, rc < 0);
    return rc;
}

const struct transport_ops shm_transport = {
    .name = "shm",
    .btl = "sm vader shm",
    .is_local = true,
    .reaches = shm_reaches,
    .create = shm_create,
    .start = shm_start,
    .destroy = shm_destroy,
    .outbox_index = shm_outbox_index,
    .wake = shm_wake,
    .frames = { .max_payload = RING_MAX_PAYLOAD,
                .eager_limit = 16 << 10,
                .connect = shm_connect,
                .send = shm_send },
    .progress = { .poll = shm_poll, .arm = shm_arm },
    .bulk = { .offer = shm_offer },
    .pull = { .sender_is_polling = shm_sender_is_polling, .copy = shm_pull },
};
