/* heartbeat_monitor.h - listens for each host's heartbeats, and gives up one that is silent for
 * host_timeout.
 *
 * TCP resends at doubling intervals, so an outage can silence a channel for twice its length. So
 * once half the time has gone, the head also tries to start a second agent on that host. If that
 * one finds the first running, it vouches for each end to the other, and both start counting anew.
 */
#pragma once

#include "launcher/head/backend/agent_link.h"

void heartbeat_monitor_open(struct agent_link *links, int count);
/* For a link that has become ready. */
void heartbeat_monitor_begin(int host);
void heartbeat_monitor_take_heartbeat(int host, struct wire_reader *body);
/* Turns a reading of a host's clock, just received, into one of ours. It is never too early. */
int64_t heartbeat_monitor_convert_time(int host, int64_t reading);
bool heartbeat_monitor_finds_silence(void);
/* Around a time in which this process may do nothing at all. */
void heartbeat_monitor_pause(void);
void heartbeat_monitor_resume(void);
/* message(), which may block, without seeming lost to the agents. */
void heartbeat_monitor_message(const char *format, ...) PRINTF_LIKE(1);
void heartbeat_monitor_close(void);
