#include "launcher/agent/pmi/pmix_listener.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/listener.h"
#include "launcher/agent/pmi/peer_uid.h"
#include "launcher/control/notify.h"
#include "launcher/os/status.h"

enum {
    LOW_FDS = 24,
    SPARE_PENDING = 64, /* silent connections that may wait, beyond one for each rank */
    DEFER_SECONDS = 3,
};

struct pmix_listener {
    struct channel *head;
    const struct launch_message *launch;
    pmix_listener_on_client *on_client;
    void *context;
    struct listener *port; /* NULL once accepting has failed */
    ev_io io;
    int low_fds[LOW_FDS], low_fd_count; /* copies of the listening socket */
    bool has_warned;
};

void pmix_listener_release_low_fds(struct pmix_listener *listener)
{
    while (listener->low_fd_count)
        close(listener->low_fds[--listener->low_fd_count]);
}

static void stop_listening(struct pmix_listener *listener)
{
    pmix_listener_release_low_fds(listener);
    ev_io_stop(EV_DEFAULT, &listener->io);
    listener_destroy(listener->port);
    listener->port = NULL;
}

static bool is_own_user(struct pmix_listener *listener, int fd)
{
    uid_t uid = 0;
    if (peer_uid(fd, &uid) < 0)
        return false;
    if (uid == geteuid())
        return true;
    if (!listener->has_warned)
        notify_warning(listener->head, "a PMIx connection from user %u was refused", uid);
    listener->has_warned = true;
    return false;
}

/* Versions of libpmix lay out their first message differently, but all write it in one piece, with
 * the client's namespace as a C string and then its rank. Returns false if the job is another. */
static bool find_rank(const struct listener_hello *hello, const char *job_name, int *rank)
{
    size_t length = strlen(job_name) + 1;
    const unsigned char *found = memmem(hello->bytes, hello->length, job_name, length);
    uint32_t number = UINT32_MAX;
    if (found && (size_t)(found - hello->bytes) + length + sizeof number <= hello->length)
        memcpy(&number, found + length, sizeof number);
    *rank = (int)ntohl(number);
    return found;
}

/* The user is checked second, since that can be slow. */
static void on_readable(struct ev_loop *loop, ev_io *io, int events)
{
    struct pmix_listener *listener = CONTAINER_OF(io, struct pmix_listener, io);
    struct listener_hello hello;
    int fd = listener_accept(listener->port, listener->launch->rank_count + SPARE_PENDING, &hello);
    if (fd == -EAGAIN)
        return;
    int rank;
    if (fd < 0) {
        notify_cannot_start(listener->head, STATUS_CANNOT_RUN, "serve PMIx", strerror(-fd));
        stop_listening(listener);
    } else if (find_rank(&hello, listener->launch->job_name, &rank) && is_own_user(listener, fd)) {
        listener->on_client(listener->context, fd, rank);
    } else {
        close(fd);
    }
}

/* Returns the socket, or -errno. */
static int listen_on_loopback(int *port)
{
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
    /* Where this option works, a rank is accepted only once it has spoken, so it is not evicted. */
    (void)setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){ DEFER_SECONDS }, sizeof(int));
    *port = ntohs(address.sin_port);
    return fd;
}

int pmix_listener_create(struct channel *head, const struct launch_message *launch,
                         pmix_listener_on_client *on_client, void *context,
                         struct pmix_listener **out)
{
    /* libpmix reads the hello itself, and expects a socket that blocks. */
    struct listener_options options = { .hello_length = LISTENER_MAX_HELLO,
                                        .peeks = true,
                                        .gives_blocking_sockets = true };
    struct listener *port = NULL;
    int number = 0, fd = listen_on_loopback(&number);
    int rc = fd < 0 ? fd : listener_create(fd, options, &port);
    if (rc < 0)
        return rc;
    struct pmix_listener *listener = alloc_zeroed(1, sizeof *listener);
    *listener = (struct pmix_listener){
        .head = head, .launch = launch, .on_client = on_client, .context = context, .port = port
    };
    ev_io_init(&listener->io, on_readable, listener_fd(port), EV_READ);
    ev_io_start(EV_DEFAULT, &listener->io);
    int wanted = sysconf(_SC_OPEN_MAX) > FD_SETSIZE ? LOW_FDS : 0; /* or else all are low */
    for (int copy; listener->low_fd_count < wanted && (copy = fcntl(fd, F_DUPFD_CLOEXEC, 0)) >= 0;)
        listener->low_fds[listener->low_fd_count++] = copy;
    *out = listener;
    return number;
}

void pmix_listener_destroy(struct pmix_listener *listener)
{
    if (!listener)
        return;
    stop_listening(listener);
    free(listener);
}
