#include "transport/tcp/address.h"

#include <stdio.h>
#include <string.h>

#include "common/settings.h"

enum { FIRST_UNPRIVILEGED_PORT = 1024 };

/* What one of a peer's IP addresses is to us, the best first. */
enum preference { LOCAL_LOOPBACK, IN_OUR_SUBNET, ROUTED, ALSO_OURS, REMOTE_LOOPBACK, PREFERENCES };

_Static_assert(sizeof(struct tcp_address) <= sizeof((struct transport_address){ 0 }.bytes),
               "a TCP address fits in a transport's address");

int tcp_address_listen(struct tcp_address *address, struct cause *cause)
{
    if (token_create(&address->hello_token) < 0 || token_create(&address->reply_token) < 0)
        return cause_from_errno(cause, "getrandom");
    /* Open MPI's settings, a first port and a count, take precedence over port_range. */
    const char *ports = setting_text(SETTING_PORT_RANGE);
    enum setting to_widen = SETTING_PORT_RANGE;
    bool has_first = *setting_text(SETTING_TCP_PORT_MIN);
    long count = setting_number(SETTING_TCP_PORT_COUNT);
    char range[48];
    if (has_first || count) {
        long first = has_first ? setting_number(SETTING_TCP_PORT_MIN) : FIRST_UNPRIVILEGED_PORT;
        snprintf(range, sizeof range, "%ld:%ld", first,
                 count && first + count <= UINT16_MAX ? first + count - 1 : UINT16_MAX);
        ports = range;
        to_widen = SETTING_TCP_PORT_COUNT;
    }
    int fd = netaddr_listen_within(ports, &address->port);
    if (fd >= 0)
        return fd;
    if (!*ports)
        return cause_set(cause, fd, "cannot listen: %s", strerror(-fd));
    return cause_set(cause, fd,
                     "no port in %s is free (%s); each rank of a host needs one, so widen %s",
                     ports, strerror(-fd), setting_name(to_widen));
}

int tcp_address_list_interfaces(struct netaddr_interface **out, struct cause *cause)
{
    int count = netaddr_list(out);
    return count < 0 ? cause_from_errno(cause, "cannot list the network interfaces")
                     : netaddr_filter(*out, count, setting_text(SETTING_TCP_IF_INCLUDE),
                                      setting_text(SETTING_TCP_IF_EXCLUDE));
}

void tcp_address_set_ips(struct tcp_address *address, const struct netaddr_interface *own,
                         int own_count)
{
    address->count = 0;
    for (enum netaddr_class wanted = 0; wanted < NETADDR_CLASSES; wanted++) {
        int room = TCP_ADDRESS_MAX_IPS - (wanted != NETADDR_LOOPBACK);
        for (int i = 0; i < own_count && address->count < room; i++)
            if (netaddr_classify(&own[i].address) == wanted)
                address->ips[address->count++] = own[i].address;
    }
}

static size_t encoded_length(size_t count)
{
    return offsetof(struct tcp_address, ips) + count * sizeof(struct in6_addr);
}

void tcp_address_encode(const struct tcp_address *address, struct transport_address *out)
{
    out->length = encoded_length(address->count);
    memcpy(out->bytes, address, out->length);
}

bool tcp_address_decode(const struct transport_address *published, struct tcp_address *out)
{
    if (published->length < encoded_length(0) || published->length > sizeof *out)
        return false;
    memcpy(out, published->bytes, published->length);
    return published->length == encoded_length(out->count);
}

static enum preference preference_of(const struct in6_addr *ip, bool same_host,
                                     const struct netaddr_interface *own, int own_count)
{
    if (netaddr_is_loopback(ip))
        return same_host ? LOCAL_LOOPBACK : REMOTE_LOOPBACK;
    enum preference preference = ROUTED;
    for (int i = 0; i < own_count; i++) {
        if (IN6_ARE_ADDR_EQUAL(ip, &own[i].address))
            return ALSO_OURS;
        if (netaddr_in_subnet(ip, &own[i]))
            preference = IN_OUR_SUBNET;
    }
    return preference;
}

void tcp_address_sort(struct tcp_address *address, bool same_host,
                      const struct netaddr_interface *own, int own_count)
{
    const struct tcp_address unsorted = *address;
    address->count = 0;
    for (enum preference wanted = 0; wanted < PREFERENCES; wanted++) {
        if (wanted >= ALSO_OURS && address->count)
            break;
        for (int i = 0; i < unsorted.count; i++)
            if (preference_of(&unsorted.ips[i], same_host, own, own_count) == wanted)
                address->ips[address->count++] = unsorted.ips[i];
    }
}
