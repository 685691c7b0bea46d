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
#include "transport/tcp/connector.h"
#include "transport/tcp/liveness.h"

enum {
    READ_SIZE = 16 << 10,
    /* A call holds the socket's lock, and acknowledgements and packets wait for that. */
    MAX_SEND_SIZE = 256 << 10,
    MAX_RECEIVE_SIZE = 128 << 10,
    JOIN_LIMIT = 1024, /* up to here, one more copy costs less than sendmsg does over send */
    EPOLL_INTERVAL_NS =
        100000, /* how long a lone connection may be read without looking for callers */
    /* A frame lingers only after so many, each so soon after the last. Fewer may be a halo
     * exchange, which should travel while the program computes. */
    BURST_LENGTH = 8,
    BURST_GAP_NS = 10000,
};

/* What precedes each payload on the stream, in the sender's byte order. */
struct record_header {
    uint32_t length; /* of a frame's payload, or BULK_RECORD */
    unsigned char
        header[TRANSPORT_HEADER_SIZE]; /* for BULK_RECORD, it starts with the transfer's id */
};

#define BULK_RECORD UINT32_MAX

struct tcp_link {
    int peer;
    int fd;           /* -1 until connected, and again once lost */
    size_t sent;      /* of the frame or transfer that was answered "busy" */
    uint32_t watched; /* its events in the epoll set; 0 if it is not in it */
    bool is_blocked;
    struct buffer input;
    struct bulk_transfer *receiving;
    size_t received;
    int silent_seconds;
    int burst;
    unsigned burst_flushes; /* the count of flushes when it began */
    int64_t burst_at;
    bool is_corked;
    struct list_node corked_node;
};

static struct {
    struct transport transport;
    struct transport_user *user;
    int epoll;
    int timer, timer_seconds; /* for noticing peers that have gone silent */
    struct tcp_link **links;  /* by peer; NULL until used */
    struct idmap accepted;    /* transfers awaiting a push; the kind is the peer plus one */
    int connections;
    struct tcp_link *first;
    struct list corked;
    unsigned flushes;
    bool reads_directly;
    int64_t next_epoll_ns;
} tcp;

static int watch(struct tcp_link *link, uint32_t events)
{
    int operation = !link->watched ? EPOLL_CTL_ADD : events ? EPOLL_CTL_MOD : EPOLL_CTL_DEL;
    if (events == link->watched)
        return 0;
    link->watched = events;
    return epoll_ctl(tcp.epoll, operation, link->fd,
                     &(struct epoll_event){ .events = events, .data.ptr = link });
}

COLD static void fail_link(struct tcp_link *link, const char *why)
{
    (void)watch(link, 0); /* fails only if adding it did */
    close(link->fd);
    link->fd = -1;
    tcp.user->failed(tcp.user, link->peer, why);
}

static void update_watch(struct tcp_link *link)
{
    uint32_t events = link->is_blocked ? EPOLLIN | EPOLLOUT : EPOLLIN;
    if (link->fd >= 0 && watch(link, tcp.reads_directly ? 0 : events) < 0)
        fail_link(link, strerror(errno));
}

/* A lone connection is read without asking epoll, which saves a system call. It leaves the set
 * meanwhile, or each arriving packet would pay for waking it. */
static void read_directly(bool directly)
{
    tcp.reads_directly = directly;
    if (tcp.first)
        update_watch(tcp.first);
}

static struct tcp_link *link_to(int peer)
{
    if (!tcp.links[peer]) {
        tcp.links[peer] = alloc_zeroed(1, sizeof(struct tcp_link));
        *tcp.links[peer] = (struct tcp_link){ .peer = peer, .fd = -1 };
    }
    return tcp.links[peer];
}

static void set_timer(void)
{
    struct itimerspec when = { .it_value.tv_sec = tcp.timer_seconds };
    if (timerfd_settime(tcp.timer, 0, &when, NULL) < 0)
        tcp.user->failed(tcp.user, tcp.user->procs->self, strerror(errno));
}

COLD static void check_liveness(void)
{
    for (int peer = 0; peer < tcp.user->procs->count; peer++) {
        struct tcp_link *link = tcp.links[peer];
        struct cause cause;
        if (link && link->fd >= 0 &&
            liveness_has_timed_out(link->fd, tcp.timer_seconds, &link->silent_seconds)) {
            liveness_explain(link->fd, link->silent_seconds, &cause);
            fail_link(link, cause.text);
        }
    }
    set_timer();
}

/* Setting this again sends what is waiting. */
static void send_without_delay(struct tcp_link *link)
{
    if (link->fd >= 0 &&
        setsockopt(link->fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0)
        fail_link(link, strerror(errno));
}

static void on_connected(int peer, int fd)
{
    struct tcp_link *link = link_to(peer);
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
    int connector = connector_create(user, on_connected, out, cause);
    if (connector < 0)
        return connector;
    if ((tcp.epoll = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        epoll_ctl(tcp.epoll, EPOLL_CTL_ADD, connector, &(struct epoll_event){ .events = EPOLLIN }) <
            0 ||
        (tcp.timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) < 0 ||
        epoll_ctl(tcp.epoll, EPOLL_CTL_ADD, tcp.timer,
                  &(struct epoll_event){ EPOLLIN, { &tcp.timer } }) < 0)
        return cause_from_errno(cause, "cannot watch connections");
    tcp.user = user;
    tcp.timer_seconds = liveness_period();
    tcp.links = alloc_zeroed((size_t)user->procs->count, sizeof(struct tcp_link *));
    return 0;
}

static void tcp_destroy(struct transport *transport)
{
    connector_destroy();
    for (int peer = 0; peer < tcp.user->procs->count; peer++) {
        struct tcp_link *link = tcp.links[peer];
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
    struct tcp_link *link = link_to(peer);
    connector_connect(peer);
    return link;
}

static ssize_t send_rest(const struct tcp_link *link, const struct record_header *prefix,
                         const char *payload, size_t length)
{
    int flags = MSG_NOSIGNAL | (link->is_corked ? MSG_MORE : 0);
    if (link->sent >= sizeof *prefix) {
        size_t done = link->sent - sizeof *prefix;
        return send(link->fd, payload + done, min_size(length - done, MAX_SEND_SIZE), flags);
    }
    if (length <= JOIN_LIMIT) {
        char joined[sizeof *prefix + JOIN_LIMIT];
        memcpy(joined, prefix, sizeof *prefix);
        if (length)
            memcpy(joined + sizeof *prefix, payload, length);
        return send(link->fd, joined + link->sent, sizeof *prefix + length - link->sent, flags);
    }
    struct iovec parts[] = { { (char *)prefix + link->sent, sizeof *prefix - link->sent },
                             { (void *)payload, min_size(length, MAX_SEND_SIZE) } };
    return sendmsg(link->fd, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 }, flags);
}

static void set_corked(struct tcp_link *link, bool lingers)
{
    if (lingers != link->is_corked)
        (lingers ? list_append : list_remove)(&tcp.corked, &link->corked_node);
    link->is_corked = lingers;
}

static int send_record(struct tcp_link *link, const struct record_header *prefix,
                       const void *payload, size_t length, bool lingers)
{
    if (link->fd < 0)
        return -EAGAIN;
    set_corked(link, lingers);
    ssize_t count;
    do {
        count = send_rest(link, prefix, payload, length);
        link->sent += count > 0 ? (size_t)count : 0;
    } while (count >= MAX_SEND_SIZE && link->sent < sizeof *prefix + length);
    if (count < 0 && errno != EAGAIN) {
        fail_link(link, strerror(errno));
        return -EAGAIN;
    }
    bool busy = link->sent < sizeof *prefix + length;
    if (!busy)
        link->sent = 0;
    link->is_blocked = busy;
    update_watch(link);
    return busy ? -EAGAIN : 0;
}

static int send_frame(struct tcp_link *link, const void *header, const void *payload, size_t length,
                      bool lingers)
{
    struct record_header prefix = { .length = (uint32_t)length };
    memcpy(prefix.header, header, sizeof prefix.header);
    return send_record(link, &prefix, payload, length, lingers);
}

static int tcp_send(void *link, const void *header, const void *payload, size_t length)
{
    return send_frame(link, header, payload, length, false);
}

static int tcp_send_in_burst(void *to, const void *header, const void *payload, size_t length)
{
    struct tcp_link *link = to;
    if (link->burst_flushes != tcp.flushes || now_ns() - link->burst_at > BURST_GAP_NS)
        link->burst = 0;
    link->burst += link->burst <= BURST_LENGTH;
    link->burst_flushes = tcp.flushes;
    int rc = send_frame(link, header, payload, length, link->burst > BURST_LENGTH);
    link->burst_at = now_ns();
    return rc;
}

static void tcp_flush(struct transport *transport)
{
    tcp.flushes++;
    LIST_EACH (node, &tcp.corked) {
        struct tcp_link *link = CONTAINER_OF(node, struct tcp_link, corked_node);
        set_corked(link, false);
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
    const struct tcp_link *link = from;
    uint32_t id = idmap_add(&tcp.accepted, link->peer + 1, into);
    out->length = sizeof id;
    memcpy(out->bytes, &id, sizeof id);
    return BULK_POSTED;
}

static int tcp_push(void *link, const struct bulk_descriptor *accepted, struct bulk_transfer *from)
{
    struct record_header prefix = { .length = BULK_RECORD };
    memcpy(prefix.header, accepted->bytes, min_size(accepted->length, sizeof(uint32_t)));
    int rc = send_record(link, &prefix, from->data, from->length, false);
    if (rc == 0)
        tcp.user->transfer_done(tcp.user, from);
    return rc;
}

static void advance_bulk(struct tcp_link *link, size_t count)
{
    struct bulk_transfer *transfer = link->receiving;
    link->received += count;
    if (link->received < transfer->length)
        return;
    link->receiving = NULL;
    tcp.user->transfer_done(tcp.user, transfer);
}

static void begin_bulk(struct tcp_link *link, const struct record_header *prefix)
{
    uint32_t id;
    memcpy(&id, prefix->header, sizeof id);
    if (!(link->receiving = idmap_find(&tcp.accepted, id, link->peer + 1))) {
        fail_link(link, "it sent data that was not asked for");
        return;
    }
    idmap_remove(&tcp.accepted, id);
    buffer_consume(&link->input, sizeof *prefix);
    size_t early = min_size(buffer_length(&link->input), link->receiving->length);
    memcpy(link->receiving->data, buffer_bytes(&link->input), early);
    buffer_consume(&link->input, early);
    link->received = 0;
    advance_bulk(link, early);
}

/* Delivers every whole frame. Returns how many bytes the next is known to lack. */
static size_t deliver(struct tcp_link *link)
{
    struct record_header prefix;
    while (link->fd >= 0 && buffer_length(&link->input) >= sizeof prefix) {
        const char *bytes = buffer_bytes(&link->input);
        memcpy(&prefix, bytes, sizeof prefix);
        size_t whole = sizeof prefix + prefix.length;
        if (prefix.length == BULK_RECORD) {
            begin_bulk(link, &prefix);
        } else if (prefix.length > TRANSPORT_MAX_FRAME) {
            fail_link(link, "it sent a frame that is too long");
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
static size_t receive_some(struct tcp_link *link, void *into, size_t most)
{
    ssize_t count = recv(link->fd, into, most, 0);
    if (count > 0)
        return (size_t)count;
    if (count == 0 || errno != EAGAIN)
        fail_link(link, count ? strerror(errno) : "it closed the connection");
    return 0;
}

static bool receive(struct tcp_link *link)
{
    if (link->fd < 0)
        return false;
    if (link->receiving) {
        size_t count =
            receive_some(link, (char *)link->receiving->data + link->received,
                         min_size(link->receiving->length - link->received, MAX_RECEIVE_SIZE));
        advance_bulk(link, count);
        return count;
    }
    /* A short first read keeps most of a bulk transfer out of the buffer. */
    bool moved = false;
    for (size_t wanted = READ_SIZE; wanted; wanted = deliver(link)) {
        size_t count = receive_some(link, buffer_reserve(&link->input, wanted), wanted);
        if (!count)
            break;
        buffer_commit(&link->input, count);
        moved = true;
    }
    return moved;
}

static bool handle_events(void)
{
    struct epoll_event events[32];
    int ready = epoll_wait(tcp.epoll, events, COUNT_OF(events), 0);
    if (ready < 0 && errno != EINTR)
        tcp.user->failed(tcp.user, tcp.user->procs->self, strerror(errno));
    for (int i = 0; i < ready; i++) {
        if (!events[i].data.ptr)
            connector_progress();
        else if (events[i].data.ptr == &tcp.timer)
            check_liveness();
        else if (events[i].events & ~(uint32_t)EPOLLOUT)
            receive(events[i].data.ptr);
    }
    return ready > 0;
}

static bool tcp_poll(struct transport *transport)
{
    if (tcp.connections != 1)
        return handle_events();
    int64_t now = now_ns();
    if (now >= tcp.next_epoll_ns) {
        if (tcp.next_epoll_ns) /* not straight after a sleep, since another may follow */
            read_directly(true);
        tcp.next_epoll_ns = now + EPOLL_INTERVAL_NS;
        if (handle_events())
            return true;
    }
    return receive(tcp.first);
}

static int tcp_arm(struct transport *transport, int *milliseconds)
{
    read_directly(false);
    tcp.next_epoll_ns = 0;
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
