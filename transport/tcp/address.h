/* address.h - what a rank publishes so that others can dial it, and the order in which to try. */
#pragma once

#include "common/netaddr.h"
#include "common/token.h"
#include "transport/transport.h"

enum { TCP_ADDRESS_MAX_IPS = 24 };

struct tcp_address {
    struct token hello_token; /* a caller shows this, to prove that it belongs to the job */
    struct token reply_token; /* the listener shows this, to prove that it is the rank */
    uint16_t port;
    uint16_t count;
    struct in6_addr addresses[TCP_ADDRESS_MAX_IPS];
};

/* Lists this host's addresses, IPv4 first, keeping the last place for loopback. */
void tcp_address_set_ips(struct tcp_address *listing, const struct netaddr_interface *own,
                         int own_count);
void tcp_address_encode(const struct tcp_address *listing, struct transport_address *out);
bool tcp_address_decode(const struct transport_address *published, struct tcp_address *out);

/* Puts a peer's likeliest addresses first. On this host those are the loopback ones, and on another
 * those in one of our subnets. Addresses that we have too (docker0's, loopback) would show the
 * knock to some process of this host, so another host's are dropped unless it has no better. */
void tcp_address_sort(struct tcp_address *listing, bool same_host,
                      const struct netaddr_interface *own, int own_count);
