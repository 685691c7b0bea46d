/* reattach.h - gives a link a new stream to its running agent (agent/attach.h).
 *
 * It starts second agents on the host, called probes, until one has relayed the first agent's
 * CONTROL_RESUME. The link then takes over that probe's stream. A stream that has only stalled is
 * kept until then, since it may recover where a new connection would be refused. */
#pragma once

#include "launcher/control/heartbeat.h"
#include "launcher/head/backend/agent_link.h"

enum { REATTACH_PROBES = 4 };

/* The owner sets the first two fields, and clears the rest. */
struct reattach {
    struct agent_link *link;
    void (*on_attached)(struct reattach *reattach);

    struct agent_link *probes; /* REATTACH_PROBES of them; NULL until they are needed */
    int tries, refusals;
    bool shares_connection; /* The next probe may use one that is open, such as ssh's master. */
    double patience, pause; /* seconds until the next probe, if the last one hangs or fails */
    ev_tstamp last_try_at;  /* A longer pause would outlast the timeout. */
    ev_timer timer;
};

/* Starts a probe now, and more until the heartbeat's timeout. If probing is under way for a link
 * that still has a stream, it only goes on. */
void reattach_begin(struct reattach *reattach, const struct heartbeat *heartbeat);
void reattach_stop(struct reattach *reattach);
/* Do not call it from one of a link's events. */
void reattach_free(struct reattach *reattach);
