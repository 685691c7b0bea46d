/* trace_relay.h - turns the events in the ranks' rings into JSON, and sends that to the head.
 *
 * One frame is on its way at a time, so a slow disk or link fills only the rings. The head answers
 * each with the time in its trace, and the quickest round trip gives the offset of the two clocks.
 */
#pragma once

#include "launcher/agent/tick_clock.h"
#include "launcher/control/channel.h"
#include "launcher/control/launch_message.h"

/* It borrows all of these. `records` is by local rank. profile_relay.h describes the others. */
struct trace_relay *trace_relay_create(struct channel *head, const struct launch_message *launch,
                                       struct profile_record **records, struct tick_clock *clock);
/* Accepts NULL. */
void trace_relay_destroy(struct trace_relay *relay);
void trace_relay_hurry(struct trace_relay *relay);
void trace_relay_acknowledge(struct trace_relay *relay, struct wire_reader *body);
bool trace_relay_finish(struct trace_relay *relay);
