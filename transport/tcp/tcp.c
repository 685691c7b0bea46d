/* tcp.c - frames and bulk transfers over one TCP connection for each pair of processes.
 *
 * connector.h makes the connections. After its handshake, each direction is a stream of records,
 * in the sender's byte order. A record is a frame, or all the data of one bulk transfer:
 *
 *             4 bytes       16 bytes
 *           +-------------+------------------------+- - - - - - - - - - - - - - - - - - -+
 *     frame | length      | the user's header      | payload of `length` bytes           |
 *           +-------------+-------------+----------+- - - - - - - - - - - - - - - - - - -+
 *     bulk  | BULK_RECORD | transfer id | zeros    | as many bytes as the receiver asked |
 *           +-------------+-------------+----------+- - - - - - - - - - - - - - - - - - -+
 *
 * The receiver of a bulk transfer chooses the id in `accept`, and the user's CTS carries it to the
 * sender. The id tells the receiver both the buffer and the length, so it reads straight into
 * place.
 *
 * A send goes from the caller's memory to the kernel, and returns -EAGAIN until the whole record
 * has gone; the link remembers how much of it has. Only the frames of a burst are buffered on the
 * way out, so that they share a system call and packets. */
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
#include "common/peer_map.h"
#include "transport/tcp/connector.h"
#include "transport/tcp/liveness.h"

enum {
    /* The first read is short, so that little of a bulk record goes through the input buffer. */
    FIRST_READ_SIZE = 16 << 10,
    /* With its headers, a fragment must fit in the 64 KiB that the kernel handles as one packet. */
    FRAGMENT_SIZE = 60 << 10,
    /* A system call holds the socket's lock, which delays packets and acknowledgements. So long
     * data is moved in pieces of these sizes. Under BBR, longer sends also start its pacing timer.
     */
    MAX_SEND_SIZE = 2 * FRAGMENT_SIZE,
    MAX_RECEIVE_SIZE = 128 << 10,
    /* Up to this length, copying a payload next to its header for send is cheaper than sendmsg. */
    MAX_COPIED_PAYLOAD = 1024,
    /* While the only link is read directly, epoll is still asked this often. */
    EPOLL_INTERVAL_NS = 100000,
    /* A link holds frames back once more than BURST_LENGTH have come, each within BURST_GAP_NS of
     * the last. Fewer may be a halo exchange, which must travel while the program computes. */
    BURST_LENGTH = 8,
    BURST_GAP_NS = 10000,
    MAX_HELD_PAYLOAD = 16 << 10, /* a longer one fills its own packets */
    MAX_HELD_SIZE = 64 << 10,
};

struct record_header {
    uint32_t length;                                  /* of a frame's payload, or BULK_RECORD */
    unsigned char user_header[TRANSPORT_HEADER_SIZE]; /* in a bulk record, the transfer's id */
};

#define BULK_RECORD UINT32_MAX

struct tcp_link {
    struct tcp *tcp;
    int peer;
    int fd;                  /* -1 until the link is connected, and again once it has failed */
    uint32_t watched_events; /* 0 if the socket is not in the epoll set */
    int unacked_seconds;     /* liveness.h's count */

    size_t sent;     /* bytes of the record for which a send has returned -EAGAIN */
    bool is_blocked; /* the socket's buffer was full, so room in it should end a sleep */

    struct buffer input;             /* what has been read and is not yet a whole frame */
    struct bulk_transfer *receiving; /* the bulk record that is arriving, if any */
    size_t received;                 /* bytes of it */

    int burst_length;           /* frames so far; it stops counting just above BURST_LENGTH */
    unsigned burst_flush_count; /* the transport's flush_count during the burst */
    int64_t burst_last_ns;      /* when its latest frame was sent */
    struct buffer output;       /* held frames, which go before any other record */
    struct list_node in_holding;
};

struct tcp {
    struct transport base;
    struct transport_user *user;
    struct connector *connector;
    int epoll; /* an event's pointer is `&connector`, `&liveness_timer`, or a link */
    int liveness_timer;
    int liveness_period; /* in seconds */

    struct peer_map links;
    struct idmap posted;  /* bulk transfers that we have accepted, and whose record has not begun */
    struct list holding;  /* the links that have output */
    int64_t hold_ends_ns; /* a burst that goes on until then lets all the held frames go */
    unsigned flush_count; /* a flush ends every burst, just by changing this */

    /* See set_direct_reads. */
    int connection_count; /* links that have ever been connected */
    struct tcp_link *first_connected;
    bool reads_directly;
    int64_t next_epoll_ns; /* 0 after a sleep */
};

static struct tcp *tcp_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct tcp, base);
}

/* Links */

static struct tcp_link *link_to(struct tcp *tcp, int peer)
{
    struct tcp_link *link = peer_map_get(&tcp->links, peer);
    if (!link) {
        link = alloc_zeroed(1, sizeof *link);
        *link = (struct tcp_link){ .tcp = tcp, .peer = peer, .fd = -1 };
        peer_map_put(&tcp->links, peer, link);
    }
    return link;
}

/* Returns 0, or -1 with errno set. */
static int watch(struct tcp_link *link, uint32_t events)
{
    if (events == link->watched_events)
        return 0;
    int operation = !link->watched_events ? EPOLL_CTL_ADD : events ? EPOLL_CTL_MOD : EPOLL_CTL_DEL;
    link->watched_events = events;
    return epoll_ctl(link->tcp->epoll, operation, link->fd,
                     &(struct epoll_event){ .events = events, .data.ptr = link });
}

static bool has_output(const struct tcp_link *link)
{
    return buffer_length(&link->output);
}

static void forget_output(struct tcp_link *link)
{
    list_remove(&link->tcp->holding, &link->in_holding);
    buffer_free(&link->output);
}

/* A link that has failed is never connected again, since data may have been lost. */
COLD static void fail_link(struct tcp_link *link, const char *why)
{
    ASSERT(link->fd >= 0);
    (void)watch(link, 0); /* this fails only if the socket was never added */
    bool is_harmless = link->tcp->user->is_finishing && !has_output(link) &&
                       !liveness_has_undelivered(link->fd) &&
                       !proc_is_foreign(link->tcp->user->procs, link->peer);
    if (has_output(link))
        forget_output(link);
    close(link->fd);
    link->fd = -1;
    if (!is_harmless)
        link->tcp->user->failed(link->tcp->user, link->peer, why);
}

/* Reports a failure of this process, which errno describes. */
COLD static void fail_locally(struct tcp *tcp)
{
    tcp->user->failed(tcp->user, tcp->user->procs->self, strerror(errno));
}

static void update_watch(struct tcp_link *link)
{
    uint32_t events = link->is_blocked ? EPOLLIN | EPOLLOUT : EPOLLIN;
    if (link->fd >= 0 && watch(link, link->tcp->reads_directly ? 0 : events) < 0)
        fail_link(link, strerror(errno));
}

/* While a process has only one connection and is spinning, it reads that socket without asking
 * epoll first, which saves a system call for each message. The socket leaves the epoll set
 * meanwhile, so that the kernel need not update the set for each packet. */
static void set_direct_reads(struct tcp *tcp, bool reads_directly)
{
    ASSERT(!reads_directly || tcp->connection_count == 1);
    tcp->reads_directly = reads_directly;
    if (tcp->first_connected)
        update_watch(tcp->first_connected);
}

/* Turns Nagle's algorithm off. */
static void set_nodelay(struct tcp_link *link)
{
    if (link->fd >= 0 &&
        setsockopt(link->fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0)
        fail_link(link, strerror(errno));
}

static void set_liveness_timer(struct tcp *tcp)
{
    struct itimerspec when = { .it_value.tv_sec = tcp->liveness_period };
    if (timerfd_settime(tcp->liveness_timer, 0, &when, NULL) < 0)
        fail_locally(tcp);
}

COLD static void check_liveness(struct tcp *tcp)
{
    for (int peer = 0; peer < tcp->links.capacity && !tcp->user->program_is_away; peer++) {
        struct tcp_link *link = peer_map_get(&tcp->links, peer);
        if (link && link->fd >= 0 &&
            liveness_has_timed_out(link->fd, tcp->liveness_period, &link->unacked_seconds)) {
            struct cause cause;
            liveness_explain(link->fd, link->unacked_seconds, &cause);
            fail_link(link, cause.text);
        }
    }
    set_liveness_timer(tcp);
}

static void on_connected(void *context, int peer, int fd)
{
    struct tcp *tcp = context;
    struct tcp_link *link = link_to(tcp, peer);
    ASSERT(link->fd < 0 && !link->sent);
    link->fd = fd;
    if (tcp->connection_count++ == 0) {
        tcp->first_connected = link;
        set_liveness_timer(tcp);
    }
    set_direct_reads(tcp, false);
    set_nodelay(link);
    /* No launcher watches another job's hosts for us. */
    if (link->fd >= 0 && proc_is_foreign(tcp->user->procs, peer) && liveness_keep_alive(fd) < 0)
        fail_link(link, strerror(errno));
    update_watch(link);
}

static void *tcp_connect(struct transport *transport, int peer)
{
    struct tcp *tcp = tcp_of(transport);
    connector_connect(tcp->connector, peer);
    return link_to(tcp, peer);
}

/* Sending */

/* Makes one system call to send what is left of a record, and returns its result. */
static ssize_t send_rest(const struct tcp_link *link, const struct record_header *header,
                         const char *payload, size_t length)
{
    const int flags = MSG_NOSIGNAL;
    if (link->sent >= sizeof *header) {
        size_t done = link->sent - sizeof *header;
        return send(link->fd, payload + done, min_size(length - done, MAX_SEND_SIZE), flags);
    }
    if (length <= MAX_COPIED_PAYLOAD) {
        char record[sizeof *header + MAX_COPIED_PAYLOAD];
        memcpy(record, header, sizeof *header);
        if (length)
            memcpy(record + sizeof *header, payload, length);
        return send(link->fd, record + link->sent, sizeof *header + length - link->sent, flags);
    }
    struct iovec parts[] = { { (char *)header + link->sent, sizeof *header - link->sent },
                             { (void *)payload, min_size(length, MAX_SEND_SIZE) } };
    return sendmsg(link->fd, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 }, flags);
}

/* Sends as much of the held frames as the socket has room for. Returns true if any of it went. */
static bool send_output(struct tcp_link *link)
{
    size_t length = buffer_length(&link->output);
    ssize_t count = send(link->fd, buffer_bytes(&link->output), length, MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN) {
        fail_link(link, strerror(errno));
        return false;
    }
    link->is_blocked = count < (ssize_t)length;
    if (!link->is_blocked)
        forget_output(link);
    else if (count > 0)
        buffer_consume(&link->output, (size_t)count);
    update_watch(link);
    return count > 0;
}

static bool send_all_output(struct tcp *tcp)
{
    bool moved = false;
    LIST_EACH (node, &tcp->holding)
        moved |= send_output(CONTAINER_OF(node, struct tcp_link, in_holding));
    return moved;
}

/* Returns 0 once the kernel has the whole record, and otherwise -EAGAIN, even on a failed link. */
static int send_record(struct tcp_link *link, const struct record_header *header,
                       const void *payload, size_t length)
{
    if (UNLIKELY(has_output(link)))
        send_output(link);
    if (link->fd < 0 || has_output(link))
        return -EAGAIN;
    size_t total = sizeof *header + length;
    ASSERT(link->sent < total);
    ssize_t count;
    /* A piece that is cut short means that the socket's buffer is full. */
    do {
        count = send_rest(link, header, payload, length);
        link->sent += count > 0 ? (size_t)count : 0;
    } while (count >= MAX_SEND_SIZE && link->sent < total);
    if (count < 0 && errno != EAGAIN) {
        fail_link(link, strerror(errno));
        return -EAGAIN;
    }
    link->is_blocked = link->sent < total;
    if (!link->is_blocked)
        link->sent = 0;
    update_watch(link);
    return link->is_blocked ? -EAGAIN : 0;
}

static struct record_header frame_header_of(const void *user_header, size_t length)
{
    ASSERT(length <= TRANSPORT_MAX_FRAME);
    struct record_header header = { .length = (uint32_t)length };
    memcpy(header.user_header, user_header, sizeof header.user_header);
    return header;
}

static int tcp_send(void *link, const void *user_header, const void *payload, size_t length)
{
    struct record_header header = frame_header_of(user_header, length);
    return send_record(link, &header, payload, length);
}

/* Returns false if the link cannot take the frame now. */
static bool hold_frame(struct tcp_link *link, const void *user_header, const void *payload,
                       size_t length, int64_t now)
{
    struct tcp *tcp = link->tcp;
    if (now >= tcp->hold_ends_ns) {
        send_all_output(tcp);
        tcp->hold_ends_ns = now + TRANSPORT_HOLD_NS;
        tcp->user->holding(tcp->user);
    } else if (buffer_length(&link->output) + length > MAX_HELD_SIZE) {
        send_output(link);
    }
    if (link->fd < 0 || link->is_blocked)
        return false;
    if (!has_output(link))
        list_append(&tcp->holding, &link->in_holding);
    struct record_header header = frame_header_of(user_header, length);
    buffer_append(&link->output, &header, sizeof header);
    buffer_append(&link->output, payload, length);
    return true;
}

static int tcp_send_in_burst(void *to, const void *header, const void *payload, size_t length)
{
    struct tcp_link *link = to;
    unsigned flush_count = link->tcp->flush_count;
    int64_t now = now_ns();
    if (link->burst_flush_count != flush_count || now - link->burst_last_ns > BURST_GAP_NS)
        link->burst_length = 0;
    link->burst_length += link->burst_length <= BURST_LENGTH;
    link->burst_flush_count = flush_count;
    bool is_held = link->burst_length > BURST_LENGTH && length <= MAX_HELD_PAYLOAD &&
                   hold_frame(link, header, payload, length, now);
    int rc = is_held ? 0 : tcp_send(link, header, payload, length);
    link->burst_last_ns = now_ns(); /* time spent sending is no gap */
    return rc;
}

static void tcp_flush(struct transport *transport)
{
    struct tcp *tcp = tcp_of(transport);
    tcp->flush_count++;
    send_all_output(tcp);
}

/* Bulk transfers */

/* A transfer's kind in `posted`, which keeps one peer from using the id that another was given. */
static int posted_kind(const struct tcp_link *link)
{
    return link->peer + 1;
}

/* The receiver needs to know nothing, but an empty descriptor would decline the transfer. */
static void tcp_offer(void *link, const struct bulk_transfer *from, struct bulk_descriptor *out)
{
    out->length = 1;
    out->bytes[0] = 0;
}

static enum bulk_result tcp_accept(void *from, const struct bulk_descriptor *offer,
                                   struct bulk_transfer *into, struct bulk_descriptor *out)
{
    const struct tcp_link *link = from;
    uint32_t id = idmap_add(&link->tcp->posted, posted_kind(link), into);
    out->length = sizeof id;
    memcpy(out->bytes, &id, sizeof id);
    return BULK_POSTED;
}

static int tcp_push(void *to, const struct bulk_descriptor *accepted, struct bulk_transfer *from)
{
    struct tcp_link *link = to;
    struct record_header header = { .length = BULK_RECORD };
    memcpy(header.user_header, accepted->bytes, min_size(accepted->length, sizeof(uint32_t)));
    int rc = send_record(link, &header, from->data, from->length);
    if (rc == 0)
        link->tcp->user->transfer_done(link->tcp->user, from);
    return rc;
}

/* Notes that `count` more bytes of the bulk record are in place. */
static void advance_bulk(struct tcp_link *link, size_t count)
{
    struct bulk_transfer *transfer = link->receiving;
    link->received += count;
    ASSERT(link->received <= transfer->length);
    if (link->received < transfer->length)
        return;
    link->receiving = NULL;
    link->tcp->user->transfer_done(link->tcp->user, transfer);
}

/* Takes a bulk record's header out of the input buffer, with any data that was read along with it.
 */
static void begin_bulk(struct tcp_link *link, const struct record_header *header)
{
    uint32_t id;
    memcpy(&id, header->user_header, sizeof id);
    if (!(link->receiving = idmap_find(&link->tcp->posted, id, posted_kind(link)))) {
        fail_link(link, "it sent data that was not asked for");
        return;
    }
    idmap_remove(&link->tcp->posted, id);
    buffer_consume(&link->input, sizeof *header);
    size_t buffered = min_size(buffer_length(&link->input), link->receiving->length);
    memcpy(link->receiving->data, buffer_bytes(&link->input), buffered);
    buffer_consume(&link->input, buffered);
    link->received = 0;
    advance_bulk(link, buffered);
}

/* Receiving */

/* Handles the records in the input buffer. If it ends within a frame's payload, this returns how
 * many bytes of that are missing, and otherwise 0. */
static size_t deliver_records(struct tcp_link *link)
{
    struct transport_user *user = link->tcp->user;
    struct record_header header;
    while (link->fd >= 0 && buffer_length(&link->input) >= sizeof header) {
        ASSERT(!link->receiving);
        const char *bytes = buffer_bytes(&link->input);
        memcpy(&header, bytes, sizeof header);
        size_t total = sizeof header + header.length;
        if (header.length == BULK_RECORD) {
            begin_bulk(link, &header);
        } else if (header.length > TRANSPORT_MAX_FRAME) {
            fail_link(link, "it sent a frame that is too long");
        } else if (buffer_length(&link->input) < total) {
            return total - buffer_length(&link->input);
        } else {
            user->frame(user, link->peer, header.user_header, bytes + sizeof header, header.length);
            buffer_consume(&link->input, total);
        }
    }
    return 0;
}

/* Returns how many bytes were read, which is 0 if none have arrived or the link has failed. */
static size_t receive_some(struct tcp_link *link, void *into, size_t max)
{
    ssize_t count = recv(link->fd, into, max, 0);
    if (count > 0)
        return (size_t)count;
    if (count == 0 || errno != EAGAIN)
        fail_link(link, count ? strerror(errno) : "it closed the connection");
    return 0;
}

/* Returns true if anything was read. */
static bool receive(struct tcp_link *link)
{
    if (link->fd < 0)
        return false;
    if (link->receiving) {
        size_t left = link->receiving->length - link->received;
        size_t count = receive_some(link, (char *)link->receiving->data + link->received,
                                    min_size(left, MAX_RECEIVE_SIZE));
        advance_bulk(link, count);
        return count > 0;
    }
    bool has_read = false;
    for (size_t wanted = FIRST_READ_SIZE; wanted; wanted = deliver_records(link)) {
        size_t count = receive_some(link, buffer_reserve(&link->input, wanted), wanted);
        if (!count)
            break;
        buffer_commit(&link->input, count);
        has_read = true;
    }
    return has_read;
}

/* Returns true if epoll had any event. EPOLLOUT needs no handling here: it only ends a sleep, and
 * the user then tries its send again. */
static bool handle_events(struct tcp *tcp)
{
    struct epoll_event events[32];
    int ready = epoll_wait(tcp->epoll, events, COUNT_OF(events), 0);
    if (ready < 0 && errno != EINTR)
        fail_locally(tcp);
    for (int i = 0; i < ready; i++) {
        if (events[i].data.ptr == &tcp->connector)
            connector_progress(tcp->connector);
        else if (events[i].data.ptr == &tcp->liveness_timer)
            check_liveness(tcp);
        else if (events[i].events & ~(uint32_t)EPOLLOUT)
            receive(events[i].data.ptr);
    }
    return ready > 0;
}

static bool tcp_poll(struct transport *transport)
{
    struct tcp *tcp = tcp_of(transport);
    if (UNLIKELY(tcp->holding.first) && send_all_output(tcp)) /* a flush found a socket full */
        return true;
    if (tcp->connection_count != 1 || !tcp->first_connected)
        return handle_events(tcp);
    int64_t now = now_ns();
    if (now >= tcp->next_epoll_ns) {
        /* Just after a sleep another is likely, so the socket stays in the epoll set for now. */
        if (tcp->next_epoll_ns)
            set_direct_reads(tcp, true);
        tcp->next_epoll_ns = now + EPOLL_INTERVAL_NS;
        if (handle_events(tcp))
            return true;
    }
    return receive(tcp->first_connected);
}

static int tcp_arm(struct transport *transport, int *milliseconds)
{
    struct tcp *tcp = tcp_of(transport);
    set_direct_reads(tcp, false);
    tcp->next_epoll_ns = 0;
    return tcp->epoll;
}

/* The transport as a whole */

static void tcp_forget(struct transport *transport, int peer)
{
    struct tcp *tcp = tcp_of(transport);
    struct tcp_link *link = peer_map_get(&tcp->links, peer);
    connector_forget(tcp->connector, peer);
    if (!link)
        return;
    if (link->fd >= 0) {
        (void)watch(link, 0); /* this fails only if the socket was never added */
        close(link->fd);
    }
    if (has_output(link))
        forget_output(link);
    if (link == tcp->first_connected)
        tcp->first_connected = NULL;
    peer_map_put(&tcp->links, peer, NULL);
    buffer_free(&link->input);
    free(link);
}

static bool tcp_explain(struct transport *transport, int peer, struct cause *cause)
{
    return connector_explain(tcp_of(transport)->connector, peer, cause);
}

static void tcp_destroy(struct transport *transport)
{
    struct tcp *tcp = tcp_of(transport);
    for (int peer = 0; peer < tcp->links.capacity; peer++)
        if (peer_map_get(&tcp->links, peer))
            tcp_forget(transport, peer);
    connector_destroy(tcp->connector);
    if (tcp->liveness_timer >= 0)
        close(tcp->liveness_timer);
    if (tcp->epoll >= 0)
        close(tcp->epoll);
    peer_map_free(&tcp->links);
    idmap_free(&tcp->posted);
    free(tcp);
}

static int create_epoll_set(struct tcp *tcp, struct cause *cause)
{
    if ((tcp->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        (tcp->liveness_timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) < 0 ||
        epoll_ctl(tcp->epoll, EPOLL_CTL_ADD, connector_fd(tcp->connector),
                  &(struct epoll_event){ EPOLLIN, { &tcp->connector } }) < 0 ||
        epoll_ctl(tcp->epoll, EPOLL_CTL_ADD, tcp->liveness_timer,
                  &(struct epoll_event){ EPOLLIN, { &tcp->liveness_timer } }) < 0)
        return cause_from_errno(cause, "cannot watch connections");
    return 0;
}

static int tcp_create(struct transport_user *user, struct transport **out,
                      struct transport_address *address, struct cause *cause)
{
    struct tcp *tcp = alloc_zeroed(1, sizeof *tcp);
    *tcp = (struct tcp){ .base.ops = &tcp_transport,
                         .user = user,
                         .epoll = -1,
                         .liveness_timer = -1,
                         .liveness_period = liveness_period() };
    int rc = connector_create(user, on_connected, tcp, &tcp->connector, address, cause);
    if (rc < 0 || (rc = create_epoll_set(tcp, cause)) < 0) {
        tcp_destroy(&tcp->base);
        return rc;
    }
    *out = &tcp->base;
    return 0;
}

const struct transport_ops tcp_transport = {
    .name = "tcp",
    .pml = "ob1",
    .btl = "tcp",
    .create = tcp_create,
    .forget = tcp_forget,
    .explain = tcp_explain,
    .destroy = tcp_destroy,
    .frames = { .max_payload = FRAGMENT_SIZE,
                .eager_limit = TRANSPORT_MAX_FRAME,
                .connect = tcp_connect,
                .send = tcp_send,
                .send_in_burst = tcp_send_in_burst,
                .flush = tcp_flush },
    .progress = { .poll = tcp_poll, .arm = tcp_arm },
    .bulk = { .offer = tcp_offer, .accept = tcp_accept, .push = tcp_push },
};
