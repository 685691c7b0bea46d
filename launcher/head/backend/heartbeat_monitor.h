/* heartbeat_monitor.h - exchanges heartbeats with each host, and gives up one that is silent for
 * host_timeout. It also learns each host's clock from them.
 *
 * TCP resends at doubling intervals, so an outage can silence a channel for twice its length. Once
 * half of the timeout has gone, the head therefore probes the host by starting a second agent there
 * on a fresh connection (CONTROL_CHECK_AGENT). If that agent finds the first one running, it tells
 * each end that the other is alive, and both start counting anew. */
#pragma once

#include "launcher/head/backend/agent_link.h"

/* A host is an index into `links`, which need not have started yet. */
struct heartbeat_monitor *heartbeat_monitor_create(struct agent_link *links, int count);
/* Accepts NULL. */
void heartbeat_monitor_destroy(struct heartbeat_monitor *monitor);

/* Starts the heartbeats on a link that has become ready. */
void heartbeat_monitor_begin(struct heartbeat_monitor *monitor, int host);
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
