#include "transport/tcp/connector.h"

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include "common/alloc.h"
#include "common/list.h"
#include "common/peer_map.h"
#include "transport/tcp/address.h"
#include "transport/tcp/retry.h"

enum {
    SPARE_PENDING = 32, /* connections that may await their hello, beyond one for each peer */
    MAX_EVENTS_PER_CALL = 64,
};

/* The first message on a connection, in the sender's byte order. */
struct hello {
    struct proc_name from;
    struct token token;
};

/* An outgoing connection that is not yet established. */
struct handshake {
    struct list_node node;
    int peer;
    struct hello hello;
    struct connect_race race;
    struct retry retry;
    int deferred_fd; /* the peer's own connection, whose hello crossed ours; or -1 */
};

struct connector {
    struct transport_user *user;
    connector_callback *connected;
    void *context;

    struct tcp_address address;           /* our own */
    struct netaddr_interface *interfaces; /* those that the settings allow */
    int interface_count;

    int epoll; /* an event's pointer is `&listener`, `&timer`, or a handshake's race */
    struct listener *listener;
    int timer;    /* it ticks for all the handshakes */
    int timer_ms; /* what it was last set to; 0 if it is off */

    struct list handshakes;
    struct peer_map handshake_of;
    struct peer_map established; /* a set: not NULL for each peer that has ever been connected */
    int limit_covers;            /* how many peers the limit on descriptors has been raised for */
};

/* Reports a failure of this process, which errno describes. */
static void fail_locally(struct connector *connector, const char *what)
{
    struct cause cause;
    cause_from_errno(&cause, what);
    connector->user->failed(connector->user, connector->user->procs->self, cause.text);
}

/* In a large job our sockets would otherwise use up the descriptors that the program counts on. */
static void raise_descriptor_limit(struct connector *connector)
{
    int peers = connector->user->procs->count;
    if (peers <= connector->limit_covers)
        return;
    connector->limit_covers = peers;
    rlim_t wanted = 2 * (rlim_t)peers + SPARE_PENDING; /* both ends may connect at once */
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || wanted < limit.rlim_cur / 2)
        return;
    limit.rlim_cur += min_size(wanted, limit.rlim_max - limit.rlim_cur);
    (void)setrlimit(RLIMIT_NOFILE, &limit); /* if descriptors do run out, that is reported then */
}

static void set_timer(struct connector *connector, int ms)
{
    struct itimerspec when = { .it_value = { ms / 1000, ms % 1000 * NS_PER_MS } };
    connector->timer_ms = ms;
    if (timerfd_settime(connector->timer, 0, &when, NULL) < 0)
        fail_locally(connector, "timerfd_settime");
}

/* Frees a handshake and closes its sockets, except the race's winner. Returns that, or -1. */
static int end_handshake(struct connector *connector, struct handshake *handshake)
{
    int winner = connect_race_finish(&handshake->race);
    if (handshake->deferred_fd >= 0)
        close(handshake->deferred_fd);
    list_remove(&connector->handshakes, &handshake->node);
    peer_map_put(&connector->handshake_of, handshake->peer, NULL);
    free(handshake);
    return winner;
}

static void establish(struct connector *connector, int peer, int fd)
{
    ASSERT(fd >= 0 && !peer_map_get(&connector->established, peer));
    ASSERT(!peer_map_get(&connector->handshake_of, peer));
    peer_map_put(&connector->established, peer, connector);
    connector->connected(connector->context, peer, fd);
}

/* Incoming connections */

/* Accepts a peer's connection in place of our own. If the peer has hung up, this closes the socket
 * and returns false. A new socket's buffer is empty, so the reply goes whole or not at all. */
static bool send_reply(struct connector *connector, int peer, int fd)
{
    const struct token *reply = &connector->address.reply_token;
    if (send(fd, reply, sizeof *reply, MSG_NOSIGNAL) < 0) {
        close(fd);
        return false;
    }
    struct handshake *own = peer_map_get(&connector->handshake_of, peer);
    if (own)
        end_handshake(connector, own);
    establish(connector, peer, fd);
    return true;
}

static bool awaits_reply(const struct handshake *handshake)
{
    return connect_race_count(&handshake->race, CONNECT_AWAITING_REPLY) > 0;
}

static void on_hello(struct connector *connector, int fd, const struct hello *hello)
{
    const struct proc_table *procs = connector->user->procs;
    int peer = token_equal(&hello->token, &connector->address.hello_token)
                   ? proc_table_find(procs, hello->from)
                   : PROC_UNKNOWN;
    if (peer == PROC_UNKNOWN || peer_map_get(&connector->established, peer)) {
        close(fd);
        return;
    }
    struct handshake *own = peer_map_get(&connector->handshake_of, peer);
    if (!own || !awaits_reply(own) ||
        proc_name_precedes(hello->from, proc_name_of(procs, procs->self))) {
        send_reply(connector, peer, fd);
        return;
    }
    /* Of two deferred connections, the peer is less likely to have given up on the later. */
    if (own->deferred_fd >= 0)
        close(own->deferred_fd);
    own->deferred_fd = fd;
}

static void on_listener_event(struct connector *connector)
{
    raise_descriptor_limit(connector);
    struct listener_hello received;
    int fd = listener_accept(connector->listener, connector->user->procs->count + SPARE_PENDING,
                             &received);
    if (fd >= 0) {
        struct hello hello;
        memcpy(&hello, received.bytes, sizeof hello);
        on_hello(connector, fd, &hello);
    } else if (fd != -EAGAIN) {
        errno = -fd;
        fail_locally(connector, "cannot accept a connection");
    }
}

/* Replies on the deferred connection, if there is one and no hello of ours can still be answered.
 * Returns true if that has ended the handshake. */
static bool fall_back_on_deferred(struct connector *connector, struct handshake *handshake)
{
    int fd = handshake->deferred_fd;
    if (fd < 0 || awaits_reply(handshake))
        return false;
    handshake->deferred_fd = -1;
    /* A peer that still waits for the reply has neither sent more nor closed its end. */
    if (recv(fd, &(char){ 0 }, 1, MSG_PEEK) < 0 && errno == EAGAIN)
        return send_reply(connector, handshake->peer, fd);
    close(fd);
    return false;
}

/* Outgoing connections */

void connector_connect(struct connector *connector, int peer)
{
    struct transport_user *user = connector->user;
    if (peer_map_get(&connector->established, peer) || peer_map_get(&connector->handshake_of, peer))
        return;
    struct transport_address published;
    struct tcp_address address;
    int rc = user->address_of(user, tcp_transport.name, peer, &published);
    if (rc == -EAGAIN)
        return;
    if (rc < 0 || !tcp_address_decode(&published, &address)) {
        user->failed(user, peer, "it has no TCP address; is its btl setting the same?");
        return;
    }
    tcp_address_sort(&address, proc_is_local(user->procs, peer), connector->interfaces,
                     connector->interface_count);

    struct handshake *handshake = alloc_zeroed(1, sizeof *handshake);
    *handshake = (struct handshake){
        .peer = peer,
        .hello = { proc_name_of(user->procs, user->procs->self), address.hello_token },
        .race = { .epoll = connector->epoll,
                  .port = address.port,
                  .hello = &handshake->hello,
                  .hello_length = sizeof handshake->hello,
                  .reply = address.reply_token,
                  .listener = connector->listener },
        .deferred_fd = -1,
    };
    for (int i = 0; i < address.count; i++)
        connect_race_add(&handshake->race, &address.ips[i]);
    list_append(&connector->handshakes, &handshake->node);
    peer_map_put(&connector->handshake_of, peer, handshake);

    raise_descriptor_limit(connector);
    connect_race_start_next(&handshake->race);
    /* If each new handshake set the timer again, a stream of them would keep it from firing. */
    if (connector->timer_ms != RETRY_NEXT_ADDRESS_MS)
        set_timer(connector, RETRY_NEXT_ADDRESS_MS);
}

void connector_forget(struct connector *connector, int peer)
{
    struct handshake *handshake = peer_map_get(&connector->handshake_of, peer);
    if (handshake)
        end_handshake(connector, handshake);
    peer_map_put(&connector->established, peer, NULL);
}

bool connector_explain(const struct connector *connector, int peer, struct cause *cause)
{
    const struct handshake *handshake = peer_map_get(&connector->handshake_of, peer);
    bool has_errors = handshake;
    for (int i = 0; has_errors && i < handshake->race.count; i++)
        has_errors =
            handshake->race.attempts[i].error && handshake->race.attempts[i].error != ETIMEDOUT;
    if (has_errors)
        retry_explain(&handshake->race, cause);
    return has_errors;
}

static void give_up(struct connector *connector, struct handshake *handshake)
{
    struct cause cause;
    retry_explain(&handshake->race, &cause);
    int peer = handshake->peer;
    end_handshake(connector, handshake);
    connector->user->failed(connector->user, peer, cause.text);
}

/* Handles what has happened on a handshake's sockets. Returns true if that has ended it. */
static bool advance(struct connector *connector, struct handshake *handshake)
{
    for (const struct connect_attempt *ended; (ended = connect_race_advance(&handshake->race));) {
        if (ended->state == CONNECT_WON) {
            int peer = handshake->peer;
            establish(connector, peer, end_handshake(connector, handshake));
            return true;
        }
        if (fall_back_on_deferred(connector, handshake))
            return true;
        connect_race_start_next(&handshake->race);
        /* A foreign peer may have exited or forgotten us, which must not slow the end of a job. */
        if (connector->user->is_finishing &&
            proc_is_foreign(connector->user->procs, handshake->peer) &&
            connect_race_count(&handshake->race, CONNECT_IDLE) == handshake->race.count) {
            give_up(connector, handshake);
            return true;
        }
    }
    return false;
}

static void on_timer(struct connector *connector)
{
    bool has_untried = false;
    LIST_EACH (node, &connector->handshakes) {
        struct handshake *handshake = CONTAINER_OF(node, struct handshake, node);
        /* An attempt must not time out if it has connected and its event is still queued. */
        if (advance(connector, handshake))
            continue;
        bool has_hope = retry_tick(&handshake->retry, &handshake->race, connector->timer_ms,
                                   !connector->user->program_is_away);
        if (fall_back_on_deferred(connector, handshake))
            continue;
        has_untried |= handshake->race.started < handshake->race.count;
        if (!has_hope)
            give_up(connector, handshake);
    }
    int period = has_untried ? RETRY_NEXT_ADDRESS_MS : RETRY_PERIOD_MS;
    set_timer(connector, connector->handshakes.first ? period : 0);
}

/* The connector as a whole */

void connector_progress(struct connector *connector)
{
    /* Events are taken singly, since handling one may free the handshake of another. */
    for (int turn = 0; turn < MAX_EVENTS_PER_CALL; turn++) {
        struct epoll_event event;
        int ready = epoll_wait(connector->epoll, &event, 1, 0);
        if (ready < 0 && errno != EINTR)
            fail_locally(connector, "epoll_wait");
        if (ready <= 0)
            return;
        if (event.data.ptr == &connector->listener)
            on_listener_event(connector);
        else if (event.data.ptr == &connector->timer)
            on_timer(connector);
        else
            advance(connector, CONTAINER_OF(event.data.ptr, struct handshake, race));
    }
}

int connector_fd(const struct connector *connector)
{
    return connector->epoll;
}

static bool watch(struct connector *connector, int fd, void *tag)
{
    struct epoll_event event = { .events = EPOLLIN, .data.ptr = tag };
    return epoll_ctl(connector->epoll, EPOLL_CTL_ADD, fd, &event) == 0;
}

static int start_listening(struct connector *connector, struct cause *cause)
{
    if ((connector->interface_count = tcp_address_list_interfaces(&connector->interfaces, cause)) <
        0)
        return connector->interface_count;
    tcp_address_set_ips(&connector->address, connector->interfaces, connector->interface_count);

    int fd = tcp_address_listen(&connector->address, cause);
    if (fd < 0)
        return fd;
    struct listener_options options = { .hello_length = sizeof(struct hello) };
    int rc = listener_create(fd, options, &connector->listener);
    if (rc < 0)
        return cause_set(cause, rc, "cannot watch for connections: %s", strerror(-rc));
    if ((connector->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        (connector->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) < 0 ||
        !watch(connector, listener_fd(connector->listener), &connector->listener) ||
        !watch(connector, connector->timer, &connector->timer))
        return cause_from_errno(cause, "cannot watch for connections");
    return 0;
}

int connector_create(struct transport_user *user, connector_callback *connected, void *context,
                     struct connector **out, struct transport_address *address, struct cause *cause)
{
    struct connector *connector = alloc_zeroed(1, sizeof *connector);
    *connector = (struct connector){
        .user = user, .connected = connected, .context = context, .epoll = -1, .timer = -1
    };
    raise_descriptor_limit(connector);
    int rc = start_listening(connector, cause);
    if (rc < 0) {
        connector_destroy(connector);
        return rc;
    }
    tcp_address_encode(&connector->address, address);
    *out = connector;
    return 0;
}

void connector_destroy(struct connector *connector)
{
    if (!connector)
        return;
    LIST_EACH (node, &connector->handshakes)
        end_handshake(connector, CONTAINER_OF(node, struct handshake, node));
    listener_destroy(connector->listener);
    if (connector->timer >= 0)
        close(connector->timer);
    if (connector->epoll >= 0)
        close(connector->epoll);
    peer_map_free(&connector->handshake_of);
    peer_map_free(&connector->established);
    free(connector->interfaces);
    free(connector);
}
