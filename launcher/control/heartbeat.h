/* heartbeat.h - heartbeats on a channel, and a count of how long the other end has been silent.
 * Silence is counted in this process's own ticks and not by the clock, so time for which it was
 * itself stopped, or starved, is not held against the other end.
 *
 * Silence alone cannot tell the head when a lost host's ranks are gone: the agent may still hear
 * the head, or hear frames that were long on their way. So before a job may restart, the head
 * grants leases. It echoes the agent's count of ticks, and the agent ends its ranks once it has
 * ticked HEARTBEAT_LEASE_TICKS times since the count that was last echoed. */
#pragma once

#include "launcher/control/channel.h"

/* A silence of this many ticks is the whole timeout. */
enum { HEARTBEAT_TICKS = 20 };
/* An echo is up to a tick late at each end, and the head may attach again in the last tick. */
enum { HEARTBEAT_LEASE_TICKS = HEARTBEAT_TICKS + 4 };

/* The owner sets the first three fields, and clears the rest. The timer stops by itself once the
 * channel has closed, but must be stopped before the struct is freed. */
struct heartbeat {
    struct channel *channel;
    /* Called at each tick. The owner decides what a long silence means. */
    void (*on_tick)(struct heartbeat *heartbeat);
    bool grants_lease;

    int64_t ticks, peer_ticks;
    int64_t lease_ends; /* in ticks; or 0 if the other end grants none */
    int timeout;        /* seconds; 0 while it is stopped */
    int silent_ticks;   /* 1 if the other end was heard in the last tick; at most HEARTBEAT_TICKS */
    int64_t last_beat;  /* when this end last sent one, by now_ns() */
    ev_timer timer;
};

/* Sends a heartbeat, and starts counting afresh. A timeout of 0 stops the ticks, and tells the
 * other end to expect no more heartbeats. */
void heartbeat_set(struct heartbeat *heartbeat, int timeout);
/* Takes a CONTROL_HEARTBEAT. Returns its timeout, and sets `*sent_at` by the sender's clock. */
int heartbeat_take(struct heartbeat *heartbeat, struct wire_reader *body, int64_t *sent_at);
/* Call it often during work that keeps this process from its event loop. */
void heartbeat_send_if_due(struct heartbeat *heartbeat);
