/* heartbeat_monitor.h - listens for each host's heartbeats, and gives up one that is silent for
 * host_timeout.
 *
 * TCP resends at doubling intervals, so an outage can silence a channel for twice its length. So
 * once half the time has gone, the head also tries to start a second agent on that host. If that
 * one finds the first running, it vouches for each end to the other, and both start counting anew.
 */
#pragma once

#include "launcher/head/backend/agent_link.h"

void watch_open(struct link *links, int count);
/* For a link that has become ready. */
void watch_begin(int host);
void watch_take_heartbeat(int host, struct wire_reader *body);
/* Turns a reading of a host's clock, just received, into one of ours. It is never too early. */
int64_t watch_convert_time(int host, int64_t reading);
bool watch_finds_silence(void);
/* Around a time in which this process may do nothing at all. */
void watch_pause(void);
void watch_resume(void);
/* message(), which may block, without seeming lost to the agents. */
void watch_message(const char *format, ...) PRINTF_LIKE(1);
void watch_close(void);
