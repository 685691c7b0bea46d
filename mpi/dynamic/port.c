#include "mpi/dynamic/port.h"

#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "config.h"
#include "mpi/coll/collectives.h"
#include "mpi/comm/introduce.h"
#include "mpi/core/info.h"
#include "mpi/core/runtime.h"
#include "mpi/dynamic/port_name.h"
#include "mpi/engine/progress.h"
#include "transport/tcp/liveness.h"
#include "transport/tcp/retry.h"

enum { MAX_PENDING = 64 }; /* connections that have yet to show a token */

struct port {
    struct list_node node;
    char name[PORT_NAME_SIZE];
    struct tcp_address address;
    struct listener *listener;
};

static struct list ports;

/* Opening and closing */

static int find_port(const char *name, struct port **out)
{
    LIST_EACH (node, &ports)
        if (name && strcmp((*out = CONTAINER_OF(node, struct port, node))->name, name) == 0)
            return MPI_SUCCESS;
    return error_set(MPI_ERR_PORT, "this process has no open port of that name");
}

int port_open(char *name)
{
    struct port *port = alloc_zeroed(1, sizeof *port);
    struct listener_options options = { .hello_length = sizeof(struct token) };
    struct netaddr_interface *own = NULL;
    struct cause cause;
    int count = tcp_address_list_interfaces(&own, &cause);
    int rc = count < 0 ? count : tcp_address_listen(&port->address, &cause);
    if (rc >= 0 && (rc = listener_create(rc, options, &port->listener)) < 0)
        cause_set(&cause, rc, "cannot watch for connections: %s", strerror(-rc));
    tcp_address_set_ips(&port->address, own, count);
    free(own);
    if (rc < 0) {
        free(port);
        return error_set(MPI_ERR_OTHER, "cannot open a port: %s", cause.text);
    }
    port_name_format(&port->address, foreign_host_key(), port->name);
    memcpy(name, port->name, strlen(port->name) + 1);
    list_append(&ports, &port->node);
    return MPI_SUCCESS;
}

int port_close(const char *name)
{
    struct port *port;
    int rc = find_port(name, &port);
    if (rc == MPI_SUCCESS) {
        list_remove(&ports, &port->node);
        listener_destroy(port->listener);
        free(port);
    }
    return rc;
}

void port_close_all(void)
{
    LIST_EACH (node, &ports)
        (void)port_close(CONTAINER_OF(node, struct port, node)->name); /* it is open */
}

/* The socket between the roots */

/* It sends and receives at once, since neither list of cards need fit in the socket's buffers. */
static int swap_on_socket(void *socket, void *ours, size_t our_length, void *theirs,
                          size_t their_length)
{
    int fd = *(int *)socket;
    for (size_t sent = 0, received = 0; sent < our_length || received < their_length;) {
        ssize_t out = 0, in = -1;
        errno = EAGAIN;
        if (sent < our_length)
            out = send(fd, (char *)ours + sent, our_length - sent, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (errno == EAGAIN && received < their_length)
            in = recv(fd, (char *)theirs + received, their_length - received, MSG_DONTWAIT);
        if (in == 0 || errno != EAGAIN)
            return error_set(MPI_ERR_PORT, "cannot talk to the other group: %s",
                             in ? strerror(errno) : "it closed the connection");
        sent += out > 0 ? (size_t)out : 0;
        received += in > 0 ? (size_t)in : 0;
        if (out <= 0 && in < 0) /* room to send does not end the sleep */
            progress_await(runtime_engine, fd, sent < our_length ? 1 : -1);
    }
    return MPI_SUCCESS;
}

/* Cards and frames may change from one release to the next. */
static int compare_releases(int fd)
{
    char ours[32] = "Muster " PACKAGE_VERSION, theirs[sizeof ours];
    int rc = swap_on_socket(&fd, ours, sizeof ours, theirs, sizeof theirs);
    return rc || memcmp(ours, theirs, sizeof ours) == 0
               ? rc
               : error_set(MPI_ERR_PORT, "the other group does not run %s", ours);
}

static int greet(int fd)
{
    if (setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0 ||
        liveness_keep_alive(fd) < 0)
        return error_set(MPI_ERR_PORT, "cannot set up a socket: %s", strerror(errno));
    return compare_releases(fd);
}

/* The barrier links the two groups, so that each notices if the other dies. */
static int introduce(struct comm *comm, int root, int fd, int error, struct comm **out)
{
    int rc = comm_introduce(comm, &(struct bridge){ root, swap_on_socket, &fd, true }, error, out);
    if (rc == MPI_SUCCESS && (rc = coll_barrier(*out)) != MPI_SUCCESS)
        object_release(*out);
    return rc;
}

int port_join(int fd, struct comm **out)
{
    return introduce(comm_self(), 0, fd, compare_releases(fd), out);
}

/* Accepting and connecting */

/* The port is looked up afresh after each wait, since another thread may close it. */
static int await_client(const char *name, int *out)
{
    struct port *port;
    int rc;
    while ((rc = find_port(name, &port)) == MPI_SUCCESS) {
        struct listener_hello hello;
        int fd = listener_accept(port->listener, MAX_PENDING, &hello);
        if (fd < 0 && fd != -EAGAIN)
            return error_set(MPI_ERR_OTHER, "cannot accept a connection: %s", strerror(-fd));
        if (fd >= 0) {
            /* A wrong reply makes a client with a wrong name give up at once. */
            bool is_client = token_equal((struct token *)hello.bytes, &port->address.hello_token);
            struct token reply = is_client ? port->address.reply_token : (struct token){ 0 };
            if (send(fd, &reply, sizeof reply, MSG_NOSIGNAL) > 0 && is_client && !greet(fd)) {
                *out = fd;
                break;
            }
            close(fd);
        }
        progress_await(runtime_engine, fd < 0 ? listener_fd(port->listener) : -1, fd < 0 ? -1 : 0);
    }
    return rc;
}

/* Unlike a rank, a port that has refused once will never answer. */
static bool all_refuse(const struct connect_race *race)
{
    for (int i = 0; i < race->count; i++)
        if (!race->attempts[i].refusals)
            return false;
    return true;
}

/* Returns false if the deadline has passed. */
static bool run_race(struct connect_race *race, int64_t deadline)
{
    struct retry retry = { 0 };
    connect_race_start_next(race);
    for (int64_t tick_at = now_ns() + RETRY_NEXT_ADDRESS_MS * NS_PER_MS; !all_refuse(race);) {
        const struct connect_attempt *ended = connect_race_advance(race);
        int64_t now = now_ns(), wake_at = deadline < tick_at ? deadline : tick_at;
        if (ended && ended->state == CONNECT_WON)
            break;
        if (ended)
            connect_race_start_next(race);
        else if (now < wake_at)
            progress_await(runtime_engine, race->epoll, (int)((wake_at - now) / NS_PER_MS + 1));
        else if (now >= deadline)
            return false;
        else if (retry_tick(&retry, race, RETRY_NEXT_ADDRESS_MS, true))
            tick_at = now + RETRY_NEXT_ADDRESS_MS * NS_PER_MS;
        else
            break;
    }
    return true;
}

static int find_server(const char *name, MPI_Info hints_handle, int *out)
{
    const struct info *hints = handle_find(hints_handle, HANDLE_INFO);
    if (!hints && hints_handle != MPI_INFO_NULL)
        return object_invalid_handle(hints_handle, HANDLE_INFO, "info");
    const char *timeout = info_value(hints, "timeout");
    char *end = "";
    double seconds =
        timeout ? strtod(timeout, &end) : (double)setting_number(SETTING_CONNECT_TIMEOUT);
    if (end == timeout || *end || !(seconds >= 0 && seconds <= INT32_MAX))
        return error_set(MPI_ERR_INFO_VALUE, "the timeout '%s' is not a number of seconds",
                         timeout);
    struct tcp_address address;
    uint64_t host_key;
    if (!name || !port_name_parse(name, &address, &host_key))
        return error_set(MPI_ERR_PORT, "the port's name is not one that MPI_Open_port gives");
    struct netaddr_interface *own;
    struct cause cause;
    int count = tcp_address_list_interfaces(&own, &cause);
    if (count < 0)
        return error_set(MPI_ERR_OTHER, "%s", cause.text);
    tcp_address_sort(&address, host_key == foreign_host_key(), own, count);
    free(own);

    struct connect_race race = { epoll_create1(EPOLL_CLOEXEC), address.port, &address.hello_token,
                                 sizeof address.hello_token, .reply = address.reply_token };
    if (race.epoll < 0)
        return error_set(MPI_ERR_OTHER, "cannot watch connections: %s", strerror(errno));
    for (int i = 0; i < address.count; i++)
        connect_race_add(&race, &address.ips[i]);
    bool is_in_time =
        run_race(&race, seconds > 0 ? now_ns() + (int64_t)(seconds * NS_PER_SECOND) : INT64_MAX);
    *out = connect_race_finish(&race);
    close(race.epoll);
    if (*out >= 0)
        return greet(*out);
    retry_explain(&race, &cause);
    return is_in_time
               ? error_set(MPI_ERR_PORT, "the port is closed or out of reach: %s", cause.text)
               : error_set(MPI_ERR_PORT, "no accept at the port within %g s", seconds);
}

int port_meet(bool accepts, const char *name, MPI_Info hints, int root, struct comm *comm,
              struct comm **out)
{
    int fd = -1, rc = comm_check_inter(comm, false);
    if (rc != MPI_SUCCESS)
        return rc;
    if (comm->local.rank == root)
        rc = accepts ? await_client(name, &fd) : find_server(name, hints, &fd);
    rc = introduce(comm, root, fd, rc, out);
    if (fd >= 0)
        close(fd);
    return rc;
}
