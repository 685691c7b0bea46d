#include "transport/tcp/dialer.h"

#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include "common/alloc.h"
#include "common/buffer.h"
#include "common/list.h"
#include "common/settings.h"
#include "transport/tcp/listing.h"

enum { NEXT_ADDRESS_NS = 250000000, SYN_RETRIES = 4 /* about half a minute */ };

/* The knock and the answer have the same form. */
struct greeting {
    int32_t from;
    struct token token;
};

/* A socket that is not yet proven. */
struct attempt {
    struct list_node node;
    int fd;
    enum { CONNECTING, KNOCKED, ACCEPTED, HELD } state;
    struct dial *dial; /* NULL while ACCEPTED */
    int address;       /* its index in the dial's listing */
    struct greeting heard;
    size_t heard_length;
};

/* Our effort to reach one peer. */
struct dial {
    struct list_node node;
    int peer;
    struct listing listing;
    int tried;
    struct list attempts;
    struct attempt *held;
    struct buffer failures;
};

static struct {
    const struct transport_user *user;
    void (*connected)(int peer, int fd);
    int epoll, listener, timer;
    struct netaddr_interface *interfaces;
    int interface_count;
    struct listing listing;
    struct list dials, accepted;
    bool *is_connected;
} dialer;

static int watch(int operation, int fd, uint32_t events, void *tag)
{
    struct epoll_event event = { .events = events, .data.ptr = tag };
    return epoll_ctl(dialer.epoll, operation, fd, &event) < 0 ? -errno : 0;
}

static void fail_locally(const char *what)
{
    struct cause cause;
    cause_from_errno(&cause, what);
    dialer.user->failed(dialer.user->rank, cause.text);
}

/* Forgets an attempt and returns its socket. */
static int detach(struct attempt *attempt)
{
    int fd = attempt->fd;
    /* Closing would not do: a child of the program may hold a copy of the socket. */
    if (watch(EPOLL_CTL_DEL, fd, 0, NULL) < 0)
        fail_locally("epoll_ctl");
    if (attempt->state == HELD)
        attempt->dial->held = NULL;
    else
        list_remove(attempt->dial ? &attempt->dial->attempts : &dialer.accepted, &attempt->node);
    free(attempt);
    return fd;
}

static void close_attempts(struct list *attempts)
{
    LIST_EACH (node, attempts)
        close(detach(CONTAINER_OF(node, struct attempt, node)));
}

static void end_dial(struct dial *dial)
{
    close_attempts(&dial->attempts);
    if (dial->held)
        close(detach(dial->held));
    list_remove(&dialer.dials, &dial->node);
    buffer_free(&dial->failures);
    free(dial);
}

static struct dial *find_dial(int peer)
{
    LIST_EACH (node, &dialer.dials)
        if (CONTAINER_OF(node, struct dial, node)->peer == peer)
            return CONTAINER_OF(node, struct dial, node);
    return NULL;
}

static void succeed(struct attempt *attempt)
{
    int peer = attempt->heard.from;
    int fd = detach(attempt);
    struct dial *dial = find_dial(peer);
    if (dial)
        end_dial(dial);
    dialer.is_connected[peer] = true;
    dialer.connected(peer, fd);
}

/* A new socket's buffer is empty, so a greeting goes whole or not at all. */
static int greet(int fd, const struct token *token)
{
    struct greeting greeting = { dialer.user->rank, *token };
    return send(fd, &greeting, sizeof greeting, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

/* Returns false if the caller has gone. */
static bool answer(struct attempt *attempt)
{
    if (greet(attempt->fd, &dialer.listing.answer) < 0) {
        close(detach(attempt));
        return false;
    }
    succeed(attempt);
    return true;
}

static int add_attempt(int fd, struct dial *dial, struct attempt **out)
{
    struct attempt *attempt = alloc_zeroed(1, sizeof *attempt);
    *attempt = (struct attempt){ .fd = fd, .state = dial ? CONNECTING : ACCEPTED, .dial = dial };
    int rc = watch(EPOLL_CTL_ADD, fd, dial ? EPOLLOUT : EPOLLIN, attempt);
    if (rc < 0) {
        free(attempt);
        return rc;
    }
    list_append(dial ? &dial->attempts : &dialer.accepted, &attempt->node);
    *out = attempt;
    return 0;
}

static void note_failure(struct dial *dial, int address, const char *why)
{
    char text[INET6_ADDRSTRLEN];
    netaddr_format(&dial->listing.addresses[address], text);
    buffer_printf(&dial->failures, "%s %s (%s)", buffer_length(&dial->failures) ? "," : "", text,
                  why);
}

static int start_attempt(struct dial *dial, int address)
{
    int fd = netaddr_connect(&dial->listing.addresses[address], dial->listing.port);
    if (fd < 0)
        return fd;
    struct attempt *attempt = NULL;
    int rc = setsockopt(fd, IPPROTO_TCP, TCP_SYNCNT, &(int){ SYN_RETRIES }, sizeof(int)) < 0
                 ? -errno
                 : add_attempt(fd, dial, &attempt);
    if (attempt)
        attempt->address = address;
    else
        close(fd);
    return rc;
}

/* Starts on the next address that can be tried. Ends the dial if no hope is left. */
static void continue_dial(struct dial *dial)
{
    while (dial->tried < dial->listing.count) {
        int address = dial->tried++;
        int rc = start_attempt(dial, address);
        if (rc == 0)
            return;
        note_failure(dial, address, strerror(-rc));
    }
    if (dial->attempts.first || (dial->held && answer(dial->held)))
        return;
    char *why = alloc_format("cannot connect to its port %d at%s; a firewall must allow every TCP "
                             "port between the hosts",
                             dial->listing.port,
                             dial->listing.count ? buffer_bytes(&dial->failures) : " no address");
    int peer = dial->peer;
    end_dial(dial);
    dialer.user->failed(peer, why);
    free(why);
}

static void abandon(struct attempt *attempt, const char *why)
{
    struct dial *dial = attempt->state == HELD ? NULL : attempt->dial;
    if (dial)
        note_failure(dial, attempt->address, why);
    close(detach(attempt));
    if (dial)
        continue_dial(dial);
}

static bool has_knocked(const struct dial *dial)
{
    LIST_EACH (node, &dial->attempts)
        if (CONTAINER_OF(node, struct attempt, node)->state == KNOCKED)
            return true;
    return false;
}

static void on_knock(struct attempt *attempt)
{
    int peer = attempt->heard.from;
    if (!token_equal(&attempt->heard.token, &dialer.listing.knock) || peer < 0 ||
        peer >= dialer.user->size || dialer.is_connected[peer]) {
        close(detach(attempt));
        return;
    }
    struct dial *dial = find_dial(peer);
    if (!dial || peer < dialer.user->rank || !has_knocked(dial)) {
        answer(attempt);
    } else if (dial->held) {
        close(detach(attempt));
    } else {
        list_remove(&dialer.accepted, &attempt->node);
        attempt->state = HELD;
        attempt->dial = dial;
        dial->held = attempt;
    }
}

static void on_answer(struct attempt *attempt)
{
    if (attempt->heard.from == attempt->dial->peer &&
        token_equal(&attempt->heard.token, &attempt->dial->listing.answer))
        succeed(attempt);
    else
        abandon(attempt, "something else answered");
}

static void on_connected(struct attempt *attempt)
{
    int rc = greet(attempt->fd, &attempt->dial->listing.knock); /* also reports a failed connect */
    if (rc == 0)
        rc = watch(EPOLL_CTL_MOD, attempt->fd, EPOLLIN, attempt);
    if (rc == 0)
        attempt->state = KNOCKED;
    else if (rc != -EAGAIN)
        abandon(attempt, strerror(-rc));
}

static void on_readable(struct attempt *attempt)
{
    /* A held caller says no more, so for it this reads 0 bytes, as at the end of the stream. */
    ssize_t count = recv(attempt->fd, (char *)&attempt->heard + attempt->heard_length,
                         sizeof attempt->heard - attempt->heard_length, 0);
    if (count < 0 && errno == EAGAIN)
        return;
    if (count <= 0) {
        abandon(attempt, count ? strerror(errno) : "closed without an answer");
        return;
    }
    attempt->heard_length += (size_t)count;
    if (attempt->heard_length == sizeof attempt->heard)
        (attempt->state == KNOCKED ? on_answer : on_knock)(attempt);
}

static void on_caller(void)
{
    int fd = accept4(dialer.listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    struct attempt *attempt = NULL;
    if (fd < 0) {
        /* The other errors belong to that one caller. */
        if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)
            fail_locally("cannot accept a connection");
    } else if (add_attempt(fd, NULL, &attempt) < 0) {
        fail_locally("epoll_ctl");
        close(fd);
    }
    if (attempt)
        on_readable(attempt);
}

static void set_timer(long nanoseconds)
{
    struct itimerspec when = { .it_value.tv_nsec = nanoseconds };
    if (timerfd_settime(dialer.timer, 0, &when, NULL) < 0)
        fail_locally("timerfd_settime");
}

static void on_timer(void)
{
    LIST_EACH (node, &dialer.dials)
        continue_dial(CONTAINER_OF(node, struct dial, node));
    bool more = false;
    LIST_EACH (node, &dialer.dials) {
        const struct dial *dial = CONTAINER_OF(node, struct dial, node);
        more |= dial->tried < dial->listing.count;
    }
    set_timer(more ? NEXT_ADDRESS_NS : 0);
}

void dialer_progress(void)
{
    /* One event at a time, since handling one can free the attempts that others point at. */
    for (int turn = 0; turn < 64; turn++) {
        struct epoll_event event;
        int ready = epoll_wait(dialer.epoll, &event, 1, 0);
        if (ready < 0 && errno != EINTR)
            fail_locally("epoll_wait");
        if (ready <= 0)
            return;
        struct attempt *attempt = event.data.ptr;
        if (event.data.ptr == &dialer.listener)
            on_caller();
        else if (event.data.ptr == &dialer.timer)
            on_timer();
        else
            (attempt->state == CONNECTING ? on_connected : on_readable)(attempt);
    }
}

void dialer_dial(int peer)
{
    const struct transport_user *user = dialer.user;
    struct transport_address published;
    struct listing listing;
    if (user->address_of(tcp_transport.name, peer, &published) < 0 ||
        !listing_decode(&published, &listing)) {
        user->failed(peer, "it has no TCP address; is its btl setting the same?");
        return;
    }
    listing_order(&listing, user->host_of[peer] == user->host_of[user->rank], dialer.interfaces,
                  dialer.interface_count);
    struct dial *dial = alloc_zeroed(1, sizeof *dial);
    *dial = (struct dial){ .peer = peer, .listing = listing };
    list_append(&dialer.dials, &dial->node);
    set_timer(NEXT_ADDRESS_NS);
    continue_dial(dial);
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

int dialer_open(const struct transport_user *user, void (*connected)(int peer, int fd),
                struct transport_address *out, struct cause *cause)
{
    dialer.user = user;
    dialer.connected = connected;
    allow_more_descriptors(2 * (rlim_t)user->size); /* both ends may dial at once */
    if (token_create(&dialer.listing.knock) < 0 || token_create(&dialer.listing.answer) < 0)
        return cause_from_errno(cause, "getrandom");
    if ((dialer.interface_count = netaddr_list(&dialer.interfaces)) < 0)
        return cause_from_errno(cause, "cannot list the network interfaces");
    if ((dialer.listener = netaddr_listen(&dialer.listing.port)) < 0)
        return cause_set(cause, dialer.listener, "cannot listen: %s", strerror(-dialer.listener));
    if ((dialer.epoll = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        (dialer.timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) < 0 ||
        watch(EPOLL_CTL_ADD, dialer.listener, EPOLLIN, &dialer.listener) < 0 ||
        watch(EPOLL_CTL_ADD, dialer.timer, EPOLLIN, &dialer.timer) < 0)
        return cause_from_errno(cause, "cannot watch for connections");
    dialer.is_connected = alloc_zeroed((size_t)user->size, sizeof(bool));
    dialer.interface_count =
        netaddr_filter(dialer.interfaces, dialer.interface_count,
                       setting_text(SETTING_TCP_IF_INCLUDE), setting_text(SETTING_TCP_IF_EXCLUDE));
    listing_fill(&dialer.listing, dialer.interfaces, dialer.interface_count);
    listing_encode(&dialer.listing, out);
    return dialer.epoll;
}

void dialer_close(void)
{
    LIST_EACH (node, &dialer.dials)
        end_dial(CONTAINER_OF(node, struct dial, node));
    close_attempts(&dialer.accepted);
    close(dialer.listener);
    close(dialer.timer);
    close(dialer.epoll);
    free(dialer.interfaces);
    free(dialer.is_connected);
    memset(&dialer, 0, sizeof dialer);
}
