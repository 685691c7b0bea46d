#include "launcher/head/report/deadlock.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/fatal.h"
#include "common/settings.h"
#include "pmi/abort.h"

#define VERDICT "deadlock: every rank is blocked in MPI, and no message is on its way"
/* With the time that the two waves take, this makes a minute. */
#define MAY_ACT_SECONDS 55.0

/* For one host each count is 0 or 1. */
struct tally {
    int quiescent, may_act, in_fence;
    uint64_t balance;
    uint32_t confirmed_round;
};

struct deadlock {
    struct deadlock_config config;
    struct tally *hosts, total;
    int host_count; /* of those that have ranks */
    uint32_t round; /* Any news from a host starts another. */
    int confirmed;  /* hosts, in this round */
    bool is_certain, has_reported;
    ev_timer delay; /* before the second wave */
};

static void ask_hosts(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct deadlock *deadlock = CONTAINER_OF(timer, struct deadlock, delay);
    for (int h = 0; h < deadlock->config.job->hosts.count; h++) {
        struct channel *channel = &deadlock->config.links[h].channel;
        if (deadlock->hosts[h].quiescent && channel->is_open) {
            wire_put_u32(channel_begin(channel, CONTROL_ASK_QUIESCENT), deadlock->round);
            channel_end(channel);
        }
    }
}

static void add(struct tally *total, const struct tally *host, int sign)
{
    total->quiescent += sign * host->quiescent;
    total->may_act += sign * host->may_act;
    total->in_fence += sign * host->in_fence;
    total->balance += (uint64_t)sign * host->balance;
}

static void take_news(struct deadlock *deadlock, struct tally *host, struct wire_reader *body)
{
    struct tally *total = &deadlock->total;
    add(total, host, -1);
    host->quiescent = wire_get_below(body, 2);
    host->may_act = wire_get_below(body, 2);
    host->in_fence = wire_get_below(body, 2);
    host->balance = (uint64_t)wire_get_i64(body);
    add(total, host, 1);
    deadlock->round++;
    deadlock->confirmed = 0;
    deadlock->is_certain = false;
    ev_timer_stop(EV_DEFAULT, &deadlock->delay);
    /* If all are in the fence, they are only waiting for the head. */
    if (total->quiescent < deadlock->host_count || total->balance ||
        total->in_fence == deadlock->host_count)
        return;
    ev_timer_set(&deadlock->delay, total->may_act ? MAY_ACT_SECONDS : 0, 0);
    ev_timer_start(EV_DEFAULT, &deadlock->delay);
}

static bool is_ending(const struct deadlock *deadlock)
{
    return outcome_has_failed(deadlock->config.outcome) || deadlock->config.outcome->interrupt;
}

static void warn_once(struct deadlock *deadlock, const char *text)
{
    if (deadlock->has_reported || deadlock->config.job->quiet || is_ending(deadlock))
        return;
    deadlock->has_reported = true;
    output_message(deadlock->config.output, "warning: %s", text);
    hang_report_begin(deadlock->config.hang_report);
}

static void declare(struct deadlock *deadlock)
{
    const char *reaction = setting_text(SETTING_ON_DEADLOCK);
    if (strcmp(reaction, "ignore") == 0)
        return;
    if (deadlock->total.may_act)
        warn_once(deadlock,
                  "possible deadlock: every rank has been blocked in MPI for a minute, but "
                  "another thread, a timer or a child process might still act");
    else if (strcmp(reaction, "report") == 0)
        warn_once(deadlock, VERDICT);
    else
        deadlock->is_certain = true;
}

bool deadlock_is_certain(const struct deadlock *deadlock)
{
    return deadlock && deadlock->is_certain && !is_ending(deadlock);
}

void deadlock_act(struct deadlock *deadlock, bool others_are_at_work)
{
    if (others_are_at_work) {
        warn_once(deadlock,
                  VERDICT ", in this job; it will be ended once the others have finished");
        return;
    }
    hang_report_begin(deadlock->config.hang_report);
    outcome_fail(deadlock->config.outcome, "deadlock", ERROR_REPORT_STATUS, VERDICT);
}

struct deadlock *deadlock_create(struct deadlock_config config)
{
    struct deadlock *deadlock = alloc_zeroed(1, sizeof *deadlock);
    deadlock->config = config;
    deadlock->hosts = alloc_zeroed((size_t)config.job->hosts.count, sizeof *deadlock->hosts);
    for (int h = 0; h < config.job->hosts.count; h++)
        deadlock->host_count += config.placement->ranks_on[h] > 0;
    ev_init(&deadlock->delay, ask_hosts);
    return deadlock;
}

void deadlock_destroy(struct deadlock *deadlock)
{
    if (!deadlock)
        return;
    ev_timer_stop(EV_DEFAULT, &deadlock->delay);
    free(deadlock->hosts);
    free(deadlock);
}

void deadlock_take(struct deadlock *deadlock, int host, enum control_type type,
                   struct wire_reader *body)
{
    struct tally *own = &deadlock->hosts[host];
    if ((body->failed |= !deadlock->config.placement->ranks_on[host]))
        return;
    if (type == CONTROL_QUIESCENT) {
        take_news(deadlock, own, body);
    } else if (wire_get_u32(body) == deadlock->round && own->confirmed_round != deadlock->round) {
        own->confirmed_round = deadlock->round;
        if (++deadlock->confirmed == deadlock->host_count)
            declare(deadlock);
    }
}
