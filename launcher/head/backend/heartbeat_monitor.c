#include "launcher/head/backend/heartbeat_monitor.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/control/heartbeat.h"

/* Two clocks drift apart by less than one part in this many. */
enum { DRIFT = 1000 };

/* When each probe starts, in ticks from half of the timeout. There are several, because a fresh
 * connection gets through sooner than one whose TCP has backed off. */
static const int probe_ticks[] = { 1, 6, 9 };

struct monitored_host {
    struct agent_link *link;
    struct heartbeat heartbeat;
    int probing_ticks; /* since probing began; 0 if it is not under way */
    bool is_suspended;
    bool is_confirmed_alive;   /* by a probe, during the present silence */
    struct agent_link *probes; /* one for each of probe_ticks; NULL until they are needed */
    int64_t offset;            /* our clock minus the host's, plus the least delay seen */
    int64_t offset_at;         /* when the offset was last updated; 0 if never */
};

struct heartbeat_monitor {
    ev_tstamp paused_at;
    int count;
    struct monitored_host hosts[];
};

static int timeout_seconds(void)
{
    return (int)setting_number(SETTING_HOST_TIMEOUT);
}

static void stop_probing(struct monitored_host *host)
{
    host->probing_ticks = 0;
    for (size_t i = 0; host->probes && i < COUNT_OF(probe_ticks); i++)
        agent_link_release(&host->probes[i]);
}

static void on_probe_ready(struct agent_link *probe)
{
    const struct monitored_host *host = probe->owner;
    wire_put_u32(channel_begin(&probe->channel, CONTROL_CHECK_AGENT),
                 (uint32_t)host->link->agent_pid);
    channel_end(&probe->channel);
}

static void on_probe_frame(struct agent_link *probe, enum control_type type,
                           struct wire_reader *body)
{
    struct monitored_host *host = probe->owner;
    if (type != CONTROL_AGENT_ALIVE)
        return;
    host->is_confirmed_alive = true;
    host->heartbeat.silent_ticks = 1;
    stop_probing(host);
}

/* A probe that fails changes nothing: the host's timeout runs on. */
static void on_probe_ended(struct agent_link *probe, const char *problem)
{
}

static void start_probe(struct monitored_host *host, size_t number)
{
    static const struct agent_link_events events = { on_probe_ready, on_probe_frame,
                                                     on_probe_ended };
    if (!host->probes)
        host->probes = alloc_zeroed(COUNT_OF(probe_ticks), sizeof *host->probes);
    struct agent_link *probe = &host->probes[number];
    if (probe->state != AGENT_LINK_UNUSED && probe->state != AGENT_LINK_ENDED)
        return;
    agent_link_free(probe);
    agent_link_start_second(probe, host->link, &events, host);
}

/* Probing goes on even if the host is heard again, since it may not yet be hearing the head. */
static void on_tick(struct heartbeat *heartbeat)
{
    struct monitored_host *host = CONTAINER_OF(heartbeat, struct monitored_host, heartbeat);
    if (host->is_suspended)
        heartbeat->silent_ticks = 0;
    host->is_confirmed_alive &= heartbeat->silent_ticks > 1;
    if (host->probing_ticks || (heartbeat->silent_ticks == HEARTBEAT_TICKS / 2 &&
                                !host->is_confirmed_alive && !host->link->host->is_local))
        host->probing_ticks++;
    for (size_t i = 0; i < COUNT_OF(probe_ticks); i++)
        if (host->probing_ticks == probe_ticks[i])
            start_probe(host, i);
    if (host->probing_ticks > HEARTBEAT_TICKS / 2)
        stop_probing(host);
    if (heartbeat->silent_ticks == HEARTBEAT_TICKS)
        agent_link_lose(host->link, timeout_seconds());
}

struct heartbeat_monitor *heartbeat_monitor_create(struct agent_link *links, int count)
{
    struct heartbeat_monitor *monitor =
        alloc_zeroed(1, sizeof *monitor + (size_t)count * sizeof *monitor->hosts);
    monitor->count = count;
    for (int h = 0; h < count; h++)
        monitor->hosts[h] = (struct monitored_host){
            .link = &links[h], .heartbeat = { .channel = &links[h].channel, .on_tick = on_tick }
        };
    return monitor;
}

void heartbeat_monitor_destroy(struct heartbeat_monitor *monitor)
{
    for (int h = 0; monitor && h < monitor->count; h++) {
        struct monitored_host *host = &monitor->hosts[h];
        ev_timer_stop(EV_DEFAULT, &host->heartbeat.timer);
        for (size_t i = 0; host->probes && i < COUNT_OF(probe_ticks); i++)
            agent_link_free(&host->probes[i]);
        free(host->probes);
    }
    free(monitor);
}

void heartbeat_monitor_begin(struct heartbeat_monitor *monitor, int host)
{
    heartbeat_set(&monitor->hosts[host].heartbeat, timeout_seconds());
}

void heartbeat_monitor_take_heartbeat(struct heartbeat_monitor *monitor, int host,
                                      struct wire_reader *body)
{
    wire_get_u32(body); /* The agent's timeout only echoes the head's. */
    heartbeat_monitor_convert_time(monitor, host, wire_get_i64(body));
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
            (host->heartbeat.silent_ticks > 2 || host->is_confirmed_alive))
            return true;
    }
    return false;
}

void heartbeat_monitor_pause(struct heartbeat_monitor *monitor)
{
    if (!monitor)
        return;
    monitor->paused_at = ev_time();
    for (int h = 0; h < monitor->count; h++)
        if (monitor->hosts[h].link->channel.is_open)
            heartbeat_set(&monitor->hosts[h].heartbeat, 0);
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
            heartbeat_monitor_begin(monitor, h);
    }
}
