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
    struct link link;
    struct watched *owner;
};

struct watched {
    struct link *link;
    struct pulse pulse;
    int suspect_ticks;         /* 0 unless a second agent is wanted */
    bool is_vouched_for;       /* in this silence */
    struct probe *probes;      /* NULL until needed */
    int64_t offset, offset_at; /* of its clock, and the least delay; and when that was seen */
};

static struct {
    struct watched *hosts;
    int count, timeout;
    ev_tstamp paused_at;
} watch;

static void end_suspicion(struct watched *host)
{
    host->suspect_ticks = 0;
    for (size_t i = 0; host->probes && i < COUNT_OF(probe_ticks); i++)
        link_release(&host->probes[i].link);
}

static void on_probe_ready(struct link *link)
{
    int pid = CONTAINER_OF(link, struct probe, link)->owner->link->agent_pid;
    wire_put_u32(channel_begin(&link->channel, FRAME_VOUCH), (uint32_t)pid);
    channel_end(&link->channel);
}

static void on_probe_frame(struct link *link, enum frame_type type, struct wire_reader *body)
{
    struct watched *host = CONTAINER_OF(link, struct probe, link)->owner;
    if (type != FRAME_VOUCHED)
        return;
    host->is_vouched_for = true;
    host->pulse.silent_ticks = 1;
    end_suspicion(host);
}

static void on_probe_ended(struct link *link, const char *problem)
{
}

static void start_probe(struct watched *host, size_t number)
{
    static const struct link_events events = { on_probe_ready, on_probe_frame, on_probe_ended };
    if (!host->probes)
        host->probes = alloc_zeroed(COUNT_OF(probe_ticks), sizeof *host->probes);
    struct probe *probe = &host->probes[number];
    if (probe->link.state != LINK_UNUSED && probe->link.state != LINK_ENDED)
        return;
    link_free(&probe->link);
    probe->owner = host;
    link_start(&probe->link, host->link->host, &events, false);
}

/* Probing goes on even if the host is heard again, since it may not yet be hearing us. */
static void on_tick(struct pulse *pulse)
{
    struct watched *host = CONTAINER_OF(pulse, struct watched, pulse);
    host->is_vouched_for &= pulse->silent_ticks > 1;
    if (host->suspect_ticks || (pulse->silent_ticks == PULSE_TICKS / 2 && !host->is_vouched_for &&
                                !host->link->host->is_local))
        host->suspect_ticks++;
    for (size_t i = 0; i < COUNT_OF(probe_ticks); i++)
        if (host->suspect_ticks == probe_ticks[i])
            start_probe(host, i);
    if (host->suspect_ticks > PULSE_TICKS / 2)
        end_suspicion(host);
    if (pulse->silent_ticks == PULSE_TICKS)
        link_lose(host->link, watch.timeout);
}

void watch_open(struct link *links, int count)
{
    watch.hosts = alloc_zeroed((size_t)count, sizeof *watch.hosts);
    watch.count = count;
    watch.timeout = (int)setting_number(SETTING_HOST_TIMEOUT);
    for (int h = 0; h < count; h++)
        watch.hosts[h] = (struct watched){ &links[h], .pulse = { .channel = &links[h].channel,
                                                                 .on_tick = on_tick } };
}

void watch_begin(int host)
{
    pulse_set(&watch.hosts[host].pulse, watch.timeout);
}

void watch_take_heartbeat(int host, struct wire_reader *body)
{
    wire_get_u32(body);
    watch_convert_time(host, wire_get_i64(body));
}

int64_t watch_convert_time(int host, int64_t reading)
{
    struct watched *watched = &watch.hosts[host];
    int64_t now = now_ns(), best = watched->offset + (now - watched->offset_at) / DRIFT;
    watched->offset = watched->offset_at && best < now - reading ? best : now - reading;
    watched->offset_at = now;
    return reading + watched->offset;
}

bool watch_finds_silence(void)
{
    for (const struct watched *host = watch.hosts; host < watch.hosts + watch.count; host++)
        if (host->link->channel.is_open && (host->pulse.silent_ticks > 2 || host->is_vouched_for))
            return true;
    return false;
}

void watch_pause(void)
{
    watch.paused_at = ev_time();
    for (int h = 0; h < watch.count; h++)
        if (watch.hosts[h].link->channel.is_open)
            pulse_set(&watch.hosts[h].pulse, 0);
    if (watch.count)
        ev_suspend(EV_DEFAULT);
}

void watch_resume(void)
{
    if (watch.count)
        ev_resume(EV_DEFAULT);
    for (int h = 0; h < watch.count; h++) {
        watch.hosts[h].link->give_up_at += ev_now(EV_DEFAULT) - watch.paused_at;
        if (watch.hosts[h].link->state == LINK_READY)
            watch_begin(h);
    }
}

void watch_message(const char *format, ...)
{
    char text[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    bool may_block = poll(&(struct pollfd){ STDERR_FILENO, POLLOUT, 0 }, 1, 0) <= 0;
    if (may_block)
        watch_pause();
    message("%s", text);
    if (may_block)
        watch_resume();
}

void watch_close(void)
{
    for (int h = 0; h < watch.count; h++) {
        struct watched *host = &watch.hosts[h];
        ev_timer_stop(EV_DEFAULT, &host->pulse.timer);
        end_suspicion(host);
        for (size_t i = 0; host->probes && i < COUNT_OF(probe_ticks); i++)
            link_free(&host->probes[i].link);
    }
    for (int h = 0; h < watch.count; h++)
        free(watch.hosts[h].probes);
    free(watch.hosts);
}
