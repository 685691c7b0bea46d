#include "transport/tcp/retry.h"

#include <string.h>

#include "common/buffer.h"
#include "common/netaddr.h"
#include "common/settings.h"
#include "transport/tcp/liveness.h"

enum {
    /* The kernel doubles the pause between its SYNs, so after this a new socket does better. */
    CONNECT_TIMEOUT_SECONDS = 4,
    /* This is added to host_timeout. It leaves time for one more SYN after an outage, and lets the
     * launcher be the first to report a lost host. */
    MARGIN_SECONDS = 3,
    MAX_REFUSALS = 2,
    MAX_LIST_BYTES = 150, /* the explanation begins no further address after this */
};

/* An attempt that has sent its hello is kept for as long as the peer's host is alive, because the
 * peer may already have replied, and be using the connection. */
static void age_by_a_second(struct retry *retry, struct connect_race *race,
                            struct connect_attempt *attempt, bool counts)
{
    if (attempt->state == CONNECT_CONNECTING && ++attempt->age >= CONNECT_TIMEOUT_SECONDS) {
        connect_race_abandon(race, attempt, ETIMEDOUT);
    } else if (counts && attempt->state == CONNECT_AWAITING_REPLY &&
               liveness_has_timed_out(attempt->fd, 1, &attempt->age)) {
        retry->silent_seconds += attempt->age;
        connect_race_abandon(race, attempt, ETIMEDOUT);
    }
}

bool retry_tick(struct retry *retry, struct connect_race *race, int elapsed_ms, bool counts)
{
    retry->since_round_ms += elapsed_ms;
    if (race->started < race->count) {
        connect_race_start_next(race);
        return true;
    }
    if (retry->since_round_ms < RETRY_PERIOD_MS)
        return true;
    retry->since_round_ms = 0;
    for (int i = 0; i < race->count; i++)
        age_by_a_second(retry, race, &race->attempts[i], counts);
    /* A peer that has our hello and does not reply is only busy, and may stay so for any time. */
    if (!connect_race_count(race, CONNECT_AWAITING_REPLY)) {
        retry->silent_seconds += counts;
        if (retry_is_hopeless(retry, race))
            return false;
    }
    for (int i = 0; i < race->count; i++)
        if (race->attempts[i].state == CONNECT_IDLE)
            connect_race_start(race, &race->attempts[i]);
    return true;
}

bool retry_is_hopeless(const struct retry *retry, const struct connect_race *race)
{
    bool all_refuse = true;
    for (int i = 0; i < race->count; i++)
        all_refuse &= race->attempts[i].refusals >= MAX_REFUSALS;
    long timeout = setting_number(SETTING_HOST_TIMEOUT);
    return all_refuse || (timeout && retry->silent_seconds >= timeout + MARGIN_SECONDS);
}

static const char *describe(int error)
{
    if (error == CONNECT_NO_REPLY)
        return "closed without an answer";
    if (error == CONNECT_WRONG_REPLY)
        return "something else answered";
    return strerror(error);
}

void retry_explain(const struct connect_race *race, struct cause *cause)
{
    struct buffer list = { 0 };
    int shown = 0;
    for (; shown < race->count && buffer_length(&list) < MAX_LIST_BYTES; shown++) {
        char text[INET6_ADDRSTRLEN];
        netaddr_format(&race->attempts[shown].address, text);
        buffer_printf(&list, "%s%s (%s)", shown ? ", " : "", text,
                      describe(race->attempts[shown].error));
    }
    if (shown < race->count)
        buffer_printf(&list, " and %d more", race->count - shown);
    const char *remedy = race->count && race->attempts[0].error == EMFILE
                             ? "raise the limit on open files (ulimit -n)"
                             : "let the ranks' ports (port_range) through the firewall, or "
                               "choose a network with btl_tcp_if_include";
    cause_set(cause, 0, "tried port %d at %s; %s", race->port,
              race->count ? buffer_bytes(&list) : "no address", remedy);
    buffer_free(&list);
}
