/* heartbeat.h - heartbeats on a channel, and a count of how long the other end has been silent.
 * Silence is counted in this process's own ticks and not by the clock, so time for which it was
 * itself stopped, or starved, is not held against the other end. */
#pragma once

#include "launcher/control/channel.h"

/* A silence of this many ticks is the whole timeout. */
enum { HEARTBEAT_TICKS = 20 };

/* The owner sets the first two fields, and clears the rest. The timer stops by itself once the
 * channel has closed, but must be stopped before the struct is freed. */
struct heartbeat {
    struct channel *channel;
    /* Called at each tick. The owner decides what a long silence means. */
    void (*on_tick)(struct heartbeat *heartbeat);

    int timeout;       /* seconds; 0 while it is stopped */
    int silent_ticks;  /* 1 if the other end was heard in the last tick; at most HEARTBEAT_TICKS */
    int64_t last_beat; /* when this end last sent one, by now_ns() */
    ev_timer timer;
};

/* Sends a heartbeat, and starts counting afresh. A timeout of 0 stops the ticks, and tells the
 * other end to expect no more heartbeats. */
void heartbeat_set(struct heartbeat *heartbeat, int timeout);
/* Call it often during work that keeps this process from its event loop. */
void heartbeat_send_if_due(struct heartbeat *heartbeat);
