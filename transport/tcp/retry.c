#include "transport/tcp/retry.h"

#include <string.h>

#include "common/buffer.h"
#include "common/settings.h"

enum {
    /* Time for one more SYN after an outage, and for the launcher to name a lost host first. */
    MARGIN_SECONDS = 3,
    ENOUGH_REFUSALS = 2,
    LIST_BYTES = 150, /* no further address is begun after this */
};

/* An outage, or a flood at the peer, causes none of these. */
static bool is_refusal(int error)
{
    return error == ECONNREFUSED || error == EACCES || error == EPERM || error == EAFNOSUPPORT ||
           error == EMFILE || error == ROUTE_WRONG_ANSWER;
}

void retry_note_failure(struct retry *routes, int address, int error)
{
    routes->each[address].is_busy = false;
    routes->each[address].error = error;
    routes->each[address].refusals = is_refusal(error) ? routes->each[address].refusals + 1 : 0;
}

bool retry_is_hopeless(const struct retry *routes)
{
    bool all_refuse = true;
    for (int i = 0; i < routes->listing.count; i++)
        all_refuse &= routes->each[i].refusals >= ENOUGH_REFUSALS;
    long patience = setting_number(SETTING_HOST_TIMEOUT);
    return all_refuse || (patience && routes->seconds >= patience + MARGIN_SECONDS);
}

static const char *describe(int error)
{
    if (error == ROUTE_NO_ANSWER)
        return "closed without an answer";
    if (error == ROUTE_WRONG_ANSWER)
        return "something else answered";
    return strerror(error ? error : ETIMEDOUT);
}

void retry_explain(const struct retry *routes, struct cause *cause)
{
    struct buffer list = { 0 };
    int shown = 0, count = routes->listing.count;
    for (; shown < count && buffer_length(&list) < LIST_BYTES; shown++) {
        char text[INET6_ADDRSTRLEN];
        netaddr_format(&routes->listing.addresses[shown], text);
        buffer_printf(&list, "%s%s (%s)", shown ? ", " : "", text,
                      describe(routes->each[shown].error));
    }
    if (shown < count)
        buffer_printf(&list, " and %d more", count - shown);
    cause_set(cause, 0,
              "tried port %d at %s; let the ranks' ports (port_range) through the firewall, or "
              "choose a network with btl_tcp_if_include",
              routes->listing.port, count ? buffer_bytes(&list) : "no address");
    buffer_free(&list);
}
