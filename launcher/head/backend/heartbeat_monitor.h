/* heartbeat_monitor.h - exchanges heartbeats with each host, and gives up one that is silent for
 * host_timeout. It also learns each host's clock from them.
 *
 * It has a host attached again (reattach.h) when its stream breaks, and also once half of the
 * timeout has gone. TCP resends at doubling intervals, so an outage can silence a stream for twice
 * its length. */
#pragma once

#include "launcher/head/backend/agent_link.h"

/* A host is an index into `links`, which need not have started yet. */
struct heartbeat_monitor *heartbeat_monitor_create(struct agent_link *links, int count);
/* Accepts NULL. */
void heartbeat_monitor_destroy(struct heartbeat_monitor *monitor);

/* Starts the heartbeats on a link that has become ready. */
void heartbeat_monitor_begin(struct heartbeat_monitor *monitor, int host);
/* An agent that gets its CONTROL_LAUNCH has seen the end of every pause before that. */
void heartbeat_monitor_note_launch(struct heartbeat_monitor *monitor);
/* Takes a link's `broken` event. */
void heartbeat_monitor_note_broken(struct heartbeat_monitor *monitor, int host);
/* Returns when a host's ranks will be gone for want of a lease, by now_ns(). Returns 0 if the agent
 * may still be paused, and so may have no lease that runs out. */
int64_t heartbeat_monitor_lease_end(const struct heartbeat_monitor *monitor, int host);
/* Takes a CONTROL_HEARTBEAT. */
void heartbeat_monitor_take_heartbeat(struct heartbeat_monitor *monitor, int host,
                                      struct wire_reader *body);
/* Takes a CONTROL_SUSPENDED. A suspended host may be silent for any time. */
void heartbeat_monitor_note_suspended(struct heartbeat_monitor *monitor, int host,
                                      bool is_suspended);
/* Turns a reading of a host's clock, which has just arrived, into one of now_ns(). The result may
 * be late by the channel's least delay, but is never early. */
int64_t heartbeat_monitor_convert_time(struct heartbeat_monitor *monitor, int host,
                                       int64_t reading);

/* These accept NULL, for a job whose hosts are not known yet. */

/* Whether some host has gone silent, but has not been given up. */
bool heartbeat_monitor_finds_silence(const struct heartbeat_monitor *monitor);
/* Call these around a time in which the head may be blocked or stopped. Agents then expect no
 * heartbeats, and the time counts against no timer and no link's launch_timeout. */
void heartbeat_monitor_pause(struct heartbeat_monitor *monitor);
void heartbeat_monitor_resume(struct heartbeat_monitor *monitor);
