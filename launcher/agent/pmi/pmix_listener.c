#include "launcher/agent/pmi/pmix_listener.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/list.h"
#include "launcher/agent/pmi/peer_uid.h"
#include "launcher/control/notify.h"
#include "launcher/os/status.h"

enum { RESERVED = 24, SPARE_CALLERS = 64, DEFER_SECONDS = 3 };

/* A connection that has not yet spoken. */
struct pmix_caller {
    struct list_node node;
    ev_io io;
};

static struct {
    struct channel *head;
    const struct launch_message *launch;
    void (*on_guest)(int fd);
    ev_io listener;
    struct list callers;
    int caller_count;
    int reserved[RESERVED], reserved_count;
    bool has_warned;
} listener;

static int dismiss(struct pmix_caller *caller)
{
    int fd = caller->io.fd;
    ev_io_stop(EV_DEFAULT, &caller->io);
    list_remove(&listener.callers, &caller->node);
    listener.caller_count--;
    free(caller);
    return fd;
}

static bool turn_away_oldest(void)
{
    if (!listener.callers.first)
        return false;
    close(dismiss(CONTAINER_OF(listener.callers.first, struct pmix_caller, node)));
    return true;
}

static bool is_own_user(int fd)
{
    uid_t uid = 0;
    if (peer_uid(fd, &uid) < 0)
        return false;
    if (uid == geteuid())
        return true;
    if (!listener.has_warned)
        notify_warning(listener.head, "a PMIx connection from user %u was refused", uid);
    listener.has_warned = true;
    return false;
}

/* Versions of libpmix lay their first message out differently, but all write it in one piece, with
 * the client's namespace as a C string. The user comes second, since it can be slow to find. */
static void on_first_message(struct ev_loop *loop, ev_io *io, int events)
{
    char bytes[1024];
    ssize_t count = recv(io->fd, bytes, sizeof bytes, MSG_PEEK | MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN)
        return;
    int fd = dismiss(CONTAINER_OF(io, struct pmix_caller, io));
    const char *name = listener.launch->job_name;
    if (count > 0 && memmem(bytes, (size_t)count, name, strlen(name) + 1) && is_own_user(fd))
        listener.on_guest(fd);
    else
        close(fd);
}

static void await_first_message(int fd)
{
    if (listener.caller_count >= listener.launch->rank_count + SPARE_CALLERS)
        turn_away_oldest();
    struct pmix_caller *caller = alloc_zeroed(1, sizeof *caller);
    list_append(&listener.callers, &caller->node);
    listener.caller_count++;
    ev_io_init(&caller->io, on_first_message, fd, EV_READ);
    ev_io_start(EV_DEFAULT, &caller->io);
}

static void on_knock(struct ev_loop *loop, ev_io *acceptor, int events)
{
    int fd = accept4(acceptor->fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0) {
        if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED ||
            (errno == EMFILE && turn_away_oldest()))
            return;
        notify_cannot_start(listener.head, STATUS_CANNOT_RUN, "serve PMIx", strerror(errno));
        pmix_listener_close();
        return;
    }
    await_first_message(fd);
}

int pmix_listener_open(struct channel *head, const struct launch_message *launch,
                       void (*on_guest)(int fd))
{
    listener.launch = launch;
    listener.head = head;
    listener.on_guest = on_guest;
    struct sockaddr_in address = { .sin_family = AF_INET,
                                   .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    socklen_t length = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -errno;
    if (bind(fd, (struct sockaddr *)&address, length) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &length) < 0) {
        int rc = -errno;
        close(fd);
        return rc;
    }
    /* Where this works, a rank is accepted only once it has spoken, and so is never turned away. */
    (void)setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){ DEFER_SECONDS }, sizeof(int));
    ev_io_init(&listener.listener, on_knock, fd, EV_READ);
    ev_io_start(EV_DEFAULT, &listener.listener);
    for (int copy;
         listener.reserved_count < RESERVED && (copy = fcntl(fd, F_DUPFD_CLOEXEC, 0)) >= 0;)
        listener.reserved[listener.reserved_count++] = copy;
    return ntohs(address.sin_port);
}

void pmix_listener_make_room(void)
{
    while (listener.reserved_count)
        close(listener.reserved[--listener.reserved_count]);
}

void pmix_listener_close(void)
{
    pmix_listener_make_room();
    LIST_EACH (node, &listener.callers)
        close(dismiss(CONTAINER_OF(node, struct pmix_caller, node)));
    if (!ev_is_active(&listener.listener))
        return;
    ev_io_stop(EV_DEFAULT, &listener.listener);
    close(listener.listener.fd);
}
