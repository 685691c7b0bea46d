#include "transport/tcp/connector.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include "common/alloc.h"
#include "common/list.h"
#include "common/settings.h"
#include "transport/tcp/liveness.h"
#include "transport/tcp/retry.h"

enum {
    NEXT_ADDRESS_MS = 250,
    RETRY_MS = 1000,
    CONNECT_SECONDS = 4, /* then start afresh: the kernel's SYNs would grow too far apart */
    SPARE_CALLERS = 32,
    LOWEST_PORT = 1024,
};

/* The knock and the answer have the same form. */
struct hello {
    int32_t from;
    struct token token;
};

/* A socket that is not yet proven. */
struct attempt {
    struct list_node node;
    int fd;
    enum { CONNECTING, KNOCKED, ACCEPTED, HELD } state;
    struct handshake *dial; /* NULL while ACCEPTED */
    int address;            /* its index in the dial's listing */
    int seconds;            /* for which it has heard nothing from the peer's host */
    struct hello heard;
    size_t heard_length;
};

/* Our effort to reach one peer. */
struct handshake {
    struct list_node node;
    int peer;
    struct retry routes;
    int since_retry_ms;
    struct list attempts;
    struct attempt *held;
};

static struct {
    struct transport_user *user;
    void (*connected)(int peer, int fd);
    int epoll, listener, timer, timer_ms;
    struct netaddr_interface *interfaces;
    int interface_count;
    struct tcp_address listing;
    struct list dials, accepted;
    int accepted_count;
    bool *is_connected;
} connector;

static int watch(int operation, int fd, uint32_t events, void *tag)
{
    struct epoll_event event = { .events = events, .data.ptr = tag };
    return epoll_ctl(connector.epoll, operation, fd, &event) < 0 ? -errno : 0;
}

static void fail_locally(const char *what)
{
    struct cause cause;
    cause_from_errno(&cause, what);
    connector.user->failed(connector.user, connector.user->procs->self, cause.text);
}

/* Frees an attempt that is in no list, and returns its socket. */
static int release(struct attempt *attempt)
{
    int fd = attempt->fd;
    /* Closing would not do: a child of the program may hold a copy of the socket. */
    if (watch(EPOLL_CTL_DEL, fd, 0, NULL) < 0)
        fail_locally("epoll_ctl");
    free(attempt);
    return fd;
}

static struct attempt *take_accepted(struct list_node *node)
{
    list_remove(&connector.accepted, node);
    connector.accepted_count--;
    return CONTAINER_OF(node, struct attempt, node);
}

/* Forgets an attempt and returns its socket. */
static int detach(struct attempt *attempt)
{
    if (!attempt->dial)
        take_accepted(&attempt->node);
    else if (attempt->state == HELD)
        attempt->dial->held = NULL;
    else
        list_remove(&attempt->dial->attempts, &attempt->node);
    return release(attempt);
}

static void close_attempts(struct list *attempts)
{
    LIST_EACH (node, attempts)
        close(detach(CONTAINER_OF(node, struct attempt, node)));
}

static void end_dial(struct handshake *dial)
{
    close_attempts(&dial->attempts);
    if (dial->held)
        close(detach(dial->held));
    list_remove(&connector.dials, &dial->node);
    free(dial);
}

static struct handshake *find_dial(int peer)
{
    LIST_EACH (node, &connector.dials)
        if (CONTAINER_OF(node, struct handshake, node)->peer == peer)
            return CONTAINER_OF(node, struct handshake, node);
    return NULL;
}

static void succeed(struct attempt *attempt)
{
    int peer = attempt->heard.from;
    int fd = detach(attempt);
    struct handshake *dial = find_dial(peer);
    if (dial)
        end_dial(dial);
    connector.is_connected[peer] = true;
    connector.connected(peer, fd);
}

/* A new socket's buffer is empty, so a greeting goes whole or not at all. */
static int greet(int fd, const struct token *token)
{
    struct hello greeting = { connector.user->procs->self, *token };
    return send(fd, &greeting, sizeof greeting, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

/* Returns false if the caller has gone. */
static bool answer(struct attempt *attempt)
{
    if (greet(attempt->fd, &connector.listing.reply_token) < 0) {
        close(detach(attempt));
        return false;
    }
    succeed(attempt);
    return true;
}

static int add_attempt(int fd, struct handshake *dial, struct attempt **out)
{
    struct attempt *attempt = alloc_zeroed(1, sizeof *attempt);
    *attempt = (struct attempt){ .fd = fd, .state = dial ? CONNECTING : ACCEPTED, .dial = dial };
    int rc = watch(EPOLL_CTL_ADD, fd, dial ? EPOLLOUT : EPOLLIN, attempt);
    if (rc < 0) {
        free(attempt);
        return rc;
    }
    list_append(dial ? &dial->attempts : &connector.accepted, &attempt->node);
    connector.accepted_count += !dial;
    *out = attempt;
    return 0;
}

/* Silent strangers must not use up the descriptors. If this was a peer, it will call again. */
static bool turn_away_oldest(void)
{
    if (!connector.accepted.first)
        return false;
    close(release(take_accepted(connector.accepted.first)));
    return true;
}

static bool start_attempt(struct handshake *dial, int address)
{
    const struct tcp_address *listing = &dial->routes.listing;
    int fd;
    do
        fd = netaddr_connect(&listing->addresses[address], listing->port);
    while (fd == -EMFILE && turn_away_oldest());
    struct attempt *attempt = NULL;
    int rc = fd < 0 ? fd : add_attempt(fd, dial, &attempt);
    if (attempt) {
        attempt->address = address;
        dial->routes.each[address].is_busy = true;
        return true;
    }
    if (fd >= 0)
        close(fd);
    retry_note_failure(&dial->routes, address, -rc);
    return false;
}

static bool has_untried(const struct handshake *dial)
{
    return dial->routes.tried < dial->routes.listing.count;
}

static void try_next_address(struct handshake *dial)
{
    while (has_untried(dial))
        if (start_attempt(dial, dial->routes.tried++))
            return;
}

static bool has_knocked(const struct handshake *dial)
{
    LIST_EACH (node, &dial->attempts)
        if (CONTAINER_OF(node, struct attempt, node)->state == KNOCKED)
            return true;
    return false;
}

static void abandon(struct attempt *attempt, int error)
{
    if (attempt->state == CONNECTING || attempt->state == KNOCKED)
        retry_note_failure(&attempt->dial->routes, attempt->address, error);
    close(detach(attempt));
}

/* Returns true if that has ended the dial. */
static bool fall_back_on_held(struct handshake *dial)
{
    return dial->held && !has_knocked(dial) && answer(dial->held);
}

static void abandon_and_go_on(struct attempt *attempt, int error)
{
    struct handshake *dial = attempt->dial;
    abandon(attempt, error);
    if (dial && !fall_back_on_held(dial))
        try_next_address(dial);
}

static void on_knock(struct attempt *attempt)
{
    int peer = attempt->heard.from;
    if (!token_equal(&attempt->heard.token, &connector.listing.hello_token) || peer < 0 ||
        peer >= connector.user->procs->count || connector.is_connected[peer]) {
        close(detach(attempt));
        return;
    }
    struct handshake *dial = find_dial(peer);
    if (!dial || peer < connector.user->procs->self || !has_knocked(dial)) {
        answer(attempt);
    } else if (dial->held) {
        close(detach(attempt));
    } else {
        take_accepted(&attempt->node);
        attempt->state = HELD;
        attempt->dial = dial;
        dial->held = attempt;
    }
}

static void on_answer(struct attempt *attempt)
{
    if (attempt->heard.from == attempt->dial->peer &&
        token_equal(&attempt->heard.token, &attempt->dial->routes.listing.reply_token))
        succeed(attempt);
    else
        abandon_and_go_on(attempt, ROUTE_WRONG_ANSWER);
}

/* Returns 0, -EAGAIN while it is still connecting, or why it could not connect. */
static int knock(struct attempt *attempt)
{
    int rc = greet(attempt->fd, &attempt->dial->routes.listing.hello_token);
    if (rc == 0 && (rc = watch(EPOLL_CTL_MOD, attempt->fd, EPOLLIN, attempt)) == 0) {
        attempt->state = KNOCKED;
        attempt->seconds = 0;
    }
    return rc;
}

static void on_connected(struct attempt *attempt)
{
    int rc = knock(attempt);
    if (rc < 0 && rc != -EAGAIN)
        abandon_and_go_on(attempt, -rc);
}

static void on_readable(struct attempt *attempt)
{
    /* A held caller says no more, so for it this reads 0 bytes, as at the end of the stream. */
    ssize_t count = recv(attempt->fd, (char *)&attempt->heard + attempt->heard_length,
                         sizeof attempt->heard - attempt->heard_length, 0);
    if (count < 0 && errno == EAGAIN)
        return;
    if (count <= 0) {
        abandon_and_go_on(attempt, count ? errno : ROUTE_NO_ANSWER);
        return;
    }
    attempt->heard_length += (size_t)count;
    if (attempt->heard_length == sizeof attempt->heard)
        (attempt->state == KNOCKED ? on_answer : on_knock)(attempt);
}

static void on_caller(void)
{
    int fd = accept4(connector.listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    struct attempt *attempt = NULL;
    if (fd < 0) {
        /* The other errors belong to that one caller. */
        if ((errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) &&
            !turn_away_oldest())
            fail_locally("cannot accept a connection");
    } else if (add_attempt(fd, NULL, &attempt) < 0) {
        fail_locally("epoll_ctl");
        close(fd);
    }
    if (attempt)
        on_readable(attempt);
    if (connector.accepted_count > connector.user->procs->count + SPARE_CALLERS)
        turn_away_oldest();
}

static void set_timer(int ms)
{
    struct itimerspec when = { .it_value = { ms / 1000, ms % 1000 * 1000000L } };
    connector.timer_ms = ms;
    if (timerfd_settime(connector.timer, 0, &when, NULL) < 0)
        fail_locally("timerfd_settime");
}

/* A knock is never withdrawn while there is hope for it, since the peer may have answered. */
static void age_attempt(struct attempt *attempt)
{
    int rc = 0;
    if (attempt->state == CONNECTING) {
        if ((rc = knock(attempt)) == -EAGAIN)
            rc = ++attempt->seconds < CONNECT_SECONDS ? 0 : -ETIMEDOUT;
    } else if (liveness_has_timed_out(attempt->fd, 1, &attempt->seconds)) {
        attempt->dial->routes.seconds += attempt->seconds;
        rc = -ETIMEDOUT;
    }
    if (rc < 0)
        abandon(attempt, -rc);
}

static void give_up(struct handshake *dial)
{
    struct cause cause;
    retry_explain(&dial->routes, &cause);
    int peer = dial->peer;
    end_dial(dial);
    connector.user->failed(connector.user, peer, cause.text);
}

/* Seconds are counted here and not read from a clock, so that a spell in which this process was
 * stopped or was computing counts as one at most. */
static void retry(struct handshake *dial)
{
    dial->since_retry_ms = 0;
    LIST_EACH (node, &dial->attempts)
        age_attempt(CONTAINER_OF(node, struct attempt, node));
    if (fall_back_on_held(dial))
        return;
    if (!has_knocked(dial)) { /* or else the peer is just busy */
        dial->routes.seconds++;
        if (retry_is_hopeless(&dial->routes)) {
            give_up(dial);
            return;
        }
    }
    for (int address = 0; address < dial->routes.listing.count; address++)
        if (!dial->routes.each[address].is_busy)
            start_attempt(dial, address);
}

static void on_timer(void)
{
    bool more = false;
    LIST_EACH (node, &connector.dials) {
        struct handshake *dial = CONTAINER_OF(node, struct handshake, node);
        dial->since_retry_ms += connector.timer_ms;
        if (has_untried(dial)) {
            try_next_address(dial);
            more |= has_untried(dial);
        } else if (dial->since_retry_ms >= RETRY_MS) {
            retry(dial);
        }
    }
    set_timer(more ? NEXT_ADDRESS_MS : connector.dials.first ? RETRY_MS : 0);
}

void connector_progress(void)
{
    /* One event at a time, since handling one can free the attempts that others point at. */
    for (int turn = 0; turn < 64; turn++) {
        struct epoll_event event;
        int ready = epoll_wait(connector.epoll, &event, 1, 0);
        if (ready < 0 && errno != EINTR)
            fail_locally("epoll_wait");
        if (ready <= 0)
            return;
        struct attempt *attempt = event.data.ptr;
        if (event.data.ptr == &connector.listener)
            on_caller();
        else if (event.data.ptr == &connector.timer)
            on_timer();
        else
            (attempt->state == CONNECTING ? on_connected : on_readable)(attempt);
    }
}

void connector_connect(int peer)
{
    struct transport_user *user = connector.user;
    struct transport_address published;
    struct tcp_address listing;
    if (connector.is_connected[peer] || find_dial(peer))
        return;
    if (user->address_of(user, tcp_transport.name, peer, &published) < 0 ||
        !tcp_address_decode(&published, &listing)) {
        user->failed(user, peer, "it has no TCP address; is its btl setting the same?");
        return;
    }
    tcp_address_sort(&listing, proc_is_local(user->procs, peer), connector.interfaces,
                     connector.interface_count);
    struct handshake *dial = alloc_zeroed(1, sizeof *dial);
    *dial = (struct handshake){ .peer = peer, .routes.listing = listing };
    list_append(&connector.dials, &dial->node);
    try_next_address(dial);
    if (connector.timer_ms != NEXT_ADDRESS_MS) /* or a run of new dials would keep putting it off */
        set_timer(NEXT_ADDRESS_MS);
}

/* The program's own share of descriptors should not shrink with the size of the job. */
static void allow_more_descriptors(rlim_t wanted)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || wanted < limit.rlim_cur / 2)
        return;
    limit.rlim_cur += min_size(wanted, limit.rlim_max - limit.rlim_cur);
    (void)setrlimit(RLIMIT_NOFILE, &limit); /* if they do run out, that is reported */
}

static int listen_in_range(struct cause *cause)
{
    const char *ports = setting_text(SETTING_PORT_RANGE);
    enum setting range = SETTING_PORT_RANGE;
    bool has_first = *setting_text(SETTING_TCP_PORT_MIN);
    long count = setting_number(SETTING_TCP_PORT_COUNT);
    char counted[48];
    if (has_first || count) {
        long first = has_first ? setting_number(SETTING_TCP_PORT_MIN) : LOWEST_PORT;
        snprintf(counted, sizeof counted, "%ld:%ld", first,
                 count && first + count <= UINT16_MAX ? first + count - 1 : UINT16_MAX);
        ports = counted;
        range = SETTING_TCP_PORT_COUNT;
    }
    int fd = netaddr_listen_within(ports, &connector.listing.port);
    if (fd >= 0)
        return fd;
    if (!*ports)
        return cause_set(cause, fd, "cannot listen: %s", strerror(-fd));
    return cause_set(cause, fd,
                     "no port in %s is free (%s); each rank of a host needs one, so widen %s",
                     ports, strerror(-fd), setting_name(range));
}

int connector_create(struct transport_user *user, void (*connected)(int peer, int fd),
                     struct transport_address *out, struct cause *cause)
{
    connector.user = user;
    connector.connected = connected;
    allow_more_descriptors(2 * (rlim_t)user->procs->count +
                           SPARE_CALLERS); /* both ends may dial at once */
    if (token_create(&connector.listing.hello_token) < 0 ||
        token_create(&connector.listing.reply_token) < 0)
        return cause_from_errno(cause, "getrandom");
    if ((connector.interface_count = netaddr_list(&connector.interfaces)) < 0)
        return cause_from_errno(cause, "cannot list the network interfaces");
    if ((connector.listener = listen_in_range(cause)) < 0)
        return connector.listener;
    if ((connector.epoll = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        (connector.timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) < 0 ||
        watch(EPOLL_CTL_ADD, connector.listener, EPOLLIN, &connector.listener) < 0 ||
        watch(EPOLL_CTL_ADD, connector.timer, EPOLLIN, &connector.timer) < 0)
        return cause_from_errno(cause, "cannot watch for connections");
    connector.is_connected = alloc_zeroed((size_t)user->procs->count, sizeof(bool));
    connector.interface_count =
        netaddr_filter(connector.interfaces, connector.interface_count,
                       setting_text(SETTING_TCP_IF_INCLUDE), setting_text(SETTING_TCP_IF_EXCLUDE));
    tcp_address_set_ips(&connector.listing, connector.interfaces, connector.interface_count);
    tcp_address_encode(&connector.listing, out);
    return connector.epoll;
}

void connector_destroy(void)
{
    LIST_EACH (node, &connector.dials)
        end_dial(CONTAINER_OF(node, struct handshake, node));
    close_attempts(&connector.accepted);
    close(connector.listener);
    close(connector.timer);
    close(connector.epoll);
    free(connector.interfaces);
    free(connector.is_connected);
    memset(&connector, 0, sizeof connector);
}
