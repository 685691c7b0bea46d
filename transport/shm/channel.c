/* channel.c - the shared-memory transport between processes of different jobs on one host.
 *
 * A job's own segment is laid out once, when it starts (shm.c). Other jobs come and go, so here
 * each direction between two processes has a channel, which is a ring and a Unix connection. The
 * writer makes both on first use, sends its name, the reader's token and the ring's memory, and
 * needs no answer. After that a byte either way means "look again", and the end of the connection
 * means that the peer has gone. */
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include "common/alloc.h"
#include "common/descriptor.h"
#include "common/list.h"
#include "common/token.h"
#include "common/unix_socket.h"
#include "transport/shm/ring.h"
#include "transport/shm/segment.h"

/* A process that spins looks at the sockets only this often, to keep system calls off that path. */
enum { EPOLL_INTERVAL_NS = 20000, BATCH = 64 };
enum { DROPPED = PROC_UNKNOWN - 1 }; /* the peer of a channel whose hello was turned down */

struct channel_address {
    char socket[UNIX_SOCKET_NAME_SIZE];
    struct token token;
};

struct channel_hello {
    struct proc_name from;
    struct token token;
};

struct channel_memory {
    struct ring ring;
    alignas(RING_ALIGNMENT) _Atomic bool room_wanted; /* the writer may be asleep */
};

struct channel {
    struct list_node node;
    struct channels *set;
    int fd;                        /* -1 once the connection has ended */
    int peer;                      /* PROC_UNKNOWN until the hello has come */
    struct channel_memory *memory; /* NULL until then, and if connecting has failed */
    bool is_incoming;
    bool is_busy; /* the last send, of `busy_length` bytes, found the ring full */
    size_t busy_length;
    struct nontemporal_tuner tuner;
};

struct channels {
    struct transport base;
    struct transport_user *user;
    struct channel_address address;
    int listener, epoll; /* an event's pointer is a channel, or NULL for the listener */
    int64_t next_epoll_ns;
    struct list all; /* of channels */
};

static struct channel *channel_at(struct list_node *node)
{
    return CONTAINER_OF(node, struct channel, node);
}

static struct channel *add_channel(struct channels *set, int fd, int peer)
{
    struct channel *channel = alloc_zeroed(1, sizeof *channel);
    *channel = (struct channel){ .set = set, .fd = fd, .peer = peer, .is_incoming = peer < 0 };
    list_append(&set->all, &channel->node);
    struct epoll_event event = { EPOLLIN, { channel } };
    if (fd >= 0 && epoll_ctl(set->epoll, EPOLL_CTL_ADD, fd, &event) < 0)
        message_fatal("cannot watch a connection: %s", strerror(errno));
    return channel;
}

static void hang_up(struct channel *channel)
{
    if (channel->fd < 0)
        return;
    /* A forked child may hold a copy, so closing is not enough. Neither of these can fail here. */
    (void)epoll_ctl(channel->set->epoll, EPOLL_CTL_DEL, channel->fd, NULL);
    (void)shutdown(channel->fd, SHUT_RDWR);
    close(channel->fd);
    channel->fd = -1;
}

static void channels_forget(struct transport *transport, int peer)
{
    struct channels *set = CONTAINER_OF(transport, struct channels, base);
    LIST_EACH (node, &set->all) {
        struct channel *channel = channel_at(node);
        if (channel->peer != peer)
            continue;
        hang_up(channel);
        if (channel->memory)
            munmap(channel->memory, sizeof *channel->memory);
        list_remove(&set->all, node);
        free(channel);
    }
}

/* A full socket holds wake-ups already, and epoll reports a broken one. */
COLD static void wake(const struct channel *channel)
{
    (void)send(channel->fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* Sending */

static void *channels_connect(struct transport *transport, int peer)
{
    struct channels *set = CONTAINER_OF(transport, struct channels, base);
    struct transport_user *user = set->user;
    struct transport_address published;
    struct channel_address address = { 0 };
    if (user->address_of(user, transport->ops->name, peer, &published) == 0)
        memcpy(&address, published.bytes, min_size(published.length, sizeof address));
    address.socket[sizeof address.socket - 1] = '\0';
    struct channel_hello hello = { proc_name_of(user->procs, user->procs->self), address.token };
    struct msghdr message = { .msg_iov = &(struct iovec){ &hello, sizeof hello }, .msg_iovlen = 1 };

    struct cause cause;
    struct channel *channel = add_channel(set, unix_socket_connect(address.socket), peer);
    int memfd = segment_create(sizeof *channel->memory, &cause);
    ssize_t rc = channel->fd < 0 ? channel->fd : descriptor_send(channel->fd, message, memfd);
    if (memfd < 0 || !(channel->memory = segment_map(memfd, sizeof *channel->memory, &cause)))
        message_fatal("%s", cause.text);
    else if (rc < 0)
        user->failed(user, peer, strerror((int)-rc));
    return channel;
}

static int channels_send(void *link, const void *header, const void *payload, size_t length)
{
    struct channel *channel = link;
    struct ring_frame frame = { 0, header, payload, length };
    enum ring_put_result result = ring_put(&channel->memory->ring, &frame, &channel->tuner);
    channel->is_busy = result == RING_FULL;
    channel->busy_length = length;
    if (result == RING_PUT_WAKE_READER)
        wake(channel);
    return channel->is_busy ? -EAGAIN : 0;
}

/* Receiving */

/* A batch ends as it does in shm.c. Returns false if there was no frame. */
static bool deliver(struct channel *channel)
{
    struct transport_user *user = channel->set->user;
    struct channel_memory *memory = channel->memory;
    struct ring_frame frame;
    int count = 0;
    for (bool more = channel->is_incoming && memory; more && ring_peek(&memory->ring, 1, &frame);) {
        more = user->frame(user, channel->peer, frame.header, frame.payload, frame.length);
        more &= ++count < BATCH && frame.length <= RING_INLINE;
        ring_consume(&memory->ring, &frame);
    }
    if (count && ring_release(&memory->ring) && atomic_exchange(&memory->room_wanted, false))
        wake(channel);
    return count;
}

/* Drops a connection with the wrong token, or from a process that is not known. */
static void read_hello(struct channel *channel)
{
    struct channels *set = channel->set;
    struct channel_hello hello;
    struct cause cause;
    int memfd;
    ssize_t count = descriptor_receive(channel->fd, &hello, sizeof hello, &memfd);
    if (count == -EAGAIN)
        return;
    if (count == sizeof hello && token_equal(&hello.token, &set->address.token))
        channel->peer = proc_table_find(set->user->procs, hello.from);
    if (channel->peer == PROC_UNKNOWN) {
        if (memfd >= 0)
            close(memfd);
        channel->peer = DROPPED;
    } else if (!(channel->memory = segment_map(memfd, sizeof *channel->memory, &cause))) {
        message_fatal("%s", cause.text);
    }
}

/* Another user's connection is closed at once, so it can hold no descriptor. */
static void accept_channels(struct channels *set)
{
    for (int turn = 0; turn < SOMAXCONN; turn++) {
        int fd = accept4(set->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED)
            message_fatal("cannot accept a connection: %s", strerror(errno));
        if (fd < 0)
            return;
        if (unix_socket_is_own_user(fd))
            read_hello(add_channel(set, fd, PROC_UNKNOWN));
        else
            close(fd);
    }
}

/* Whatever the peer wrote before it went is delivered first, even from a channel that is new. */
static void on_hang_up(struct channel *channel)
{
    struct channels *set = channel->set;
    hang_up(channel);
    accept_channels(set);
    LIST_EACH (node, &set->all)
        if (channel_at(node)->peer == PROC_UNKNOWN)
            read_hello(channel_at(node));
    LIST_EACH (node, &set->all)
        while (channel_at(node)->peer == channel->peer && deliver(channel_at(node)))
            continue;
    set->user->failed(set->user, channel->peer, "it closed the connection");
}

/* Events are taken singly, since handling one may free the channel of another. Returns false if
 * there was none. */
static bool handle_event(struct channels *set)
{
    struct epoll_event event;
    int ready = epoll_wait(set->epoll, &event, 1, 0);
    if (ready < 0 && errno != EINTR)
        message_fatal("epoll_wait: %s", strerror(errno));
    if (ready <= 0)
        return false;
    struct channel *channel = event.data.ptr;
    char wakeups[64];
    ssize_t count;
    if (!channel)
        accept_channels(set);
    else if (channel->peer == PROC_UNKNOWN)
        read_hello(channel);
    else if ((count = recv(channel->fd, wakeups, sizeof wakeups, MSG_DONTWAIT)) == 0 ||
             (count < 0 && errno != EAGAIN))
        on_hang_up(channel);
    channels_forget(&set->base, DROPPED);
    return true;
}

static bool channels_poll(struct transport *transport)
{
    struct channels *set = CONTAINER_OF(transport, struct channels, base);
    bool moved = false;
    LIST_EACH (node, &set->all)
        moved |= deliver(channel_at(node));
    int64_t now = now_ns();
    if (now < set->next_epoll_ns)
        return moved;
    if (handle_event(set))
        return true;
    set->next_epoll_ns = now + EPOLL_INTERVAL_NS;
    return moved;
}

static int channels_arm(struct transport *transport, int *milliseconds)
{
    struct channels *set = CONTAINER_OF(transport, struct channels, base);
    set->next_epoll_ns = 0;
    LIST_EACH (node, &set->all) {
        struct channel *channel = channel_at(node);
        struct channel_memory *memory = channel->memory;
        if (channel->is_busy) {
            atomic_store(&memory->room_wanted, true);
            if (ring_has_room(&memory->ring, channel->busy_length))
                return -EAGAIN;
        } else if (channel->is_incoming && memory && !ring_try_sleep(&memory->ring)) {
            if (ring_peek(&memory->ring, 1, &(struct ring_frame){ 0 }))
                return -EAGAIN;
            *milliseconds = min_int(*milliseconds, 1); /* a half-written frame brings no wake-up */
        }
    }
    return set->epoll;
}

/* The transport as a whole */

static bool channels_reach(const struct proc_table *procs, int peer)
{
    return proc_is_foreign(procs, peer) && proc_is_local(procs, peer);
}

static void channels_destroy(struct transport *transport)
{
    struct channels *set = CONTAINER_OF(transport, struct channels, base);
    while (set->all.first)
        channels_forget(transport, channel_at(set->all.first)->peer);
    if (set->listener >= 0)
        close(set->listener);
    if (set->epoll >= 0)
        close(set->epoll);
    free(set);
}

static int channels_create(struct transport_user *user, struct transport **out,
                           struct transport_address *address, struct cause *cause)
{
    struct channels *set = alloc_zeroed(1, sizeof *set);
    *set = (struct channels){ { &shm_channel_transport }, user, .epoll = -1 };
    if ((set->listener = unix_socket_listen(set->address.socket)) < 0 ||
        (set->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0 || token_create(&set->address.token) < 0 ||
        epoll_ctl(set->epoll, EPOLL_CTL_ADD, set->listener,
                  &(struct epoll_event){ .events = EPOLLIN }) < 0) {
        int rc = cause_from_errno(cause, "cannot listen for other jobs");
        channels_destroy(&set->base);
        return rc;
    }
    address->length = sizeof set->address;
    memcpy(address->bytes, &set->address, sizeof set->address);
    *out = &set->base;
    return 0;
}

const struct transport_ops shm_channel_transport = {
    .name = "shm",
    .btl = "sm vader shm",
    .is_local = true,
    .reaches = channels_reach,
    .create = channels_create,
    .forget = channels_forget,
    .destroy = channels_destroy,
    .frames = { RING_MAX_PAYLOAD, 16 << 10, channels_connect, .send = channels_send },
    .progress = { .poll = channels_poll, .arm = channels_arm },
};
