/* address.h - what a process publishes so that its peers can connect to it over TCP, and the order
 * in which a peer tries the IP addresses in it. */
#pragma once

#include "common/connect_race.h"
#include "common/netaddr.h"
#include "transport/transport.h"

enum { TCP_ADDRESS_MAX_IPS = CONNECT_RACE_MAX_ADDRESSES };

/* It is published as it lies in memory, without the unused end of `ips`. The tokens are secrets of
 * the job, and connector.h explains their use. */
struct tcp_address {
    struct token hello_token; /* a connecting peer sends this, to prove that it got the address */
    struct token reply_token; /* this process answers with this, to prove that it is the owner */
    uint16_t port;
    uint16_t count; /* of `ips` */
    struct in6_addr ips[TCP_ADDRESS_MAX_IPS];
};

/* Listens on a port that the settings allow, and sets the address's port and tokens. Returns the
 * socket or -errno. */
int tcp_address_listen(struct tcp_address *address, struct cause *cause);
/* Lists the interfaces that the settings allow. Returns their count, or -errno. The caller frees
 * `*out`. */
int tcp_address_list_interfaces(struct netaddr_interface **out, struct cause *cause);
/* Sets the IP addresses from this host's interfaces: IPv4, then IPv6, then loopback. If they do not
 * all fit, the last place is kept for loopback. */
void tcp_address_set_ips(struct tcp_address *address, const struct netaddr_interface *own,
                         int own_count);
void tcp_address_encode(const struct tcp_address *address, struct transport_address *out);
/* Returns false if what was published is malformed. */
bool tcp_address_decode(const struct transport_address *published, struct tcp_address *out);

/* Sorts a peer's IP addresses, the most likely to work first: loopback if the peer is on this host,
 * then those in one of our subnets, then the rest. An address that this host has too, such as
 * docker0's or a remote peer's loopback, leads back here and would give the peer's token to some
 * local process. So those are dropped unless the peer has no others. */
void tcp_address_sort(struct tcp_address *address, bool same_host,
                      const struct netaddr_interface *own, int own_count);
