/* netaddr.h - IP addresses, and those of this host. IPv4 is held in IPv6's mapped form. */
#pragma once

#include <net/if.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>

struct netaddr_interface {
    struct in6_addr address;
    int prefix_bits;
    char name[IF_NAMESIZE];
};

/* Lists the addresses of the interfaces that are up, less the link-local IPv6 ones, which other
 * hosts cannot use as they stand. Returns their count, or -errno. The caller frees `*out`. */
int netaddr_list(struct netaddr_interface **out);
/* Keeps the interfaces that `include` lists, if it lists any of them, and that `exclude` does not;
 * loopback always stays. A list has names and subnets, such as "eth0,10.1.0.0/16".
 * Returns the new count. */
int netaddr_filter(struct netaddr_interface *list, int count, const char *include,
                   const char *exclude);
/* False if a word of the list is meant as a subnet, and is not one. */
bool netaddr_filter_is_valid(const char *list);
bool netaddr_parse(const char *text, struct in6_addr *out);
void netaddr_format(const struct in6_addr *address, char out[INET6_ADDRSTRLEN]);
bool netaddr_is_loopback(const struct in6_addr *address);
/* For listing addresses in order of use to other hosts. */
enum netaddr_class { NETADDR_V4, NETADDR_V6, NETADDR_LOOPBACK, NETADDR_CLASSES };
enum netaddr_class netaddr_classify(const struct in6_addr *address);
bool netaddr_in_subnet(const struct in6_addr *address, const struct netaddr_interface *interface);

/* Listens on every address, at a port that the kernel picks. Returns a nonblocking socket, or
 * -errno. */
int netaddr_listen(uint16_t *port);
/* The same at the first free port of a list such as "5000-5009,6000:6009,7000". With an empty list,
 * or from port 0, the kernel picks. */
int netaddr_listen_within(const char *ports, uint16_t *port);
bool netaddr_ports_are_valid(const char *ports);
/* Returns a nonblocking socket that has begun to connect, or -errno. */
int netaddr_connect(const struct in6_addr *address, uint16_t port);
/* The other end of a connected socket. Returns 0 or -errno. */
int netaddr_of_peer(int fd, struct in6_addr *address, uint16_t *port);
