#include "launcher/agent/attach.h"

#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

#include "common/alloc.h"
#include "common/listener.h"
#include "common/netaddr.h"
#include "common/token.h"
#include "common/unix_socket.h"
#include "launcher/agent/oom.h"

#define WARN_EVERY_SECONDS 0.05

enum { MAX_PENDING = 16 };

struct attach_listener {
    struct channel *head;
    struct token token;
    struct listener *socket;
    ev_io io;

    /* For warning the head */
    struct in6_addr head_address;
    const struct ranks *ranks; /* or NULL */
    uint16_t head_port;
    bool has_warned;
    int connection; /* or negative */
    ev_timer timer;
};

static void on_readable(struct ev_loop *loop, ev_io *io, int events)
{
    struct attach_listener *listener = CONTAINER_OF(io, struct attach_listener, io);
    struct listener_hello hello;
    int fd = listener_accept(listener->socket, MAX_PENDING, &hello);
    if (fd < 0 && fd != -EAGAIN)
        ev_io_stop(loop, io);
    if (fd < 0)
        return;
    if (unix_socket_is_own_user(fd) && listener->head->is_resumable &&
        token_equal((const struct token *)hello.bytes, &listener->token))
        channel_resume(listener->head, fd);
    else
        close(fd);
}

static void on_warning_due(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct attach_listener *listener = CONTAINER_OF(timer, struct attach_listener, timer);
    bool have_ended = !listener->ranks || !ranks_are_running(listener->ranks);
    if (listener->connection < 0) {
        if (!listener->head->has_stream && (have_ended || !listener->has_warned))
            listener->connection = netaddr_connect(&listener->head_address, listener->head_port);
        return;
    }
    struct iovec parts[] = { { &listener->token, sizeof listener->token }, { &have_ended, 1 } };
    ssize_t sent = writev(listener->connection, parts, COUNT_OF(parts));
    if (sent < 0 && errno == EAGAIN)
        return;
    close(listener->connection);
    listener->connection = -1;
    listener->has_warned |= sent > 0;
    if (sent > 0 && have_ended)
        ev_timer_stop(loop, timer);
}

void attach_listener_note_port(struct attach_listener *listener, uint16_t port)
{
    const char *client = getenv("SSH_CONNECTION");
    char *address = client ? alloc_format("%.*s", (int)strcspn(client, " "), client) : NULL;
    if (listener && address && netaddr_parse(address, &listener->head_address))
        listener->head_port = port;
    free(address);
}

void attach_listener_warn_head(struct attach_listener *listener, const struct ranks *ranks)
{
    if (!listener || !listener->head_port)
        return;
    listener->ranks = ranks;
    ev_timer_start(EV_DEFAULT, &listener->timer);
}

struct attach_listener *attach_listener_create(struct channel *head, struct buffer *hello)
{
    struct attach_listener *listener = alloc_zeroed(1, sizeof *listener);
    *listener = (struct attach_listener){ .head = head, .connection = -1 };
    char name[UNIX_SOCKET_NAME_SIZE], token[2 * sizeof listener->token + 1];
    struct listener_options options = { .hello_length = sizeof listener->token };
    int fd = token_create(&listener->token) < 0 ? -1 : unix_socket_listen(name);
    if (fd < 0 || listener_create(fd, options, &listener->socket) < 0) {
        free(listener);
        return NULL;
    }
    ev_io_init(&listener->io, on_readable, listener_fd(listener->socket), EV_READ);
    ev_io_start(EV_DEFAULT, &listener->io);
    ev_timer_init(&listener->timer, on_warning_due, 0, WARN_EVERY_SECONDS);
    text_to_hex(&listener->token, sizeof listener->token, token);
    char *mark = oom_group_mark();
    wire_put_text(hello, token);
    wire_put_text(hello, name);
    wire_put_text(hello, mark);
    free(mark);
    return listener;
}

void attach_listener_destroy(struct attach_listener *listener)
{
    if (!listener)
        return;
    ev_io_stop(EV_DEFAULT, &listener->io);
    ev_timer_stop(EV_DEFAULT, &listener->timer);
    listener_destroy(listener->socket);
    if (listener->connection >= 0)
        close(listener->connection);
    free(listener);
}

/* The relay. A process has at most one, which lasts until it exits. The windows for input and
 * output limit how much it may have to queue. */

static struct channel *to_head, to_agent;

static void relay_frame(struct channel *from, enum control_type type, struct wire_reader *body)
{
    channel_send(from == to_head ? &to_agent : to_head, type, body->next, body->left);
}

/* After a goodbye the relay stays until the first agent has gone, since the head takes the end of
 * its command for that. */
static void on_relay_lost(struct channel *channel, const char *why)
{
    if (channel == to_head && channel->had_goodbye)
        channel_send(&to_agent, CONTROL_GOODBYE, CHANNEL_GOODBYE_BODY, sizeof CHANNEL_GOODBYE_BODY);
    else
        ev_break(EV_DEFAULT, EVBREAK_ALL);
}

bool attach_relay(struct channel *head, struct wire_reader *body)
{
    struct token token;
    body->failed |= text_from_hex(wire_get_text(body), &token, sizeof token) != sizeof token;
    const char *name = wire_get_text(body), *mark = wire_get_text(body);
    if (body->failed)
        return false;
    int fd = unix_socket_connect(name);
    to_agent = (struct channel){ .on_frame = relay_frame, .on_lost = on_relay_lost };
    if (fd >= 0 && channel_open(&to_agent, fd, fd, NULL) == 0) {
        channel_send_raw(&to_agent, &token, sizeof token);
        to_head = head;
        head->is_resumable = false;
        head->on_frame = relay_frame;
        head->on_lost = on_relay_lost;
        return true;
    }
    if (fd >= 0)
        close(fd);
    wire_put_u32(channel_begin(head, CONTROL_NO_AGENT), oom_group_was_killed(mark));
    channel_end(head);
    return false;
}
