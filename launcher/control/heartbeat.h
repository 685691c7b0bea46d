/* heartbeat.h - heartbeats on a channel, and a count of how long the other end has been silent.
 * Silence is counted in this process's own ticks and not by the clock, so time for which it was
 * itself stopped, or starved, is not held against the other end. */
#pragma once

#include "launcher/control/channel.h"

/* A silence of this many ticks is the whole timeout. */
enum { HEARTBEAT_TICKS = 20 };

struct heartbeat {
    struct channel *channel;
    void (*on_tick)(struct heartbeat *heartbeat);

    int timeout; /* seconds; 0 while it is stopped */
    int silent_ticks;
    int64_t last_beat;
    ev_timer timer;
};

/* Sends a heartbeat, and starts afresh. With 0, it tells the other end to expect no more. */
void heartbeat_set(struct heartbeat *heartbeat, int timeout);
/* For work that keeps this process from its event loop. */
void heartbeat_send_if_due(struct heartbeat *heartbeat);
