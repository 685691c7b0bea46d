/* shm.c - frames between the ranks of one host.
 * The host's first rank creates one segment with an inbox for each rank, and hands it round. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "common/alloc.h"
#include "transport/shm/doorbell.h"
#include "transport/shm/ring.h"
#include "transport/shm/segment.h"

enum { PAGE = 4096, BATCH = 64 };

struct inbox {
    struct ring ring;
    struct doorbell_name doorbell; /* the owner sets it before it first sleeps */
    _Atomic bool room_wanted;
    _Atomic bool waits_for_room[]; /* for each rank of the host */
};

struct address {
    struct doorbell_name doorbell;
    struct token token;
};

struct shm_link {
    int peer;
    bool busy;
    size_t busy_length; /* of the frame that did not fit */
    struct inbox *inbox;
    struct nontemporal_tuner tuner;
};

static struct {
    struct transport transport;
    struct transport_user *user;
    struct address address;
    int doorbell;
    struct shm_link *links; /* to every rank of this host, in rank order */
    size_t count, own_index;
    size_t busy_links;
    struct inbox *inbox;
    void *segment;
    size_t segment_size;
} shm;

static bool shm_reaches(const struct proc_table *procs, int peer)
{
    return proc_is_local(procs, peer);
}

static int shm_create(struct transport_user *user, struct transport **transport,
                      struct transport_address *out, struct cause *cause)
{
    shm.transport.ops = &shm_transport;
    *transport = &shm.transport;
    if (token_create(&shm.address.token) < 0)
        return cause_from_errno(cause, "getrandom");
    if ((shm.doorbell = doorbell_open(&shm.address.doorbell)) < 0)
        return cause_set(cause, shm.doorbell, "cannot open a socket: %s", strerror(-shm.doorbell));
    shm.user = user;
    for (int peer = 0; peer < user->procs->count; peer++) {
        if (!shm_reaches(user->procs, peer))
            continue;
        if (peer == user->procs->self)
            shm.own_index = shm.count;
        shm.links = alloc_resize(shm.links, shm.count + 1, sizeof *shm.links);
        shm.links[shm.count++] = (struct shm_link){ .peer = peer };
    }
    out->length = sizeof shm.address;
    memcpy(out->bytes, &shm.address, sizeof shm.address);
    return 0;
}

static int look_up(int peer, struct address *out, struct cause *cause)
{
    struct transport_address published;
    if (shm.user->address_of(shm.user, shm_transport.name, peer, &published) < 0 ||
        published.length != sizeof *out)
        return cause_set(cause, -EPROTO, "rank %d does not use it; is its btl setting the same?",
                         peer);
    memcpy(out, published.bytes, sizeof *out);
    return 0;
}

static int give_segment(int fd, int peer, struct cause *cause)
{
    struct address address;
    if (look_up(peer, &address, cause) < 0)
        return -EPROTO;
    int rc = doorbell_give_fd(shm.doorbell, &address.doorbell, &address.token, fd);
    if (rc < 0)
        return cause_set(cause, rc, "cannot share memory with rank %d: %s; try --mca btl tcp", peer,
                         strerror(-rc));
    return 0;
}

/* These two return the segment's descriptor, or -errno. */
static int create_segment(struct cause *cause)
{
    int fd = segment_create(shm.segment_size, cause), rc = 0;
    if (fd < 0)
        return fd;
    for (size_t i = 1; i < shm.count && rc == 0; i++)
        rc = give_segment(fd, shm.links[i].peer, cause);
    if (rc == 0)
        return fd;
    close(fd);
    return rc;
}

static int receive_segment(struct cause *cause)
{
    struct address creator;
    if (look_up(shm.links[0].peer, &creator, cause) < 0) /* or the wait below would never end */
        return -EPROTO;
    int fd = doorbell_take_fd(shm.doorbell, &shm.address.token);
    return fd < 0 ? cause_set(cause, fd, "cannot receive shared memory: %s", strerror(-fd)) : fd;
}

static int shm_start(struct transport *transport, struct cause *cause)
{
    size_t inbox_size = round_up(sizeof(struct inbox) + shm.count * sizeof(_Atomic bool), PAGE);
    shm.segment_size = shm.count * inbox_size;
    int fd = shm.own_index == 0 ? create_segment(cause) : receive_segment(cause);
    if (fd < 0)
        return fd;
    if (!(shm.segment = segment_map(fd, shm.segment_size, cause)))
        return -ENOMEM;
    for (size_t i = 0; i < shm.count; i++)
        shm.links[i].inbox = (struct inbox *)((char *)shm.segment + i * inbox_size);
    shm.inbox = shm.links[shm.own_index].inbox;
    shm.inbox->doorbell = shm.address.doorbell;
    return 0;
}

static void shm_destroy(struct transport *transport)
{
    munmap(shm.segment, shm.segment_size);
    close(shm.doorbell);
    free(shm.links);
    memset(&shm, 0, sizeof shm);
}

static int compare_peers(const void *peer, const void *link)
{
    return *(const int *)peer - ((const struct shm_link *)link)->peer;
}

static void *shm_connect(struct transport *transport, int peer)
{
    return bsearch(&peer, shm.links, shm.count, sizeof *shm.links, compare_peers);
}

COLD static void wake(const struct shm_link *link)
{
    int rc = doorbell_ring(shm.doorbell, &link->inbox->doorbell);
    if (rc < 0)
        shm.user->failed(shm.user, link->peer, strerror(-rc));
}

FLATTEN static int shm_send(void *to, const void *header, const void *payload, size_t length)
{
    struct shm_link *link = to;
    struct ring_frame frame = { shm.user->procs->self, header, payload, length };
    enum ring_put_result result = ring_put(&link->inbox->ring, &frame, &link->tuner);
    if (UNLIKELY(result == RING_FULL)) {
        shm.busy_links += !link->busy;
        link->busy = true;
        link->busy_length = length;
        return -EAGAIN;
    }
    if (UNLIKELY(link->busy)) {
        shm.busy_links--;
        link->busy = false;
    }
    if (result == RING_PUT_WAKE_READER)
        wake(link);
    return 0;
}

COLD static void wake_writers(void)
{
    atomic_store(&shm.inbox->room_wanted, false);
    for (size_t i = 0; i < shm.count; i++)
        if (atomic_load(&shm.inbox->waits_for_room[i]) &&
            atomic_exchange(&shm.inbox->waits_for_room[i], false))
            wake(&shm.links[i]);
}

/* A frame that no receive is waiting for would be copied aside, so it is left for a later call. */
FLATTEN static bool shm_poll(struct transport *transport)
{
    struct ring *ring = &shm.inbox->ring;
    struct ring_frame frame;
    if (!ring_peek(ring, &frame))
        return false;
    for (int count = 1;; count++) {
        bool wants_more =
            shm.user->frame(shm.user, frame.source, frame.header, frame.payload, frame.length);
        ring_consume(ring, &frame);
        if (!wants_more || count == BATCH || frame.length > RING_INLINE || !ring_peek(ring, &frame))
            break;
    }
    ring_release(ring);
    if (atomic_load(&shm.inbox->room_wanted))
        wake_writers();
    return true;
}

static int shm_arm(struct transport *transport, int *milliseconds)
{
    int rc = doorbell_reset(shm.doorbell);
    if (rc < 0)
        return rc;
    for (size_t i = 0; shm.busy_links && i < shm.count; i++) {
        const struct shm_link *link = &shm.links[i];
        if (!link->busy)
            continue;
        atomic_store(&link->inbox->waits_for_room[shm.own_index], true);
        atomic_store(&link->inbox->room_wanted, true);
        if (ring_has_room(&link->inbox->ring, link->busy_length))
            return -EAGAIN;
    }
    return ring_try_sleep(&shm.inbox->ring) ? shm.doorbell : -EAGAIN;
}

const struct transport_ops shm_transport = {
    .name = "shm",
    .btl = "sm vader shm",
    .is_local = true,
    .reaches = shm_reaches,
    .create = shm_create,
    .start = shm_start,
    .destroy = shm_destroy,
    .frames = { .max_payload = RING_MAX_PAYLOAD,
                .eager_limit = 16 << 10,
                .connect = shm_connect,
                .send = shm_send },
    .progress = { .poll = shm_poll, .arm = shm_arm },
};
