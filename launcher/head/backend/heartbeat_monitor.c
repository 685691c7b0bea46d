#include "launcher/head/backend/heartbeat_monitor.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/control/heartbeat.h"

/* Two clocks drift apart by less than one part in this many. */
enum { DRIFT = 1000 };

/* Ticks from half the timeout. A fresh attempt gets through sooner than one that has backed off. */
static const int probe_ticks[] = { 1, 6, 9 };

struct probe {
    struct agent_link link;
    struct monitored_host *owner;
};

struct monitored_host {
    struct agent_link *link;
    struct heartbeat heartbeat;
    int probing_ticks;       /* 0 unless a second agent is wanted */
    bool is_confirmed_alive; /* in this silence */
    struct probe *probes;    /* NULL until needed */
    int64_t offset,
        offset_at; /* of its clock, and the least retry_reason; and when that was seen */
};

static struct {
    struct monitored_host *hosts;
    int count, timeout;
    ev_tstamp paused_at;
} monitor;

static void stop_probing(struct monitored_host *host)
{
    host->probing_ticks = 0;
    for (size_t i = 0; host->probes && i < COUNT_OF(probe_ticks); i++)
        agent_link_release(&host->probes[i].link);
}

static void on_probe_ready(struct agent_link *link)
{
    int pid = CONTAINER_OF(link, struct probe, link)->owner->link->agent_pid;
    wire_put_u32(channel_begin(&link->channel, CONTROL_CHECK_AGENT), (uint32_t)pid);
    channel_end(&link->channel);
}

static void on_probe_frame(struct agent_link *link, enum control_type type,
                           struct wire_reader *body)
{
    struct monitored_host *host = CONTAINER_OF(link, struct probe, link)->owner;
    if (type != CONTROL_AGENT_ALIVE)
        return;
    host->is_confirmed_alive = true;
    host->heartbeat.silent_ticks = 1;
    stop_probing(host);
}

static void on_probe_ended(struct agent_link *link, const char *problem)
{
}

static void start_probe(struct monitored_host *host, size_t number)
{
    static const struct agent_link_events events = { on_probe_ready, on_probe_frame,
                                                     on_probe_ended };
    if (!host->probes)
        host->probes = alloc_zeroed(COUNT_OF(probe_ticks), sizeof *host->probes);
    struct probe *probe = &host->probes[number];
    if (probe->link.state != AGENT_LINK_UNUSED && probe->link.state != AGENT_LINK_ENDED)
        return;
    agent_link_free(&probe->link);
    probe->owner = host;
    agent_link_start(&probe->link, host->link->host, &events, false);
}

/* Probing goes on even if the host is heard again, since it may not yet be hearing us. */
static void on_tick(struct heartbeat *heartbeat)
{
    struct monitored_host *host = CONTAINER_OF(heartbeat, struct monitored_host, heartbeat);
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
        agent_link_lose(host->link, monitor.timeout);
}

void heartbeat_monitor_open(struct agent_link *links, int count)
{
    monitor.hosts = alloc_zeroed((size_t)count, sizeof *monitor.hosts);
    monitor.count = count;
    monitor.timeout = (int)setting_number(SETTING_HOST_TIMEOUT);
    for (int h = 0; h < count; h++)
        monitor.hosts[h] =
            (struct monitored_host){ &links[h], .heartbeat = { .channel = &links[h].channel,
                                                               .on_tick = on_tick } };
}

void heartbeat_monitor_begin(int host)
{
    heartbeat_set(&monitor.hosts[host].heartbeat, monitor.timeout);
}

void heartbeat_monitor_take_heartbeat(int host, struct wire_reader *body)
{
    wire_get_u32(body);
    heartbeat_monitor_convert_time(host, wire_get_i64(body));
}

int64_t heartbeat_monitor_convert_time(int host, int64_t reading)
{
    struct monitored_host *watched = &monitor.hosts[host];
    int64_t now = now_ns(), best = watched->offset + (now - watched->offset_at) / DRIFT;
    watched->offset = watched->offset_at && best < now - reading ? best : now - reading;
    watched->offset_at = now;
    return reading + watched->offset;
}

bool heartbeat_monitor_finds_silence(void)
{
    for (const struct monitored_host *host = monitor.hosts; host < monitor.hosts + monitor.count;
         host++)
        if (host->link->channel.is_open &&
            (host->heartbeat.silent_ticks > 2 || host->is_confirmed_alive))
            return true;
    return false;
}

void heartbeat_monitor_pause(void)
{
    monitor.paused_at = ev_time();
    for (int h = 0; h < monitor.count; h++)
        if (monitor.hosts[h].link->channel.is_open)
            heartbeat_set(&monitor.hosts[h].heartbeat, 0);
    if (monitor.count)
        ev_suspend(EV_DEFAULT);
}

void heartbeat_monitor_resume(void)
{
    if (monitor.count)
        ev_resume(EV_DEFAULT);
    for (int h = 0; h < monitor.count; h++) {
        monitor.hosts[h].link->give_up_at += ev_now(EV_DEFAULT) - monitor.paused_at;
        if (monitor.hosts[h].link->state == AGENT_LINK_READY)
            heartbeat_monitor_begin(h);
    }
}

void heartbeat_monitor_message(const char *format, ...)
{
    char text[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    bool may_block = poll(&(struct pollfd){ STDERR_FILENO, POLLOUT, 0 }, 1, 0) <= 0;
    if (may_block)
        heartbeat_monitor_pause();
    message("%s", text);
    if (may_block)
        heartbeat_monitor_resume();
}

void heartbeat_monitor_close(void)
{
    for (int h = 0; h < monitor.count; h++) {
        struct monitored_host *host = &monitor.hosts[h];
        ev_timer_stop(EV_DEFAULT, &host->heartbeat.timer);
        stop_probing(host);
        for (size_t i = 0; host->probes && i < COUNT_OF(probe_ticks); i++)
            agent_link_free(&host->probes[i].link);
    }
    for (int h = 0; h < monitor.count; h++)
        free(monitor.hosts[h].probes);
    free(monitor.hosts);
}
