#include "common/netaddr.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/text.h"

enum { V4_OFFSET = 12 };

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static struct in6_addr map_v4(struct in_addr v4)
{
    struct in6_addr mapped = { .s6_addr = { [10] = 0xff, [11] = 0xff } };
    memcpy(mapped.s6_addr + V4_OFFSET, &v4, sizeof v4);
    return mapped;
}

static struct in6_addr from_socket(const struct sockaddr *address, int family)
{
    if (family == AF_INET)
        return map_v4(((const struct sockaddr_in *)address)->sin_addr);
    return ((const struct sockaddr_in6 *)address)->sin6_addr;
}

static int prefix_bits(const struct sockaddr *netmask, int family)
{
    struct in6_addr mask = from_socket(netmask, family);
    int first = family == AF_INET ? V4_OFFSET : 0;
    int bits = first * 8;
    for (size_t i = (size_t)first; i < sizeof mask; i++)
        bits += __builtin_popcount(mask.s6_addr[i]);
    return bits;
}

int netaddr_list(struct netaddr_interface **out)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) < 0)
        return -errno;
    struct netaddr_interface *list = NULL;
    int count = 0;
    for (const struct ifaddrs *one = all; one; one = one->ifa_next) {
        int family = one->ifa_addr && one->ifa_netmask ? one->ifa_addr->sa_family : AF_UNSPEC;
        if ((family != AF_INET && family != AF_INET6) || !(one->ifa_flags & IFF_UP))
            continue;
        struct in6_addr address = from_socket(one->ifa_addr, family);
        if (IN6_IS_ADDR_LINKLOCAL(&address))
            continue;
        list = alloc_resize(list, (size_t)count + 1, sizeof *list);
        list[count] =
            (struct netaddr_interface){ address, prefix_bits(one->ifa_netmask, family), "" };
        snprintf(list[count++].name, IF_NAMESIZE, "%s", one->ifa_name);
    }
    freeifaddrs(all);
    *out = list;
    return count;
}

static bool is_listed(const struct netaddr_interface *interface, const char *list)
{
    struct strings words = { 0 };
    strings_add_words(&words, list, ", ");
    bool listed = false;
    for (size_t i = 0; i < words.count && !listed; i++) {
        char *bits = words.items[i];
        const char *word = strsep(&bits, "/");
        struct netaddr_interface subnet = { .prefix_bits = 128 };
        if (!netaddr_parse(word, &subnet.address)) {
            listed = strcmp(word, interface->name) == 0;
            continue;
        }
        int skipped = IN6_IS_ADDR_V4MAPPED(&subnet.address) ? 8 * V4_OFFSET : 0;
        if (text_to_int(bits, 0, 128 - skipped, &subnet.prefix_bits))
            subnet.prefix_bits += skipped;
        listed = netaddr_in_subnet(&interface->address, &subnet);
    }
    strings_free(&words);
    return listed;
}

int netaddr_filter(struct netaddr_interface *list, int count, const char *include,
                   const char *exclude)
{
    bool includes_any = false;
    for (int i = 0; i < count; i++)
        includes_any |= is_listed(&list[i], include);
    int kept = 0;
    for (int i = 0; i < count; i++)
        if (netaddr_is_loopback(&list[i].address) ||
            ((!includes_any || is_listed(&list[i], include)) && !is_listed(&list[i], exclude)))
            list[kept++] = list[i];
    return kept;
}

bool netaddr_parse(const char *text, struct in6_addr *out)
{
    struct in_addr v4;
    if (inet_pton(AF_INET, text, &v4) != 1)
        return inet_pton(AF_INET6, text, out) == 1;
    *out = map_v4(v4);
    return true;
}

void netaddr_format(const struct in6_addr *address, char out[INET6_ADDRSTRLEN])
{
    if (IN6_IS_ADDR_V4MAPPED(address))
        inet_ntop(AF_INET, address->s6_addr + V4_OFFSET, out, INET6_ADDRSTRLEN);
    else
        inet_ntop(AF_INET6, address, out, INET6_ADDRSTRLEN);
}

bool netaddr_is_loopback(const struct in6_addr *address)
{
    return IN6_IS_ADDR_LOOPBACK(address) ||
           (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr[V4_OFFSET] == IN_LOOPBACKNET);
}

enum netaddr_class netaddr_classify(const struct in6_addr *address)
{
    if (netaddr_is_loopback(address))
        return NETADDR_LOOPBACK;
    return IN6_IS_ADDR_V4MAPPED(address) ? NETADDR_V4 : NETADDR_V6;
}

bool netaddr_in_subnet(const struct in6_addr *address, const struct netaddr_interface *interface)
{
    for (int bit = 0; bit < interface->prefix_bits; bit++)
        if ((address->s6_addr[bit / 8] ^ interface->address.s6_addr[bit / 8]) & (0x80 >> bit % 8))
            return false;
    return true;
}

static socklen_t to_socket(const struct in6_addr *address, uint16_t port, union socket_address *out)
{
    if (IN6_IS_ADDR_V4MAPPED(address)) {
        out->v4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(port) };
        memcpy(&out->v4.sin_addr, address->s6_addr + V4_OFFSET, sizeof out->v4.sin_addr);
        return sizeof out->v4;
    }
    out->v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6,
                                     .sin6_port = htons(port),
                                     .sin6_addr = *address };
    return sizeof out->v6;
}

int netaddr_connect(const struct in6_addr *address, uint16_t port)
{
    union socket_address to;
    socklen_t length = to_socket(address, port, &to);
    int fd = socket(to.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    if (connect(fd, &to.any, length) == 0 || errno == EINPROGRESS)
        return fd;
    int rc = -errno;
    close(fd);
    return rc;
}

static int listen_on(sa_family_t family, uint16_t *port)
{
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    union socket_address address = { .v6.sin6_family = family };
    socklen_t length = sizeof address;
    if ((family == AF_INET6 &&
         setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int)) < 0) ||
        bind(fd, &address.any, length) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, &address.any, &length) < 0) {
        int rc = -errno;
        close(fd);
        return rc;
    }
    *port = ntohs(family == AF_INET6 ? address.v6.sin6_port : address.v4.sin_port);
    return fd;
}

int netaddr_listen(uint16_t *port)
{
    int fd = listen_on(AF_INET6, port);
    return fd < 0 ? listen_on(AF_INET, port) : fd;
}
