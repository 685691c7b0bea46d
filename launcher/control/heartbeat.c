#include "launcher/control/heartbeat.h"

static void beat(struct heartbeat *heartbeat)
{
    struct buffer *frame = channel_begin(heartbeat->channel, CONTROL_HEARTBEAT);
    wire_put_u32(frame, (uint32_t)heartbeat->timeout);
    wire_put_i64(frame, heartbeat->last_beat = now_ns());
    channel_end(heartbeat->channel);
}

static void on_timer(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct heartbeat *heartbeat = CONTAINER_OF(timer, struct heartbeat, timer);
    /* Frames that are still queued will show as much, once they get through. */
    if (!buffer_length(&heartbeat->channel->output))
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

void heartbeat_send_if_due(struct heartbeat *heartbeat)
{
    if (heartbeat->timeout &&
        now_ns() - heartbeat->last_beat > heartbeat->timeout * NS_PER_SECOND / HEARTBEAT_TICKS)
        beat(heartbeat);
}
