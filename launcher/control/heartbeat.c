#include "launcher/control/heartbeat.h"

static void beat(struct pulse *pulse)
{
    struct buffer *frame = channel_begin(pulse->channel, FRAME_HEARTBEAT);
    wire_put_u32(frame, (uint32_t)pulse->timeout);
    wire_put_i64(frame, pulse->last_beat = now_ns());
    channel_end(pulse->channel);
}

static void on_timer(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct pulse *pulse = CONTAINER_OF(timer, struct pulse, timer);
    if (!buffer_length(&pulse->channel->output))
        beat(pulse);
    if (pulse->channel->has_heard)
        pulse->silent_ticks = 1;
    else if (pulse->silent_ticks < PULSE_TICKS)
        pulse->silent_ticks++;
    pulse->channel->has_heard = false;
    if (!pulse->channel->is_open)
        ev_timer_stop(loop, timer);
    else
        pulse->on_tick(pulse);
}

void pulse_set(struct pulse *pulse, int timeout)
{
    pulse->timeout = timeout;
    pulse->silent_ticks = 0;
    beat(pulse);
    ev_set_cb(&pulse->timer, on_timer);
    pulse->timer.repeat = (double)timeout / PULSE_TICKS;
    ev_timer_again(EV_DEFAULT, &pulse->timer);
}

void pulse_beat_if_due(struct pulse *pulse)
{
    if (pulse->timeout &&
        now_ns() - pulse->last_beat > pulse->timeout * NS_PER_SECOND / PULSE_TICKS)
        beat(pulse);
}
