#include "launcher/head/backend/connect_back.h"

#include <ev.h>
#include <netinet/tcp.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/listener.h"
#include "common/netaddr.h"
#include "common/settings.h"
#include "launcher/control/control.h"

enum {
    MAX_ADDRESSES = 16,
    MAX_STRANGERS = 64, /* silent connections that may wait, beyond one for each expected agent */
};

struct connect_back_server {
    struct key_pair keys; /* made when listening starts */
    void *credentials;    /* a tsearch tree of struct expected_credential */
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

static int compare_keys(const void *first, const void *second)
{
    return sodium_compare(first, second, sizeof(struct key)); /* in constant time */
}

static void remove_credential(struct connect_back *connect_back, enum credential kind)
{
    struct expected_credential *credential = &connect_back->credentials[kind];
    if (credential->owner)
        tdelete(credential, &connect_back->server->credentials, compare_keys);
    credential->owner = NULL;
}

/* A value that another agent has already is left out. */
static void add_credential(struct connect_back *connect_back, enum credential kind)
{
    struct expected_credential *credential = &connect_back->credentials[kind];
    void **node = tsearch(credential, &connect_back->server->credentials, compare_keys);
    if (!node)
        message_fatal("out of memory");
    credential->owner = *node == credential ? connect_back : NULL;
}

static struct connect_back *find_proven(const struct connect_back_server *server,
                                        const struct credentials *shown)
{
    for (enum credential kind = 0; kind < CREDENTIAL_COUNT; kind++) {
        struct expected_credential **found =
            tfind(&shown->items[kind], &server->credentials, compare_keys);
        struct connect_back *agent = found ? (*found)->owner : NULL;
        /* A ticket must not pass for a secret. */
        if (!agent || *found != &agent->credentials[kind])
            continue;
        if (kind != CREDENTIAL_TICKET || agent->accepts_ticket)
            return agent;
        agent->refused_at = agent->refused_at ? agent->refused_at : now_ns();
    }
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
    struct credentials shown;
    struct token reply;
    struct connect_back *agent = cipher_open_credentials(hello.bytes, &server->keys, &shown)
                                     ? find_proven(server, &shown)
                                     : NULL;
    struct cipher *cipher =
        agent ? cipher_create(&server->keys, &shown.items[CREDENTIAL_KEY], true, &reply) : NULL;
    if (!cipher || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0 ||
        send(fd, &reply, sizeof reply, MSG_NOSIGNAL) < 0) {
        cipher_destroy(cipher);
        close(fd);
        return;
    }
    connect_back_cancel(agent);
    agent->connected(agent, fd, cipher);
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

enum setting connect_back_port_range(void)
{
    return *setting_text(SETTING_OOB_PORTS) ? SETTING_OOB_PORTS : SETTING_PORT_RANGE;
}

/* Returns the listening socket, or -errno. */
static int listen_in_range(struct connect_back_server *server)
{
    enum setting range = connect_back_port_range();
    int fd = netaddr_listen_within(setting_text(range), &server->port);
    if (fd < 0 && *setting_text(range) && !server->has_reported_ports) {
        message("no port in %s is free; widen %s", setting_text(range), setting_name(range));
        server->has_reported_ports = true;
    }
    return fd;
}

static int start_listening(struct connect_back_server *server)
{
    int rc = cipher_create_keys(&server->keys);
    if (rc == 0 && !server->addresses.count)
        rc = list_addresses(&server->addresses);
    int fd = rc < 0 ? rc : listen_in_range(server);
    if (fd < 0)
        return fd;
    struct listener_options options = { .hello_length = sizeof(struct sealed_credentials) };
    if ((rc = listener_create(fd, options, &server->listener)) < 0)
        return rc;
    ev_io_init(&server->io, on_readable, listener_fd(server->listener), EV_READ);
    ev_io_start(EV_DEFAULT, &server->io);
    return 0;
}

int connect_back_expect(struct connect_back *connect_back)
{
    struct connect_back_server *server = connect_back->server;
    connect_back->refused_at = connect_back->announced_at = 0;
    if (connect_back->is_expected)
        return 0;
    int rc = server->listener ? 0 : start_listening(server);
    if (rc < 0)
        return rc;
    for (enum credential kind = CREDENTIAL_SECRET; kind < CREDENTIAL_COUNT; kind++) {
        randombytes_buf(&connect_back->credentials[kind].value, sizeof(struct key));
        add_credential(connect_back, kind);
    }
    connect_back->is_expected = true;
    server->expected_count++;
    return 0;
}

void connect_back_add_words(const struct connect_back *connect_back, bool with_ticket,
                            struct strings *words)
{
    const struct connect_back_server *server = connect_back->server;
    char text[KEY_TEXT_SIZE];
    text_to_hex(&connect_back->credentials[CREDENTIAL_TICKET].value, sizeof(struct key), text);
    strings_add(words, with_ticket ? text : NO_TICKET);
    text_to_hex(&server->keys.public, sizeof(struct key), text);
    strings_add(words, text);
    snprintf(text, sizeof text, "%d", server->port);
    strings_add(words, text);
    strings_add_all(words, &server->addresses);
}

/* A relay may put a label before the line, and a terminal a carriage return after it. */
bool connect_back_take_line(struct connect_back *connect_back, const char *line)
{
    const char *start = strstr(line, KEY_ANNOUNCEMENT);
    if (!start || !connect_back->is_expected)
        return false;
    char text[KEY_TEXT_SIZE];
    struct key key;
    snprintf(text, sizeof text, "%s", start + strlen(KEY_ANNOUNCEMENT));
    if (text_from_hex(text, &key, sizeof key) != sizeof key)
        return false;
    remove_credential(connect_back, CREDENTIAL_KEY);
    connect_back->credentials[CREDENTIAL_KEY].value = key;
    add_credential(connect_back, CREDENTIAL_KEY);
    connect_back->announced_at = now_ns();
    return true;
}

/* A relay that buffers delivers the key only as the agent exits. */
bool connect_back_lacked_stdio(const struct connect_back *connect_back)
{
    int64_t patience = CONNECT_BACK_PATIENCE_MS * NS_PER_MS, refused_at = connect_back->refused_at;
    return connect_back->is_expected && refused_at && now_ns() > refused_at + patience / 2 &&
           (!connect_back->announced_at || connect_back->announced_at > refused_at + patience / 2);
}

void connect_back_cancel(struct connect_back *connect_back)
{
    if (!connect_back->is_expected)
        return;
    struct connect_back_server *server = connect_back->server;
    connect_back->is_expected = false;
    for (enum credential kind = 0; kind < CREDENTIAL_COUNT; kind++)
        remove_credential(connect_back, kind);
    if (--server->expected_count > 0)
        return;
    ev_io_stop(EV_DEFAULT, &server->io);
    listener_destroy(server->listener);
    server->listener = NULL;
}
