#include "launcher/agent/pmix_door.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "launcher/agent/peer_uid.h"
#include "launcher/agent/report.h"
#include "launcher/status.h"

enum { RESERVED = 24 };

static struct {
    struct channel *head;
    void (*on_guest)(int fd);
    ev_io listener;
    int reserved[RESERVED], reserved_count;
    bool has_warned;
} door;

static void on_knock(struct ev_loop *loop, ev_io *listener, int events)
{
    int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0) {
        if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED)
            return;
        report_cannot_start(door.head, STATUS_CANNOT_RUN, "serve PMIx", strerror(errno));
        pmix_door_close();
        return;
    }
    uid_t uid;
    int rc = peer_uid(fd, &uid);
    if (rc == 0 && uid == geteuid()) {
        door.on_guest(fd);
        return;
    }
    close(fd);
    if (rc == 0 && !door.has_warned)
        report_warning(door.head, "a PMIx connection from user %u was refused", uid);
    door.has_warned |= rc == 0;
}

int pmix_door_open(struct channel *head, void (*on_guest)(int fd))
{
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
    if (!ev_is_active(&door.listener))
        return;
    ev_io_stop(EV_DEFAULT, &door.listener);
    close(door.listener.fd);
}
