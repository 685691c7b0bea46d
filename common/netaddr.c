#include "common/netaddr.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>

#include "common/alloc.h"

enum { V4_OFFSET = 12 };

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
        list[count++] =
            (struct netaddr_interface){ address, prefix_bits(one->ifa_netmask, family) };
    }
    freeifaddrs(all);
    *out = list;
    return count;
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

bool netaddr_in_subnet(const struct in6_addr *address, const struct netaddr_interface *interface)
{
    for (int bit = 0; bit < interface->prefix_bits; bit++)
        if ((address->s6_addr[bit / 8] ^ interface->address.s6_addr[bit / 8]) & (0x80 >> bit % 8))
            return false;
    return true;
}

socklen_t netaddr_to_socket(const struct in6_addr *address, uint16_t port,
                            union netaddr_socket *out)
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
