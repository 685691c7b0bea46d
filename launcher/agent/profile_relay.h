/* profile_relay.h - makes this host's common/profile_table.h, and sends the head what the ranks
 * have recorded there: their events while they run (trace_relay.h), and their counts at the end. */
#pragma once

#include "launcher/control/channel.h"
#include "launcher/control/launch_message.h"

/* Returns how long the wait table's file must be to hold the records, or 0 if none are wanted. */
size_t profile_relay_file_size(const struct launch_message *launch);
/* Returns NULL if the job wants no records, or after reporting a failure to the head. The other
 * functions accept NULL. `wait_table` is a descriptor or -errno. */
struct profile_relay *profile_relay_create(struct channel *head,
                                           const struct launch_message *launch, int wait_table);
void profile_relay_destroy(struct profile_relay *relay);

void profile_relay_note_exit(struct profile_relay *relay, int local_rank);
/* Call it when the ranks are sent SIGKILL, after which the head will not wait long. */
void profile_relay_hurry(struct profile_relay *relay);
/* Takes a CONTROL_TRACE_TAKEN. */
void profile_relay_acknowledge(struct profile_relay *relay, struct wire_reader *body);
/* Once the ranks have ended, call it after each event, until it says that all has been sent. */
bool profile_relay_finish(struct profile_relay *relay);
