#include "launcher/agent/pmi/rejoin_listener.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/descriptor.h"
#include "common/listener.h"
#include "common/unix_socket.h"
#include "launcher/control/notify.h"
#include "pmi/rejoin.h"

/* Silent connections that may wait, beyond one for each rank. */
enum { SPARE_PENDING = 16 };

struct rejoin_listener {
    const struct pmi_context *context;
    struct rejoin_owner owner;
    char address[UNIX_SOCKET_NAME_SIZE];
    struct listener *socket;
    ev_io io;
};

/* A new socket's buffer is empty, so this fails only if the client has gone. */
static bool send_reply(int fd, enum rejoin_reply reply, int wait_table)
{
    struct msghdr sent = { .msg_iov = &(struct iovec){ &(unsigned char){ reply }, 1 },
                           .msg_iovlen = 1 };
    return descriptor_send(fd, sent, reply == REJOIN_ACCEPTED ? wait_table : -1) == 1;
}

static void on_hello(const struct rejoin_listener *listener, int fd,
                     const struct rejoin_hello *hello)
{
    const struct launch_message *launch = listener->context->launch;
    const struct rejoin_owner *owner = &listener->owner;
    int local_rank = launch_message_local_rank(launch, hello->rank);
    enum rejoin_reply reply = REJOIN_UNKNOWN;
    if (unix_socket_is_own_user(fd) && local_rank >= 0 &&
        strncmp(hello->job_name, launch->job_name, sizeof hello->job_name) == 0)
        reply = owner->is_busy(owner->context, local_rank) ? REJOIN_BUSY : REJOIN_ACCEPTED;
    if (send_reply(fd, reply, listener->context->wait_table) && reply == REJOIN_ACCEPTED)
        owner->adopt(owner->context, local_rank, fd);
    else
        close(fd);
}

static void on_readable(struct ev_loop *loop, ev_io *io, int events)
{
    struct rejoin_listener *listener = CONTAINER_OF(io, struct rejoin_listener, io);
    struct listener_hello received;
    int fd = listener_accept(listener->socket,
                             listener->context->launch->rank_count + SPARE_PENDING, &received);
    if (fd >= 0) {
        struct rejoin_hello hello;
        memcpy(&hello, received.bytes, sizeof hello);
        on_hello(listener, fd, &hello);
    } else if (fd != -EAGAIN) {
        /* The client may be a stranger, so this does not end the job. A rank reports its own error.
         */
        notify_warning(listener->context->head.channel,
                       "ranks that have lost PMI_FD cannot connect: %s", strerror(-fd));
        ev_io_stop(loop, io);
        listener_destroy(listener->socket);
        listener->socket = NULL;
    }
}

struct rejoin_listener *rejoin_listener_create(const struct pmi_context *context,
                                               struct rejoin_owner owner)
{
    struct rejoin_listener *listener = alloc_zeroed(1, sizeof *listener);
    *listener = (struct rejoin_listener){ .context = context, .owner = owner };
    struct listener_options options = { .hello_length = sizeof(struct rejoin_hello) };
    int fd = unix_socket_listen(listener->address);
    if (fd < 0 || listener_create(fd, options, &listener->socket) < 0) {
        free(listener);
        return NULL;
    }
    ev_io_init(&listener->io, on_readable, listener_fd(listener->socket), EV_READ);
    ev_io_start(EV_DEFAULT, &listener->io);
    return listener;
}

void rejoin_listener_destroy(struct rejoin_listener *listener)
{
    if (!listener)
        return;
    ev_io_stop(EV_DEFAULT, &listener->io);
    listener_destroy(listener->socket);
    free(listener);
}

const char *rejoin_listener_address(const struct rejoin_listener *listener)
{
    return listener ? listener->address : "";
}
