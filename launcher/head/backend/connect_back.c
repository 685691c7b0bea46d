#include "launcher/head/backend/connect_back.h"

#include <ev.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/listener.h"
#include "common/netaddr.h"
#include "common/settings.h"

enum {
    MAX_ADDRESSES = 16,
    MAX_STRANGERS = 64, /* silent connections that may wait, beyond one for each expected agent */
};

struct connect_back_server {
    struct list expected;
    int expected_count;
    struct listener *listener; /* NULL while nobody is expected */
    ev_io io;
    uint16_t port;
    struct strings addresses; /* the head's own, best first; empty until they are needed */
    bool has_reported_ports;  /* as all in use */
};

struct connect_back_server *connect_back_server_create(void)
{
    return alloc_zeroed(1, sizeof(struct connect_back_server));
}

void connect_back_server_destroy(struct connect_back_server *server)
{
    ASSERT(!server->expected_count && !server->listener);
    strings_free(&server->addresses);
    free(server);
}

static struct connect_back *find_expected(const struct connect_back_server *server,
                                          const struct listener_hello *hello)
{
    struct token token;
    memcpy(&token, hello->bytes, sizeof token);
    LIST_EACH (node, &server->expected)
        if (token_equal(&CONTAINER_OF(node, struct connect_back, node)->agent_token, &token))
            return CONTAINER_OF(node, struct connect_back, node);
    return NULL;
}

static void on_readable(struct ev_loop *loop, ev_io *io, int events)
{
    struct connect_back_server *server = CONTAINER_OF(io, struct connect_back_server, io);
    struct listener_hello hello;
    int fd = listener_accept(server->listener, server->expected_count + MAX_STRANGERS, &hello);
    /* A shortage of descriptors may pass. If it does not, the links reach their time limit. */
    if (fd < 0)
        return;
    struct connect_back *agent = find_expected(server, &hello);
    if (!agent || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0 ||
        send(fd, &agent->head_token, sizeof agent->head_token, MSG_NOSIGNAL) < 0) {
        close(fd);
        return;
    }
    connect_back_cancel(agent);
    agent->connected(agent, fd);
}

/* Loopback would lead another host to itself, so it is named only if there is nothing else. */
static int list_addresses(struct strings *addresses)
{
    struct netaddr_interface *own;
    int count = netaddr_list(&own);
    if (count < 0)
        return count;
    count = netaddr_filter(own, count, setting_text(SETTING_OOB_IF_INCLUDE),
                           setting_text(SETTING_OOB_IF_EXCLUDE));
    for (enum netaddr_class wanted = 0; wanted < NETADDR_CLASSES; wanted++) {
        if (wanted == NETADDR_LOOPBACK && addresses->count)
            break;
        for (int i = 0; i < count && addresses->count < MAX_ADDRESSES; i++) {
            char text[INET6_ADDRSTRLEN];
            netaddr_format(&own[i].address, text);
            if (netaddr_classify(&own[i].address) == wanted)
                strings_add(addresses, text);
        }
    }
    free(own);
    return 0;
}

/* Returns the listening socket, or -errno. */
static int listen_in_range(struct connect_back_server *server)
{
    enum setting range = *setting_text(SETTING_OOB_PORTS) ? SETTING_OOB_PORTS : SETTING_PORT_RANGE;
    int fd = netaddr_listen_within(setting_text(range), &server->port);
    if (fd < 0 && *setting_text(range) && !server->has_reported_ports) {
        message("no port in %s is free; widen %s", setting_text(range), setting_name(range));
        server->has_reported_ports = true;
    }
    return fd;
}

static int start_listening(struct connect_back_server *server)
{
    int rc = server->addresses.count ? 0 : list_addresses(&server->addresses);
    int fd = rc < 0 ? rc : listen_in_range(server);
    if (fd < 0)
        return fd;
    struct listener_options options = { .hello_length = sizeof(struct token) };
    if ((rc = listener_create(fd, options, &server->listener)) < 0)
        return rc;
    ev_io_init(&server->io, on_readable, listener_fd(server->listener), EV_READ);
    ev_io_start(EV_DEFAULT, &server->io);
    return 0;
}

int connect_back_expect(struct connect_back *connect_back, struct strings *words)
{
    struct connect_back_server *server = connect_back->server;
    if (!connect_back->is_expected) {
        int rc;
        if ((rc = token_create(&connect_back->agent_token)) < 0 ||
            (rc = token_create(&connect_back->head_token)) < 0 ||
            (!server->listener && (rc = start_listening(server)) < 0))
            return rc;
        connect_back->is_expected = true;
        list_append(&server->expected, &connect_back->node);
        server->expected_count++;
    }
    char text[2 * sizeof(struct token) + 1];
    text_to_hex(&connect_back->agent_token, sizeof(struct token), text);
    strings_add(words, text);
    text_to_hex(&connect_back->head_token, sizeof(struct token), text);
    strings_add(words, text);
    snprintf(text, sizeof text, "%d", server->port);
    strings_add(words, text);
    strings_add_all(words, &server->addresses);
    return 0;
}

void connect_back_cancel(struct connect_back *connect_back)
{
    if (!connect_back->is_expected)
        return;
    struct connect_back_server *server = connect_back->server;
    connect_back->is_expected = false;
    list_remove(&server->expected, &connect_back->node);
    if (--server->expected_count > 0)
        return;
    ev_io_stop(EV_DEFAULT, &server->io);
    listener_destroy(server->listener);
    server->listener = NULL;
}
