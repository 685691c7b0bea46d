/* netaddr.h - IP addresses, this host's interfaces, and TCP sockets that listen or connect.
 * An IPv4 address is held in IPv6's mapped form, ::ffff:a.b.c.d, so that one type serves both. */
#pragma once

#include <net/if.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>

/* One address of an interface. An interface that has several is listed once for each. */
struct netaddr_interface {
    struct in6_addr address;
    int prefix_bits; /* of its subnet, out of 128: an IPv4 /24 has 120 */
    char name[IF_NAMESIZE];
};

/* Lists the addresses of the interfaces that are up, less the link-local IPv6 ones, which other
 * hosts cannot use as they stand. Returns their count, or -errno. The caller frees `*out`. */
int netaddr_list(struct netaddr_interface **out);
/* Keeps the interfaces that `include` matches and `exclude` does not, and returns their count. Each
 * is a list of names and subnets, such as "eth0,10.1.0.0/16". If `include` matches no interface, it
 * is ignored. Loopback always stays. */
int netaddr_filter(struct netaddr_interface *list, int count, const char *include,
                   const char *exclude);
/* Returns false if a word of the list is meant as a subnet, and is not one. */
bool netaddr_filter_is_valid(const char *list);

/* Reads a numeric IPv4 or IPv6 address. Returns false if the text is neither. */
bool netaddr_parse(const char *text, struct in6_addr *out);
void netaddr_format(const struct in6_addr *address, char out[INET6_ADDRSTRLEN]);
bool netaddr_is_loopback(const struct in6_addr *address);
/* The kinds of address, in the order in which they are offered to other hosts. */
enum netaddr_class { NETADDR_V4, NETADDR_V6, NETADDR_LOOPBACK, NETADDR_CLASSES };
enum netaddr_class netaddr_classify(const struct in6_addr *address);
bool netaddr_in_subnet(const struct in6_addr *address, const struct netaddr_interface *interface);

/* Listens on every address, at a port that the kernel picks. Returns a nonblocking socket, or
 * -errno. */
int netaddr_listen(uint16_t *port);
/* As netaddr_listen, but at the first free port of a list such as "5000-5009,6000:6009,7000". The
 * kernel still picks if the list is empty or "-1", or starts at port 0. */
int netaddr_listen_within(const char *ports, uint16_t *port);
/* Whether netaddr_listen_within understands this list. */
bool netaddr_ports_are_valid(const char *ports);
/* Returns a nonblocking socket that has begun to connect, or -errno. */
int netaddr_connect(const struct in6_addr *address, uint16_t port);
/* Gets the address and port of the other end of a connected socket. Returns 0 or -errno. */
int netaddr_of_peer(int fd, struct in6_addr *address, uint16_t *port);
