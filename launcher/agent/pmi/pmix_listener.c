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
#include "launcher/agent/report.h"
#include "launcher/os/status.h"

enum { RESERVED = 24, SPARE_CALLERS = 64, DEFER_SECONDS = 3 };

/* A connection that has not yet spoken. */
struct caller {
    struct list_node node;
    ev_io io;
};

static struct {
    struct channel *head;
    const struct launch *launch;
    void (*on_guest)(int fd);
    ev_io listener;
    struct list callers;
    int caller_count;
    int reserved[RESERVED], reserved_count;
    bool has_warned;
} door;

static int dismiss(struct caller *caller)
{
    int fd = caller->io.fd;
    ev_io_stop(EV_DEFAULT, &caller->io);
    list_remove(&door.callers, &caller->node);
    door.caller_count--;
    free(caller);
    return fd;
}

static bool turn_away_oldest(void)
{
    if (!door.callers.first)
        return false;
    close(dismiss(CONTAINER_OF(door.callers.first, struct caller, node)));
    return true;
}

static bool is_own_user(int fd)
{
    uid_t uid = 0;
    if (peer_uid(fd, &uid) < 0)
        return false;
    if (uid == geteuid())
        return true;
    if (!door.has_warned)
        report_warning(door.head, "a PMIx connection from user %u was refused", uid);
    door.has_warned = true;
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
    int fd = dismiss(CONTAINER_OF(io, struct caller, io));
    const char *name = door.launch->job_name;
    if (count > 0 && memmem(bytes, (size_t)count, name, strlen(name) + 1) && is_own_user(fd))
        door.on_guest(fd);
    else
        close(fd);
}

static void await_first_message(int fd)
{
    if (door.caller_count >= door.launch->rank_count + SPARE_CALLERS)
        turn_away_oldest();
    struct caller *caller = alloc_zeroed(1, sizeof *caller);
    list_append(&door.callers, &caller->node);
    door.caller_count++;
    ev_io_init(&caller->io, on_first_message, fd, EV_READ);
    ev_io_start(EV_DEFAULT, &caller->io);
}

static void on_knock(struct ev_loop *loop, ev_io *listener, int events)
{
    int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0) {
        if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED ||
            (errno == EMFILE && turn_away_oldest()))
            return;
        report_cannot_start(door.head, STATUS_CANNOT_RUN, "serve PMIx", strerror(errno));
        pmix_door_close();
        return;
    }
    await_first_message(fd);
}

int pmix_door_open(struct channel *head, const struct launch *launch, void (*on_guest)(int fd))
{
    door.launch = launch;
    door.head = head;
    door.on_guest = on_guest;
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
    ev_io_init(&door.listener, on_knock, fd, EV_READ);
    ev_io_start(EV_DEFAULT, &door.listener);
    for (int copy; door.reserved_count < RESERVED && (copy = fcntl(fd, F_DUPFD_CLOEXEC, 0)) >= 0;)
        door.reserved[door.reserved_count++] = copy;
    return ntohs(address.sin_port);
}

void pmix_door_make_room(void)
{
    while (door.reserved_count)
        close(door.reserved[--door.reserved_count]);
}

void pmix_door_close(void)
{
    pmix_door_make_room();
    LIST_EACH (node, &door.callers)
        close(dismiss(CONTAINER_OF(node, struct caller, node)));
    if (!ev_is_active(&door.listener))
        return;
    ev_io_stop(EV_DEFAULT, &door.listener);
    close(door.listener.fd);
}
