#include "launcher/control/heartbeat.h"

#include <limits.h>

static void beat(struct heartbeat *heartbeat)
{
    struct buffer *frame = channel_begin(heartbeat->channel, CONTROL_HEARTBEAT);
    wire_put_u32(frame, (uint32_t)heartbeat->timeout);
    wire_put_i64(frame, heartbeat->last_beat = now_ns());
    wire_put_i64(frame, heartbeat->ticks);
    wire_put_i64(frame, heartbeat->grants_lease ? heartbeat->peer_ticks : -1);
    channel_end(heartbeat->channel);
}

static void on_timer(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct heartbeat *heartbeat = CONTAINER_OF(timer, struct heartbeat, timer);
    heartbeat->ticks++;
    beat(heartbeat);
    if (heartbeat->channel->has_heard)
        heartbeat->silent_ticks = 1;
    else if (heartbeat->silent_ticks < HEARTBEAT_TICKS)
        heartbeat->silent_ticks++;
    heartbeat->channel->has_heard = false;
    if (!heartbeat->channel->is_open)
        ev_timer_stop(loop, timer);
    else
        heartbeat->on_tick(heartbeat);
}

void heartbeat_set(struct heartbeat *heartbeat, int timeout)
{
    heartbeat->timeout = timeout;
    heartbeat->silent_ticks = 0;
    beat(heartbeat);
    ev_set_cb(&heartbeat->timer, on_timer);
    heartbeat->timer.repeat = (double)timeout / HEARTBEAT_TICKS;
    ev_timer_again(EV_DEFAULT, &heartbeat->timer);
}

int heartbeat_take(struct heartbeat *heartbeat, struct wire_reader *body, int64_t *sent_at)
{
    int timeout = wire_get_below(body, INT_MAX);
    *sent_at = wire_get_i64(body);
    heartbeat->peer_ticks = wire_get_i64(body);
    int64_t echo = wire_get_i64(body);
    heartbeat->lease_ends = echo < 0 ? 0 : echo + HEARTBEAT_LEASE_TICKS;
    return timeout;
}

void heartbeat_send_if_due(struct heartbeat *heartbeat)
{
    if (heartbeat->timeout &&
        now_ns() - heartbeat->last_beat > heartbeat->timeout * NS_PER_SECOND / HEARTBEAT_TICKS)
        beat(heartbeat);
}
