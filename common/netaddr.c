#include "common/netaddr.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/text.h"

enum { V4_OFFSET = 12 }; /* where a mapped address holds its four bytes of IPv4 */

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

/* Reads ADDRESS or ADDRESS/BITS. The latter may leave out trailing zeros, as 10.1/16 does. */
static bool parse_subnet(const char *word, struct netaddr_interface *out)
{
    char address[INET6_ADDRSTRLEN + 1];
    size_t length = strcspn(word, "/");
    snprintf(address, sizeof address, "%.*s", (int)length, word);
    int max_bits = strchr(address, ':') ? 128 : 32, bits = max_bits;
    for (int zeros = 1; zeros < 4 && word[length] && !netaddr_parse(address, &out->address);
         zeros++)
        snprintf(address, sizeof address, "%.*s%.*s", (int)length, word, 2 * zeros, ".0.0.0");
    if (!netaddr_parse(address, &out->address) ||
        (word[length] && !text_to_int(word + length + 1, 0, max_bits, &bits)))
        return false;
    out->prefix_bits = 128 - max_bits + bits;
    return true;
}

static bool is_listed(const struct netaddr_interface *interface, const char *list)
{
    struct strings words = { 0 };
    strings_add_words(&words, list, ", ");
    bool listed = false;
    for (size_t i = 0; i < words.count && !listed; i++) {
        struct netaddr_interface subnet;
        listed = parse_subnet(words.items[i], &subnet)
                     ? netaddr_in_subnet(&interface->address, &subnet)
                     : strcmp(words.items[i], interface->name) == 0;
    }
    strings_free(&words);
    return listed;
}

bool netaddr_filter_is_valid(const char *list)
{
    struct strings words = { 0 };
    strings_add_words(&words, list, ", ");
    bool valid = true;
    for (size_t i = 0; i < words.count && valid; i++) {
        const char *word = words.items[i];
        bool is_dotted_number = strchr(word, '.') && !word[strspn(word, "0123456789.")];
        struct netaddr_interface subnet;
        valid = (!strchr(word, '/') && !is_dotted_number) || parse_subnet(word, &subnet);
    }
    strings_free(&words);
    return valid;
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

static uint16_t port_of(const union socket_address *address)
{
    return ntohs(address->any.sa_family == AF_INET6 ? address->v6.sin6_port : address->v4.sin_port);
}

int netaddr_of_peer(int fd, struct in6_addr *address, uint16_t *port)
{
    union socket_address peer = { .v6 = { 0 } };
    if (getpeername(fd, &peer.any, &(socklen_t){ sizeof peer }) < 0)
        return -errno;
    *address = from_socket(&peer.any, peer.any.sa_family);
    *port = port_of(&peer);
    return 0;
}

static int listen_on_wildcard(const struct in6_addr *any, uint16_t wanted, uint16_t *port)
{
    union socket_address address;
    socklen_t length = to_socket(any, wanted, &address);
    int family = address.any.sa_family;
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    /* Without SO_REUSEADDR, the last job's closed connections would hold its ports for a minute. */
    if ((family == AF_INET6 &&
         setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int)) < 0) ||
        (wanted && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0) ||
        bind(fd, &address.any, length) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, &address.any, &length) < 0) {
        int rc = -errno;
        close(fd);
        return rc;
    }
    *port = port_of(&address);
    return fd;
}

/* One IPv6 socket serves both families. Plain IPv4 is for hosts on which IPv6 is disabled. */
static int listen_at_port(uint16_t wanted, uint16_t *port)
{
    struct in6_addr any_v4 = map_v4((struct in_addr){ INADDR_ANY });
    int fd = listen_on_wildcard(&in6addr_any, wanted, port);
    return fd >= 0 || fd == -EADDRINUSE ? fd : listen_on_wildcard(&any_v4, wanted, port);
}

int netaddr_listen(uint16_t *port)
{
    return listen_at_port(0, port);
}

/* Takes the first range off a list. Returns false at its end, or where it is malformed. */
static bool take_port_range(const char **list, int *first, int *last)
{
    char range[16];
    size_t length = strcspn(*list, ",");
    snprintf(range, sizeof range, "%.*s", (int)length, *list);
    char *high = range, *low = text_trim(strsep(&high, ":-"));
    if (length >= sizeof range || !text_to_int(low, 0, UINT16_MAX, first) ||
        !text_to_int(high ? text_trim(high) : low, *first, UINT16_MAX, last))
        return false;
    *list += length + ((*list)[length] == ',');
    return true;
}

/* In Open MPI's settings, -1 means any port. */
static bool allows_any_port(const char *ports)
{
    return !*ports || strcmp(ports, "-1") == 0;
}

bool netaddr_ports_are_valid(const char *ports)
{
    if (allows_any_port(ports))
        return true;
    for (int first, last; *ports;)
        if (!take_port_range(&ports, &first, &last))
            return false;
    return true;
}

int netaddr_listen_within(const char *ports, uint16_t *port)
{
    if (allows_any_port(ports))
        return netaddr_listen(port);
    int fd = -EINVAL, first, last;
    /* Two processes that ask for a port at the same instant may both be refused it, so the list is
     * tried more than once. */
    for (int pass = 0; pass < 3; pass++)
        for (const char *rest = ports; take_port_range(&rest, &first, &last);)
            for (int wanted = first; wanted <= last; wanted++)
                if ((fd = listen_at_port((uint16_t)wanted, port)) != -EADDRINUSE && fd != -EACCES)
                    return fd;
    return fd;
}
