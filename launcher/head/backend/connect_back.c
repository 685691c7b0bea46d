#include "launcher/head/backend/connect_back.h"

#include <ev.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "common/alloc.h"
#include "common/netaddr.h"
#include "common/settings.h"

enum { MAX_ADDRESSES = 16, SPARE_CALLERS = 64 };

/* A connection that has not yet knocked. */
struct caller {
    struct list_node node;
    ev_io io;
    struct token shown;
    size_t length;
};

static struct {
    ev_io listener;
    uint16_t port;
    bool has_blamed_ports;
    struct strings addresses;
    struct list expected, callers;
    int expected_count, caller_count;
} state;

static int dismiss(struct caller *caller)
{
    int fd = caller->io.fd;
    ev_io_stop(EV_DEFAULT, &caller->io);
    list_remove(&state.callers, &caller->node);
    state.caller_count--;
    free(caller);
    return fd;
}

static struct connect_back *find_expected(const struct token *knock)
{
    LIST_EACH (node, &state.expected)
        if (token_equal(&CONTAINER_OF(node, struct connect_back, node)->knock, knock))
            return CONTAINER_OF(node, struct connect_back, node);
    return NULL;
}

static void on_knock(struct ev_loop *loop, ev_io *io, int events)
{
    struct caller *caller = CONTAINER_OF(io, struct caller, io);
    ssize_t count = recv(io->fd, caller->shown.bytes + caller->length,
                         sizeof caller->shown - caller->length, 0);
    if (count < 0 && errno == EAGAIN)
        return;
    if (count > 0 && (caller->length += (size_t)count) < sizeof caller->shown)
        return;
    struct connect_back *connect_back = count > 0 ? find_expected(&caller->shown) : NULL;
    int fd = dismiss(caller);
    if (!connect_back || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0 ||
        send(fd, &connect_back->answer, sizeof connect_back->answer, MSG_NOSIGNAL) < 0) {
        close(fd);
        return;
    }
    connect_back_cancel(connect_back);
    connect_back->connected(connect_back, fd);
}

static void on_caller(struct ev_loop *loop, ev_io *io, int events)
{
    int fd = accept4(io->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    /* Silent strangers must not use up the descriptors. */
    if (state.callers.first &&
        (fd < 0 ? errno == EMFILE : state.caller_count > state.expected_count + SPARE_CALLERS))
        close(dismiss(CONTAINER_OF(state.callers.first, struct caller, node)));
    if (fd < 0)
        return;
    struct caller *caller = alloc_zeroed(1, sizeof *caller);
    list_append(&state.callers, &caller->node);
    state.caller_count++;
    ev_io_init(&caller->io, on_knock, fd, EV_READ);
    ev_io_start(loop, &caller->io);
}

/* Loopback would lead another host to itself, so it is named only if there is nothing else. */
static int list_addresses(void)
{
    struct netaddr_interface *own;
    int count = netaddr_list(&own);
    if (count < 0)
        return count;
    count = netaddr_filter(own, count, setting_text(SETTING_OOB_IF_INCLUDE),
                           setting_text(SETTING_OOB_IF_EXCLUDE));
    for (enum netaddr_class wanted = 0; wanted < NETADDR_CLASSES; wanted++) {
        if (wanted == NETADDR_LOOPBACK && state.addresses.count)
            break;
        for (int i = 0; i < count && state.addresses.count < MAX_ADDRESSES; i++) {
            char text[INET6_ADDRSTRLEN];
            netaddr_format(&own[i].address, text);
            if (netaddr_classify(&own[i].address) == wanted)
                strings_add(&state.addresses, text);
        }
    }
    free(own);
    return 0;
}

static int listen_in_range(void)
{
    enum setting range = *setting_text(SETTING_OOB_PORTS) ? SETTING_OOB_PORTS : SETTING_PORT_RANGE;
    int fd = netaddr_listen_within(setting_text(range), &state.port);
    if (fd < 0 && *setting_text(range) && !state.has_blamed_ports) {
        message("no port in %s is free; widen %s", setting_text(range), setting_name(range));
        state.has_blamed_ports = true;
    }
    return fd;
}

static int start_listening(void)
{
    int rc = state.addresses.count ? 0 : list_addresses();
    if (rc < 0 || (rc = listen_in_range()) < 0)
        return rc;
    ev_io_init(&state.listener, on_caller, rc, EV_READ);
    ev_io_start(EV_DEFAULT, &state.listener);
    return 0;
}

int connect_back_expect(struct connect_back *connect_back, struct strings *words)
{
    if (!connect_back->is_expected) {
        int rc;
        if ((rc = token_create(&connect_back->knock)) < 0 ||
            (rc = token_create(&connect_back->answer)) < 0 ||
            (!state.expected_count && (rc = start_listening()) < 0))
            return rc;
        connect_back->is_expected = true;
        list_append(&state.expected, &connect_back->node);
        state.expected_count++;
    }
    char text[2 * sizeof(struct token) + 1];
    text_to_hex(&connect_back->knock, sizeof connect_back->knock, text);
    strings_add(words, text);
    text_to_hex(&connect_back->answer, sizeof connect_back->answer, text);
    strings_add(words, text);
    snprintf(text, sizeof text, "%d", state.port);
    strings_add(words, text);
    for (size_t i = 0; i < state.addresses.count; i++)
        strings_add(words, state.addresses.items[i]);
    return 0;
}

void connect_back_cancel(struct connect_back *connect_back)
{
    if (!connect_back->is_expected)
        return;
    connect_back->is_expected = false;
    list_remove(&state.expected, &connect_back->node);
    if (--state.expected_count > 0)
        return;
    LIST_EACH (node, &state.callers)
        close(dismiss(CONTAINER_OF(node, struct caller, node)));
    ev_io_stop(EV_DEFAULT, &state.listener);
    close(state.listener.fd);
}
