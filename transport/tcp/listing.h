/* listing.h - what a rank publishes so that others can dial it, and the order in which to try. */
#pragma once

#include "common/netaddr.h"
#include "common/token.h"
#include "transport/transport.h"

enum { LISTING_MAX_ADDRESSES = 24 };

struct listing {
    struct token knock;  /* a caller shows this, to prove that it belongs to the job */
    struct token answer; /* the listener shows this, to prove that it is the rank */
    uint16_t port;
    uint16_t count;
    struct in6_addr addresses[LISTING_MAX_ADDRESSES];
};

/* Lists this host's addresses, IPv4 first, keeping the last place for loopback. */
void listing_fill(struct listing *listing, const struct netaddr_interface *own, int own_count);
void listing_encode(const struct listing *listing, struct transport_address *out);
bool listing_decode(const struct transport_address *published, struct listing *out);

/* Puts a peer's likeliest addresses first. On this host those are the loopback ones, and on another
 * those in one of our subnets. Addresses that we have too (docker0's, loopback) would show the
 * knock to some process of this host, so another host's are dropped unless it has no better. */
void listing_order(struct listing *listing, bool same_host, const struct netaddr_interface *own,
                   int own_count);
