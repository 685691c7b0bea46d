#include "transport/tcp/address.h"

#include <string.h>

enum preference { BEST, IN_OUR_SUBNET, ROUTED, ALSO_OURS, LAST_RESORT, PREFERENCES };

_Static_assert(sizeof(struct tcp_address) <= sizeof((struct transport_address){ 0 }.bytes),
               "a listing fits in an address");

void tcp_address_set_ips(struct tcp_address *listing, const struct netaddr_interface *own,
                         int own_count)
{
    listing->count = 0;
    for (enum netaddr_class wanted = 0; wanted < NETADDR_CLASSES; wanted++) {
        int room = TCP_ADDRESS_MAX_IPS - (wanted != NETADDR_LOOPBACK);
        for (int i = 0; i < own_count && listing->count < room; i++)
            if (netaddr_classify(&own[i].address) == wanted)
                listing->addresses[listing->count++] = own[i].address;
    }
}

static size_t encoded_length(size_t count)
{
    return offsetof(struct tcp_address, addresses) + count * sizeof(struct in6_addr);
}

void tcp_address_encode(const struct tcp_address *listing, struct transport_address *out)
{
    out->length = encoded_length(listing->count);
    memcpy(out->bytes, listing, out->length);
}

bool tcp_address_decode(const struct transport_address *published, struct tcp_address *out)
{
    if (published->length < encoded_length(0) || published->length > sizeof *out)
        return false;
    memcpy(out, published->bytes, published->length);
    return published->length == encoded_length(out->count);
}

static enum preference preference_of(const struct in6_addr *address, bool same_host,
                                     const struct netaddr_interface *own, int own_count)
{
    if (netaddr_is_loopback(address))
        return same_host ? BEST : LAST_RESORT;
    enum preference preference = ROUTED;
    for (int i = 0; i < own_count; i++) {
        if (IN6_ARE_ADDR_EQUAL(address, &own[i].address))
            return ALSO_OURS;
        if (netaddr_in_subnet(address, &own[i]))
            preference = IN_OUR_SUBNET;
    }
    return preference;
}

void tcp_address_sort(struct tcp_address *listing, bool same_host,
                      const struct netaddr_interface *own, int own_count)
{
    const struct tcp_address unordered = *listing;
    listing->count = 0;
    for (enum preference wanted = BEST; wanted < (listing->count ? ALSO_OURS : PREFERENCES);
         wanted++)
        for (int i = 0; i < unordered.count; i++)
            if (preference_of(&unordered.addresses[i], same_host, own, own_count) == wanted)
                listing->addresses[listing->count++] = unordered.addresses[i];
}
