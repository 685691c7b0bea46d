#include "common/listener.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/list.h"

/* A flood of connections must not keep the owner from its other work. */
enum { MAX_EVENTS_PER_CALL = 64 };

/* A connection whose hello has not yet arrived in full. */
struct pending_connection {
    struct list_node node;
    int fd;
    size_t received; /* bytes of the hello */
    unsigned char hello[];
};

struct listener {
    struct listener_options options;
    int socket;
    int epoll;           /* an event's pointer is a pending connection, or NULL for `socket` */
    struct list pending; /* the oldest first */
    int pending_count;
};

static int watch(struct listener *listener, int fd, struct pending_connection *connection)
{
    struct epoll_event event = { .events = EPOLLIN, .data.ptr = connection };
    return epoll_ctl(listener->epoll, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

/* Frees a pending connection, and returns its socket. */
static int release(struct listener *listener, struct pending_connection *connection)
{
    int fd = connection->fd;
    /* Closing the socket would leave it in the epoll set if a child process held a copy. Removing
     * it fails only if it is not there. */
    (void)epoll_ctl(listener->epoll, EPOLL_CTL_DEL, fd, NULL);
    list_remove(&listener->pending, &connection->node);
    listener->pending_count--;
    free(connection);
    return fd;
}

bool listener_evict_oldest(struct listener *listener)
{
    struct list_node *oldest = listener->pending.first;
    ASSERT(!oldest == !listener->pending_count);
    if (!oldest)
        return false;
    close(release(listener, CONTAINER_OF(oldest, struct pending_connection, node)));
    return true;
}

/* Returns the socket once the hello is complete, and otherwise -EAGAIN. */
static int read_hello(struct listener *listener, struct pending_connection *connection,
                      struct listener_hello *hello)
{
    const struct listener_options *options = &listener->options;
    ssize_t count = recv(connection->fd, connection->hello + connection->received,
                         options->hello_length - connection->received,
                         MSG_DONTWAIT | (options->peeks ? MSG_PEEK : 0));
    if (count <= 0) {
        if (count == 0 || errno != EAGAIN)
            close(release(listener, connection));
        return -EAGAIN;
    }
    connection->received += (size_t)count;
    if (connection->received < options->hello_length && !options->peeks)
        return -EAGAIN;
    hello->length = connection->received;
    memcpy(hello->bytes, connection->hello, hello->length);
    return release(listener, connection);
}

/* Returns -EAGAIN if it is worth accepting again after this error, and otherwise -error. */
static int recover_from(struct listener *listener, int error)
{
    /* Linux reports a new connection's own network errors through accept. */
    static const int of_one_connection[] = { EINTR,    ECONNABORTED, ECONNRESET, ETIMEDOUT,
                                             EPROTO,   ENOPROTOOPT,  EOPNOTSUPP, ENONET,
                                             ENETDOWN, ENETUNREACH,  EHOSTDOWN,  EHOSTUNREACH };
    for (size_t i = 0; i < COUNT_OF(of_one_connection); i++)
        if (error == of_one_connection[i])
            return -EAGAIN;
    bool is_shortage = error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM;
    return is_shortage && listener_evict_oldest(listener) ? -EAGAIN : -error;
}

static int accept_connection(struct listener *listener, int max_pending,
                             struct listener_hello *hello)
{
    int flags = SOCK_CLOEXEC | (listener->options.gives_blocking_sockets ? 0 : SOCK_NONBLOCK);
    int fd = accept4(listener->socket, NULL, NULL, flags);
    if (fd < 0)
        return recover_from(listener, errno);
    struct pending_connection *connection =
        alloc_zeroed(1, sizeof *connection + listener->options.hello_length);
    connection->fd = fd;
    list_append(&listener->pending, &connection->node);
    listener->pending_count++;
    int rc = watch(listener, fd, connection);
    if (rc < 0) {
        close(release(listener, connection));
        return rc;
    }
    /* A real client's hello has often arrived already, and then it evicts nobody. */
    rc = read_hello(listener, connection, hello);
    if (rc < 0 && listener->pending_count > max_pending)
        listener_evict_oldest(listener);
    return rc;
}

int listener_accept(struct listener *listener, int max_pending, struct listener_hello *hello)
{
    int rc = -EAGAIN;
    /* Events are taken singly, since handling one may free the connection of another. */
    for (int turn = 0; turn < MAX_EVENTS_PER_CALL && rc == -EAGAIN; turn++) {
        struct epoll_event event;
        int ready = epoll_wait(listener->epoll, &event, 1, 0);
        if (ready <= 0)
            return ready == 0 || errno == EINTR ? -EAGAIN : -errno;
        rc = event.data.ptr ? read_hello(listener, event.data.ptr, hello)
                            : accept_connection(listener, max_pending, hello);
    }
    return rc;
}

int listener_fd(const struct listener *listener)
{
    return listener->epoll;
}

int listener_create(int fd, struct listener_options options, struct listener **out)
{
    ASSERT(options.hello_length > 0 && options.hello_length <= LISTENER_MAX_HELLO);
    struct listener *listener = alloc_zeroed(1, sizeof *listener);
    listener->options = options;
    listener->socket = fd;
    listener->epoll = epoll_create1(EPOLL_CLOEXEC);
    int rc = listener->epoll < 0 ? -errno : watch(listener, fd, NULL);
    if (rc < 0)
        listener_destroy(listener);
    else
        *out = listener;
    return rc;
}

void listener_destroy(struct listener *listener)
{
    if (!listener)
        return;
    LIST_EACH (node, &listener->pending) {
        struct pending_connection *connection = CONTAINER_OF(node, struct pending_connection, node);
        close(connection->fd);
        free(connection);
    }
    close(listener->socket);
    if (listener->epoll >= 0)
        close(listener->epoll);
    free(listener);
}
