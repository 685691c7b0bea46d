#include "launcher/head/backend/heartbeat_monitor.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/control/heartbeat.h"
#include "launcher/head/backend/reattach.h"
#include "launcher/head/backend/warning_listener.h"

/* Two clocks drift apart by less than one part in this many. */
enum { DRIFT = 1000 };

/* How long an agent may take to kill its ranks. */
#define KILLING_NS NS_PER_SECOND

struct monitored_host {
    struct heartbeat_monitor *monitor;
    struct agent_link *link;
    struct heartbeat heartbeat;
    struct reattach reattach;
    int stalled_ticks; /* since a silence made it start probing; or 0 */
    int unseen_pauses; /* that the agent has yet to confirm */
    int agent_timeout; /* in its last heartbeat */
    bool was_paused;   /* since the launch */
    bool is_suspended;
    int64_t heard_at;  /* when its last heartbeat came */
    int64_t offset;    /* our clock minus the host's, plus the least delay seen */
    int64_t offset_at; /* when the offset was last updated; 0 if never */
};

struct heartbeat_monitor {
    ev_tstamp paused_at;
    struct warning_listener *warnings;
    int count;
    struct monitored_host hosts[];
};

static int timeout_seconds(void)
{
    return (int)setting_number(SETTING_HOST_TIMEOUT);
}

/* Probing goes on even if the host is heard again, since it may not yet be hearing the head. */
static void on_tick(struct heartbeat *heartbeat)
{
    struct monitored_host *host = CONTAINER_OF(heartbeat, struct monitored_host, heartbeat);
    if (host->is_suspended)
        heartbeat->silent_ticks = 0;
    if (heartbeat->silent_ticks == HEARTBEAT_TICKS / 2 && host->link->channel.has_stream &&
        !host->link->host->is_local) {
        host->stalled_ticks = 1;
        reattach_begin(&host->reattach, heartbeat);
    } else if (host->stalled_ticks && ++host->stalled_ticks > HEARTBEAT_TICKS / 2 + 1) {
        host->stalled_ticks = 0;
        if (host->link->channel.has_stream && !host->link->is_attaching)
            reattach_stop(&host->reattach);
    }
    if (heartbeat->silent_ticks == HEARTBEAT_TICKS)
        agent_link_lose(host->link, heartbeat->timeout);
}

static void on_attached(struct reattach *reattach)
{
    struct monitored_host *host = CONTAINER_OF(reattach, struct monitored_host, reattach);
    host->stalled_ticks = 0;
    heartbeat_set(&host->heartbeat, timeout_seconds());
    warning_listener_close_if_idle(host->monitor->warnings);
}

struct heartbeat_monitor *heartbeat_monitor_create(struct agent_link *links, int count)
{
    struct heartbeat_monitor *monitor =
        alloc_zeroed(1, sizeof *monitor + (size_t)count * sizeof *monitor->hosts);
    monitor->count = count;
    monitor->warnings = warning_listener_create(links, count);
    for (int h = 0; h < count; h++)
        monitor->hosts[h] = (struct monitored_host){
            .monitor = monitor,
            .link = &links[h],
            .heartbeat = { .channel = &links[h].channel, .on_tick = on_tick },
            .reattach = { .link = &links[h], .on_attached = on_attached },
        };
    return monitor;
}

void heartbeat_monitor_destroy(struct heartbeat_monitor *monitor)
{
    if (!monitor)
        return;
    for (int h = 0; h < monitor->count; h++) {
        ev_timer_stop(EV_DEFAULT, &monitor->hosts[h].heartbeat.timer);
        reattach_free(&monitor->hosts[h].reattach);
    }
    warning_listener_destroy(monitor->warnings);
    free(monitor);
}

/* A channel that has connected back ends only with the head or the agent. */
void heartbeat_monitor_begin(struct heartbeat_monitor *monitor, int host)
{
    struct monitored_host *known = &monitor->hosts[host];
    struct agent_link *link = known->link;
    known->heard_at = now_ns();
    known->heartbeat.grants_lease = link->backend->job->max_restarts;
    heartbeat_set(&known->heartbeat, timeout_seconds());
    if (!(link->may_reattach = link->channel.is_shared && link->channel.is_resumable))
        return;
    bool needs_warning = !link->backend->ops->watch_hosts;
    wire_put_u32(channel_begin(&link->channel, CONTROL_MAY_REATTACH),
                 needs_warning ? warning_listener_port(monitor->warnings) : 0);
    channel_end(&link->channel);
}

void heartbeat_monitor_note_launch(struct heartbeat_monitor *monitor)
{
    for (int h = 0; h < monitor->count; h++)
        monitor->hosts[h].was_paused = false;
}

void heartbeat_monitor_note_broken(struct heartbeat_monitor *monitor, int host)
{
    struct monitored_host *known = &monitor->hosts[host];
    if (!known->heartbeat.timeout)
        heartbeat_set(&known->heartbeat, FALLBACK_TIMEOUT_SECONDS);
    warning_listener_open(monitor->warnings);
    reattach_begin(&known->reattach, &known->heartbeat);
}

int64_t heartbeat_monitor_lease_end(const struct heartbeat_monitor *monitor, int host)
{
    const struct monitored_host *known = &monitor->hosts[host];
    if (known->was_paused && (known->unseen_pauses || known->agent_timeout != timeout_seconds()))
        return 0;
    int64_t tick = timeout_seconds() * NS_PER_SECOND / HEARTBEAT_TICKS;
    return known->heard_at + HEARTBEAT_LEASE_TICKS * tick + KILLING_NS;
}

void heartbeat_monitor_take_heartbeat(struct heartbeat_monitor *monitor, int host,
                                      struct wire_reader *body)
{
    struct monitored_host *known = &monitor->hosts[host];
    int64_t sent_at;
    known->agent_timeout = heartbeat_take(&known->heartbeat, body, &sent_at);
    known->unseen_pauses -= known->unseen_pauses && !known->agent_timeout;
    known->heard_at = now_ns();
    heartbeat_monitor_convert_time(monitor, host, sent_at);
}

void heartbeat_monitor_note_suspended(struct heartbeat_monitor *monitor, int host,
                                      bool is_suspended)
{
    monitor->hosts[host].is_suspended = is_suspended;
}

/* Each reading gives the clocks' offset plus a delay, so the least of them is the best. An old one
 * is raised by as much as the clocks can have drifted since. */
int64_t heartbeat_monitor_convert_time(struct heartbeat_monitor *monitor, int host, int64_t reading)
{
    struct monitored_host *known = &monitor->hosts[host];
    int64_t now = now_ns(), best = known->offset + (now - known->offset_at) / DRIFT;
    known->offset = known->offset_at && best < now - reading ? best : now - reading;
    known->offset_at = now;
    return reading + known->offset;
}

bool heartbeat_monitor_finds_silence(const struct heartbeat_monitor *monitor)
{
    for (int h = 0; monitor && h < monitor->count; h++) {
        const struct monitored_host *host = &monitor->hosts[h];
        if (host->link->channel.is_open &&
            (host->heartbeat.silent_ticks > 2 || !host->link->channel.has_stream))
            return true;
    }
    return false;
}

void heartbeat_monitor_pause(struct heartbeat_monitor *monitor)
{
    if (!monitor)
        return;
    monitor->paused_at = ev_time();
    for (int h = 0; h < monitor->count; h++) {
        struct monitored_host *host = &monitor->hosts[h];
        if (host->link->state != AGENT_LINK_READY)
            continue;
        host->was_paused = true;
        host->unseen_pauses++;
        heartbeat_set(&host->heartbeat, 0);
    }
    ev_suspend(EV_DEFAULT);
}

void heartbeat_monitor_resume(struct heartbeat_monitor *monitor)
{
    if (!monitor)
        return;
    ev_resume(EV_DEFAULT);
    for (int h = 0; h < monitor->count; h++) {
        monitor->hosts[h].link->give_up_at += ev_now(EV_DEFAULT) - monitor->paused_at;
        if (monitor->hosts[h].link->state == AGENT_LINK_READY)
            heartbeat_set(&monitor->hosts[h].heartbeat,
                          monitor->hosts[h].link->channel.has_stream || timeout_seconds()
                              ? timeout_seconds()
                              : FALLBACK_TIMEOUT_SECONDS);
    }
}
