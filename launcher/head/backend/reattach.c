#include "launcher/head/backend/reattach.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/alloc.h"

#define FIRST_PAUSE_SECONDS 0.05
#define LONGEST_PAUSE_SECONDS 1.0
/* Each refusal after the first adds this much to the pause. */
#define REFUSAL_SECONDS 4.0

/* A probe that hangs gets company after this part of the timeout, because a fresh connection gets
 * through sooner than one whose TCP has backed off. */
enum { PROBES_PER_TIMEOUT = 8 };

static void probe_after(struct reattach *reattach, double seconds)
{
    reattach->timer.repeat = seconds;
    ev_timer_again(EV_DEFAULT, &reattach->timer);
}

static void release_others(struct reattach *reattach, const struct agent_link *kept)
{
    for (int i = 0; reattach->probes && i < REATTACH_PROBES; i++)
        if (&reattach->probes[i] != kept)
            agent_link_release(&reattach->probes[i]);
}

void reattach_stop(struct reattach *reattach)
{
    ev_timer_stop(EV_DEFAULT, &reattach->timer);
    release_others(reattach, NULL);
    reattach->link->is_attaching = false;
}

/* Only one probe attaches at a time, since the agent keeps only the last that reaches it. */
static void on_probe_ready(struct agent_link *probe)
{
    struct reattach *reattach = probe->owner;
    const struct buffer *contact = &reattach->link->contact;
    release_others(reattach, probe);
    probe_after(reattach, reattach->patience);
    reattach->link->is_attaching = true;
    channel_send(&probe->channel, CONTROL_ATTACH, buffer_bytes(contact), buffer_length(contact));
}

static void on_probe_frame(struct agent_link *probe, enum control_type type,
                           struct wire_reader *body)
{
    struct reattach *reattach = probe->owner;
    struct agent_link *link = reattach->link;
    if (!link->channel.is_open) {
        reattach_stop(reattach);
    } else if (type == CONTROL_RESUME) {
        agent_link_take_over(link, probe, body);
        reattach_stop(reattach);
        reattach->on_attached(reattach);
    } else if (type == CONTROL_NO_AGENT) {
        link->ran_out_of_memory = wire_get_u32(body);
        reattach_stop(reattach);
        if (!link->channel.has_stream)
            agent_link_lose(link, 0);
    }
}

/* Refusals are spaced widely, since a host may ban a client for a few of them. The user may be able
 * to get in only through a connection that is open already, so the next probe tries that. */
static void on_probe_ended(struct agent_link *probe, const char *problem)
{
    struct reattach *reattach = probe->owner;
    struct agent_link *link = reattach->link;
    if (!problem || !ev_is_active(&reattach->timer) || !link->channel.is_open)
        return;
    link->is_attaching = false;
    free(link->last_error);
    const char *reason = strstr(problem, ": "); /* after the host's name */
    link->last_error = alloc_format("%s", reason ? reason + 2 : problem);
    if (link->has_exited) {
        reattach_stop(reattach);
        agent_link_lose(link, 0);
        return;
    }
    bool is_refused = probe->verdict == VERDICT_REFUSED || probe->verdict == VERDICT_FATAL;
    reattach->shares_connection ^= probe->verdict != VERDICT_RETRY;
    reattach->pause = MIN(2 * reattach->pause, LONGEST_PAUSE_SECONDS);
    int refusals = is_refused ? reattach->refusals++ : 0;
    double pause = refusals ? refusals * REFUSAL_SECONDS : reattach->pause;
    double left = reattach->last_try_at - ev_now(EV_DEFAULT);
    probe_after(reattach, left > 0 ? MIN(pause, left) : pause);
}

static void start_probe(struct ev_loop *loop, ev_timer *timer, int events)
{
    static const struct agent_link_events probe_events = { on_probe_ready, on_probe_frame,
                                                           on_probe_ended, NULL };
    struct reattach *reattach = CONTAINER_OF(timer, struct reattach, timer);
    if (!reattach->link->channel.is_open) {
        reattach_stop(reattach);
        return;
    }
    probe_after(reattach, reattach->patience);
    /* On a busy backend a probe may only be slow, so it is not doubled, but replaced in the end. */
    struct agent_link *last = &reattach->probes[reattach->tries % REATTACH_PROBES];
    if (last->state == AGENT_LINK_STARTING && !last->released &&
        (!last->first_run_at || backend_is_busy(last->backend))) {
        if (!last->first_run_at || ev_now(loop) < last->first_run_at + 3 * reattach->patience)
            return;
        agent_link_free(last);
    }
    struct agent_link *probe = &reattach->probes[++reattach->tries % REATTACH_PROBES];
    agent_link_free(probe);
    agent_link_start_probe(probe, reattach->link, !reattach->shares_connection, &probe_events,
                           reattach);
}

void reattach_begin(struct reattach *reattach, const struct heartbeat *heartbeat)
{
    const struct agent_link *link = reattach->link;
    if (!buffer_length(&link->contact) || link->is_attaching ||
        (ev_is_active(&reattach->timer) && link->channel.has_stream))
        return;
    if (!reattach->probes)
        reattach->probes = alloc_zeroed(REATTACH_PROBES, sizeof *reattach->probes);
    reattach->patience = (double)heartbeat->timeout / PROBES_PER_TIMEOUT;
    reattach->pause = FIRST_PAUSE_SECONDS;
    reattach->refusals = 0;
    double left = heartbeat->timeout * (1 - (double)heartbeat->silent_ticks / HEARTBEAT_TICKS);
    reattach->last_try_at = ev_now(EV_DEFAULT) + left - reattach->patience;
    ev_set_cb(&reattach->timer, start_probe);
    probe_after(reattach, reattach->patience);
    ev_feed_event(EV_DEFAULT, &reattach->timer, EV_TIMER);
}

void reattach_free(struct reattach *reattach)
{
    ev_timer_stop(EV_DEFAULT, &reattach->timer);
    for (int i = 0; reattach->probes && i < REATTACH_PROBES; i++)
        agent_link_free(&reattach->probes[i]);
    free(reattach->probes);
}
