#include "launcher/os/host_network.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/alloc.h"

/* The head compares each address of one host with all those of the others, so they are limited. */
enum { MAX_ADDRESSES = 64 };

/* Binds a TCP socket for a moment, without listening. The kernel chooses if `wanted` is 0. Returns
 * the port, or 0 if it is in use. */
static uint16_t probe_port(uint16_t wanted)
{
    /* With its address at zero, which is the wildcard, this serves as a sockaddr_in too. */
    struct sockaddr_in6 any = { .sin6_family = AF_INET6, .sin6_port = htons(wanted) };
    _Static_assert(offsetof(struct sockaddr_in6, sin6_port) ==
                       offsetof(struct sockaddr_in, sin_port),
                   "both families keep the port in one place");
    int fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 && (fd = socket(any.sin6_family = AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) < 0)
        return 0;
    bool is_free = (any.sin6_family == AF_INET ||
                    setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int)) == 0) &&
                   bind(fd, (struct sockaddr *)&any, sizeof any) == 0 &&
                   getsockname(fd, (struct sockaddr *)&any, &(socklen_t){ sizeof any }) == 0;
    close(fd);
    return is_free ? ntohs(any.sin6_port) : 0;
}

/* JAX binds its port only seconds after its job starts, so being free does not show that a port is
 * nobody's. Agents therefore reserve it, by holding an abstract Unix socket with the port in its
 * name. Such names belong to a network namespace, as ports do, and go when the process does.
 * Returns false if another agent has it. */
static bool reserve_port(uint16_t port)
{
    struct sockaddr_un name = { .sun_family = AF_UNIX };
    int length = snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "muster-port-%d", port);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&name, size) == 0)
        return true;
    bool is_taken = errno == EADDRINUSE;
    close(fd);
    return !is_taken;
}

/* If `other_port` is 0, sockets cannot be bound here, so no time is spent on trying. */
static uint16_t choose_jax_port(uint16_t other_port)
{
    int first = (int)(now_ns() / 1000 % JAX_PORT_COUNT);
    for (int i = 0; other_port && i < JAX_PORT_COUNT; i++) {
        uint16_t port = (uint16_t)(JAX_FIRST_PORT + (first + i) % JAX_PORT_COUNT);
        if (port != other_port && probe_port(port) && reserve_port(port))
            return port;
    }
    return (uint16_t)(JAX_FIRST_PORT + first);
}

void host_network_describe(bool with_interfaces, struct buffer *out)
{
    uint16_t free_port = probe_port(0);
    wire_put_u32(out, free_port);
    wire_put_u32(out, (uint32_t)(choose_jax_port(free_port) - JAX_FIRST_PORT));
    struct netaddr_interface *interfaces = NULL;
    int count = with_interfaces ? netaddr_list(&interfaces) : 0;
    count = count < 0 ? 0 : count < MAX_ADDRESSES ? count : MAX_ADDRESSES;
    wire_put_u32(out, (uint32_t)count);
    for (int i = 0; i < count; i++) {
        char address[INET6_ADDRSTRLEN];
        netaddr_format(&interfaces[i].address, address);
        wire_put_text(out, address);
        wire_put_u32(out, (uint32_t)interfaces[i].prefix_bits);
        wire_put_text(out, interfaces[i].name);
    }
    free(interfaces);
}

void host_network_decode(struct wire_reader *in, struct host_network *out)
{
    out->free_port = (uint16_t)wire_get_below(in, UINT16_MAX + 1);
    out->jax_port = (uint16_t)(JAX_FIRST_PORT + wire_get_below(in, JAX_PORT_COUNT));
    out->interface_count = wire_get_count(in, MAX_ADDRESSES + 1);
    out->interfaces = alloc_zeroed((size_t)out->interface_count, sizeof *out->interfaces);
    for (int i = 0; i < out->interface_count; i++) {
        struct netaddr_interface *interface = &out->interfaces[i];
        if (!netaddr_parse(wire_get_text(in), &interface->address))
            in->failed = true;
        interface->prefix_bits = wire_get_below(in, 128 + 1);
        snprintf(interface->name, sizeof interface->name, "%s", wire_get_text(in));
    }
}

void host_network_free(struct host_network *network)
{
    free(network->interfaces);
}
