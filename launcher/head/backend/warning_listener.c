#include "launcher/head/backend/warning_listener.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "common/listener.h"
#include "common/netaddr.h"
#include "common/token.h"

enum { MAX_PENDING = 64 };

struct warning_listener {
    struct agent_link *links;
    int count;
    uint16_t port;           /* or 0 */
    struct listener *socket; /* or NULL */
    ev_io io;
};

static void stop_listening(struct warning_listener *listener)
{
    if (!listener->socket)
        return;
    ev_io_stop(EV_DEFAULT, &listener->io);
    listener_destroy(listener->socket);
    listener->socket = NULL;
}

static void on_readable(struct ev_loop *loop, ev_io *io, int events)
{
    struct warning_listener *listener = CONTAINER_OF(io, struct warning_listener, io);
    struct listener_hello hello;
    int fd = listener_accept(listener->socket, MAX_PENDING, &hello);
    if (fd < 0 && fd != -EAGAIN)
        stop_listening(listener);
    if (fd < 0)
        return;
    close(fd);
    for (int h = 0; h < listener->count; h++) {
        struct agent_link *link = &listener->links[h];
        struct wire_reader contact = wire_reader_of(&link->contact);
        struct token token;
        if (!link->broken_at ||
            text_from_hex(wire_get_text(&contact), &token, sizeof token) != sizeof token ||
            !token_equal(&token, (const struct token *)hello.bytes))
            continue;
        link->backend->on_event(link->backend->owner, BACKEND_PREEMPTED, link->host,
                                PREEMPTED_BY_SIGTERM);
        link->has_exited |= hello.bytes[sizeof token] != 0;
    }
}

struct warning_listener *warning_listener_create(struct agent_link *links, int count)
{
    struct warning_listener *listener = alloc_zeroed(1, sizeof *listener);
    *listener = (struct warning_listener){ .links = links, .count = count };
    return listener;
}

void warning_listener_destroy(struct warning_listener *listener)
{
    stop_listening(listener);
    free(listener);
}

uint16_t warning_listener_port(struct warning_listener *listener)
{
    const char *range = setting_text(connect_back_port_range());
    int fd = listener->port ? -1 : netaddr_listen_within(range, &listener->port);
    if (fd >= 0)
        close(fd);
    return listener->port;
}

void warning_listener_open(struct warning_listener *listener)
{
    if (listener->socket || !listener->port)
        return;
    char port[8];
    snprintf(port, sizeof port, "%d", listener->port);
    int fd = netaddr_listen_within(port, &listener->port);
    struct listener_options options = { .hello_length = sizeof(struct token) + 1 };
    if (fd < 0 || listener_create(fd, options, &listener->socket) < 0)
        return;
    ev_io_init(&listener->io, on_readable, listener_fd(listener->socket), EV_READ);
    ev_io_start(EV_DEFAULT, &listener->io);
}

void warning_listener_close_if_idle(struct warning_listener *listener)
{
    for (int h = 0; h < listener->count; h++)
        if (listener->links[h].broken_at && listener->links[h].channel.is_open)
            return;
    stop_listening(listener);
}
