/* tcp.c - frames and bulk transfers over one TCP connection for each pair of ranks.
 * Nothing is buffered on the way out: a send goes from the caller's memory to the kernel, and
 * answers "busy" until all of it has. A bulk transfer is also received straight into place. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/buffer.h"
#include "common/idmap.h"
#include "common/list.h"
#include "transport/tcp/dialer.h"
#include "transport/tcp/silence.h"

enum {
    READ_SIZE = 16 << 10,
    /* A call holds the socket's lock, and acknowledgements and packets wait for that. */
    MOST_SENT = 256 << 10,
    MOST_RECEIVED = 128 << 10,
    JOIN_LIMIT = 1024,  /* up to here, one more copy costs less than sendmsg does over send */
    SURVEY_NS = 100000, /* how long a lone connection may be read without looking for callers */
    /* A frame lingers only after so many, each so soon after the last. Fewer may be a halo
     * exchange, which should travel while the program computes. */
    BURST_LENGTH = 8,
    BURST_GAP_NS = 10000,
};

/* What precedes each payload on the stream, in the sender's byte order. */
struct prefix {
    uint32_t length;                             /* of a frame's payload, or BULK */
    unsigned char header[TRANSPORT_HEADER_SIZE]; /* for BULK, it starts with the transfer's id */
};

#define BULK UINT32_MAX

struct link {
    int peer;
    int fd;           /* -1 until connected, and again once lost */
    size_t sent;      /* of the frame or transfer that was answered "busy" */
    uint32_t watched; /* its events in the epoll set; 0 if it is not in it */
    bool awaits_room;
    struct buffer input;
    struct bulk_transfer *filling;
    size_t filled;
    int silent_seconds;
    int burst;
    unsigned burst_flushes; /* the count of flushes when it began */
    int64_t burst_at;
    bool lingers;
    struct list_node in_lingering;
};

static struct {
    struct transport transport;
    struct transport_user *user;
    int epoll;
    int timer, timer_seconds; /* for noticing peers that have gone silent */
    struct link **links;      /* by peer; NULL until used */
    struct idmap accepted;    /* transfers awaiting a push; the kind is the peer plus one */
    int connections;
    struct link *first;
    struct list lingering;
    unsigned flushes;
    bool reads_directly;
    int64_t next_survey;
} tcp;

static int watch(struct link *link, uint32_t events)
{
    int operation = !link->watched ? EPOLL_CTL_ADD : events ? EPOLL_CTL_MOD : EPOLL_CTL_DEL;
    if (events == link->watched)
        return 0;
    link->watched = events;
    return epoll_ctl(tcp.epoll, operation, link->fd,
                     &(struct epoll_event){ .events = events, .data.ptr = link });
}

COLD static void lose(struct link *link, const char *why)
{
    (void)watch(link, 0); /* fails only if adding it did */
    close(link->fd);
    link->fd = -1;
    tcp.user->failed(tcp.user, link->peer, why);
}

static void update_watch(struct link *link)
{
    uint32_t events = link->awaits_room ? EPOLLIN | EPOLLOUT : EPOLLIN;
    if (link->fd >= 0 && watch(link, tcp.reads_directly ? 0 : events) < 0)
        lose(link, strerror(errno));
}

/* A lone connection is read without asking epoll, which saves a system call. It leaves the set
 * meanwhile, or each arriving packet would pay for waking it. */
static void read_directly(bool directly)
{
    tcp.reads_directly = directly;
    if (tcp.first)
        update_watch(tcp.first);
}

static struct link *link_to(int peer)
{
    if (!tcp.links[peer]) {
        tcp.links[peer] = alloc_zeroed(1, sizeof(struct link));
        *tcp.links[peer] = (struct link){ .peer = peer, .fd = -1 };
    }
    return tcp.links[peer];
}

static void set_timer(void)
{
    struct itimerspec when = { .it_value.tv_sec = tcp.timer_seconds };
    if (timerfd_settime(tcp.timer, 0, &when, NULL) < 0)
        tcp.user->failed(tcp.user, tcp.user->procs->self, strerror(errno));
}

COLD static void lose_silent_links(void)
{
    for (int peer = 0; peer < tcp.user->procs->count; peer++) {
        struct link *link = tcp.links[peer];
        struct cause cause;
        if (link && link->fd >= 0 &&
            silence_is_too_long(link->fd, tcp.timer_seconds, &link->silent_seconds)) {
            silence_explain(link->fd, link->silent_seconds, &cause);
            lose(link, cause.text);
        }
    }
    set_timer();
}

/* Setting this again sends what is waiting. */
static void send_without_delay(struct link *link)
{
    if (link->fd >= 0 &&
        setsockopt(link->fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0)
        lose(link, strerror(errno));
}

static void on_connected(int peer, int fd)
{
    struct link *link = link_to(peer);
    link->fd = fd;
    if (tcp.connections++ == 0) {
        tcp.first = link;
        set_timer();
    }
    read_directly(false);
    send_without_delay(link);
    update_watch(link);
}

static int tcp_create(struct transport_user *user, struct transport **transport,
                      struct transport_address *out, struct cause *cause)
{
    tcp.transport.ops = &tcp_transport;
    *transport = &tcp.transport;
    int dialer = dialer_open(user, on_connected, out, cause);
    if (dialer < 0)
        return dialer;
    if ((tcp.epoll = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        epoll_ctl(tcp.epoll, EPOLL_CTL_ADD, dialer, &(struct epoll_event){ .events = EPOLLIN }) <
            0 ||
        (tcp.timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) < 0 ||
        epoll_ctl(tcp.epoll, EPOLL_CTL_ADD, tcp.timer,
                  &(struct epoll_event){ EPOLLIN, { &tcp.timer } }) < 0)
        return cause_from_errno(cause, "cannot watch connections");
    tcp.user = user;
    tcp.timer_seconds = silence_period();
    tcp.links = alloc_zeroed((size_t)user->procs->count, sizeof(struct link *));
    return 0;
}

static void tcp_destroy(struct transport *transport)
{
    dialer_close();
    for (int peer = 0; peer < tcp.user->procs->count; peer++) {
        struct link *link = tcp.links[peer];
        if (!link)
            continue;
        if (link->fd >= 0)
            close(link->fd);
        buffer_free(&link->input);
        free(link);
    }
    close(tcp.timer);
    close(tcp.epoll);
    free(tcp.links);
    idmap_free(&tcp.accepted);
    memset(&tcp, 0, sizeof tcp);
}

static void *tcp_connect(struct transport *transport, int peer)
{
    struct link *link = link_to(peer);
    dialer_dial(peer);
    return link;
}

static ssize_t write_rest(const struct link *link, const struct prefix *prefix, const char *payload,
                          size_t length)
{
    int flags = MSG_NOSIGNAL | (link->lingers ? MSG_MORE : 0);
    if (link->sent >= sizeof *prefix) {
        size_t done = link->sent - sizeof *prefix;
        return send(link->fd, payload + done, min_size(length - done, MOST_SENT), flags);
    }
    if (length <= JOIN_LIMIT) {
        char joined[sizeof *prefix + JOIN_LIMIT];
        memcpy(joined, prefix, sizeof *prefix);
        if (length)
            memcpy(joined + sizeof *prefix, payload, length);
        return send(link->fd, joined + link->sent, sizeof *prefix + length - link->sent, flags);
    }
    struct iovec parts[] = { { (char *)prefix + link->sent, sizeof *prefix - link->sent },
                             { (void *)payload, min_size(length, MOST_SENT) } };
    return sendmsg(link->fd, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 }, flags);
}

static void set_lingering(struct link *link, bool lingers)
{
    if (lingers != link->lingers)
        (lingers ? list_append : list_remove)(&tcp.lingering, &link->in_lingering);
    link->lingers = lingers;
}

static int write_out(struct link *link, const struct prefix *prefix, const void *payload,
                     size_t length, bool lingers)
{
    if (link->fd < 0)
        return -EAGAIN;
    set_lingering(link, lingers);
    ssize_t count;
    do {
        count = write_rest(link, prefix, payload, length);
        link->sent += count > 0 ? (size_t)count : 0;
    } while (count >= MOST_SENT && link->sent < sizeof *prefix + length);
    if (count < 0 && errno != EAGAIN) {
        lose(link, strerror(errno));
        return -EAGAIN;
    }
    bool busy = link->sent < sizeof *prefix + length;
    if (!busy)
        link->sent = 0;
    link->awaits_room = busy;
    update_watch(link);
    return busy ? -EAGAIN : 0;
}

static int write_frame(struct link *link, const void *header, const void *payload, size_t length,
                       bool lingers)
{
    struct prefix prefix = { .length = (uint32_t)length };
    memcpy(prefix.header, header, sizeof prefix.header);
    return write_out(link, &prefix, payload, length, lingers);
}

static int tcp_send(void *link, const void *header, const void *payload, size_t length)
{
    return write_frame(link, header, payload, length, false);
}

static int tcp_send_in_burst(void *to, const void *header, const void *payload, size_t length)
{
    struct link *link = to;
    if (link->burst_flushes != tcp.flushes || now_ns() - link->burst_at > BURST_GAP_NS)
        link->burst = 0;
    link->burst += link->burst <= BURST_LENGTH;
    link->burst_flushes = tcp.flushes;
    int rc = write_frame(link, header, payload, length, link->burst > BURST_LENGTH);
    link->burst_at = now_ns();
    return rc;
}

static void tcp_flush(struct transport *transport)
{
    tcp.flushes++;
    LIST_EACH (node, &tcp.lingering) {
        struct link *link = CONTAINER_OF(node, struct link, in_lingering);
        set_lingering(link, false);
        send_without_delay(link);
    }
}

static void tcp_offer(void *link, const struct bulk_transfer *from, struct bulk_descriptor *out)
{
    out->length = 1; /* there is nothing to say but "yes" */
    out->bytes[0] = 0;
}

static enum bulk_result tcp_accept(void *from, const struct bulk_descriptor *offer,
                                   struct bulk_transfer *into, struct bulk_descriptor *out)
{
    const struct link *link = from;
    uint32_t id = idmap_add(&tcp.accepted, link->peer + 1, into);
    out->length = sizeof id;
    memcpy(out->bytes, &id, sizeof id);
    return BULK_POSTED;
}

static int tcp_push(void *link, const struct bulk_descriptor *accepted, struct bulk_transfer *from)
{
    struct prefix prefix = { .length = BULK };
    memcpy(prefix.header, accepted->bytes, min_size(accepted->length, sizeof(uint32_t)));
    int rc = write_out(link, &prefix, from->data, from->length, false);
    if (rc == 0)
        tcp.user->transfer_done(tcp.user, from);
    return rc;
}

static void count_filled(struct link *link, size_t count)
{
    struct bulk_transfer *transfer = link->filling;
    link->filled += count;
    if (link->filled < transfer->length)
        return;
    link->filling = NULL;
    tcp.user->transfer_done(tcp.user, transfer);
}

static void begin_bulk(struct link *link, const struct prefix *prefix)
{
    uint32_t id;
    memcpy(&id, prefix->header, sizeof id);
    if (!(link->filling = idmap_find(&tcp.accepted, id, link->peer + 1))) {
        lose(link, "it sent data that was not asked for");
        return;
    }
    idmap_remove(&tcp.accepted, id);
    buffer_consume(&link->input, sizeof *prefix);
    size_t early = min_size(buffer_length(&link->input), link->filling->length);
    memcpy(link->filling->data, buffer_bytes(&link->input), early);
    buffer_consume(&link->input, early);
    link->filled = 0;
    count_filled(link, early);
}

/* Delivers every whole frame. Returns how many bytes the next is known to lack. */
static size_t deliver(struct link *link)
{
    struct prefix prefix;
    while (link->fd >= 0 && buffer_length(&link->input) >= sizeof prefix) {
        const char *bytes = buffer_bytes(&link->input);
        memcpy(&prefix, bytes, sizeof prefix);
        size_t whole = sizeof prefix + prefix.length;
        if (prefix.length == BULK) {
            begin_bulk(link, &prefix);
        } else if (prefix.length > TRANSPORT_MAX_FRAME) {
            lose(link, "it sent a frame that is too long");
        } else if (buffer_length(&link->input) < whole) {
            return whole - buffer_length(&link->input);
        } else {
            tcp.user->frame(tcp.user, link->peer, prefix.header, bytes + sizeof prefix,
                            prefix.length);
            buffer_consume(&link->input, whole);
        }
    }
    return 0;
}

/* Returns how much was read: 0 if nothing is there or the connection is lost. */
static size_t read_some(struct link *link, void *into, size_t most)
{
    ssize_t count = recv(link->fd, into, most, 0);
    if (count > 0)
        return (size_t)count;
    if (count == 0 || errno != EAGAIN)
        lose(link, count ? strerror(errno) : "it closed the connection");
    return 0;
}

static bool read_in(struct link *link)
{
    if (link->fd < 0)
        return false;
    if (link->filling) {
        size_t count = read_some(link, (char *)link->filling->data + link->filled,
                                 min_size(link->filling->length - link->filled, MOST_RECEIVED));
        count_filled(link, count);
        return count;
    }
    /* A short first read keeps most of a bulk transfer out of the buffer. */
    bool moved = false;
    for (size_t wanted = READ_SIZE; wanted; wanted = deliver(link)) {
        size_t count = read_some(link, buffer_reserve(&link->input, wanted), wanted);
        if (!count)
            break;
        buffer_commit(&link->input, count);
        moved = true;
    }
    return moved;
}

static bool survey(void)
{
    struct epoll_event events[32];
    int ready = epoll_wait(tcp.epoll, events, COUNT_OF(events), 0);
    if (ready < 0 && errno != EINTR)
        tcp.user->failed(tcp.user, tcp.user->procs->self, strerror(errno));
    for (int i = 0; i < ready; i++) {
        if (!events[i].data.ptr)
            dialer_progress();
        else if (events[i].data.ptr == &tcp.timer)
            lose_silent_links();
        else if (events[i].events & ~(uint32_t)EPOLLOUT)
            read_in(events[i].data.ptr);
    }
    return ready > 0;
}

static bool tcp_poll(struct transport *transport)
{
    if (tcp.connections != 1)
        return survey();
    int64_t now = now_ns();
    if (now >= tcp.next_survey) {
        if (tcp.next_survey) /* not straight after a sleep, since another may follow */
            read_directly(true);
        tcp.next_survey = now + SURVEY_NS;
        if (survey())
            return true;
    }
    return read_in(tcp.first);
}

static int tcp_arm(struct transport *transport, int *milliseconds)
{
    read_directly(false);
    tcp.next_survey = 0;
    return tcp.epoll;
}

const struct transport_ops tcp_transport = {
    .name = "tcp",
    .pml = "ob1",
    .btl = "tcp",
    .create = tcp_create,
    .destroy = tcp_destroy,
    .frames = { .max_payload = TRANSPORT_MAX_FRAME,
                .eager_limit = TRANSPORT_MAX_FRAME,
                .connect = tcp_connect,
                .send = tcp_send,
                .send_in_burst = tcp_send_in_burst,
                .flush = tcp_flush },
    .progress = { .poll = tcp_poll, .arm = tcp_arm },
    .bulk = { .offer = tcp_offer, .accept = tcp_accept, .push = tcp_push },
};
