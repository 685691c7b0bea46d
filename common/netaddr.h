/* netaddr.h - IP addresses, and those of this host. IPv4 is held in IPv6's mapped form. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>

struct netaddr_interface {
    struct in6_addr address;
    int prefix_bits;
};

/* Lists the addresses of the interfaces that are up, less the link-local IPv6 ones, which other
 * hosts cannot use as they stand. Returns their count, or -errno. The caller frees `*out`. */
int netaddr_list(struct netaddr_interface **out);
bool netaddr_parse(const char *text, struct in6_addr *out);
void netaddr_format(const struct in6_addr *address, char out[INET6_ADDRSTRLEN]);
bool netaddr_is_loopback(const struct in6_addr *address);
bool netaddr_in_subnet(const struct in6_addr *address, const struct netaddr_interface *interface);

union netaddr_socket {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* Fills in the address to give to connect, and returns its length. */
socklen_t netaddr_to_socket(const struct in6_addr *address, uint16_t port,
                            union netaddr_socket *out);
