/* agent.h - the process that starts and watches one host's ranks, at the head's command.
 *
 * It greets the head, and answers what the head needs to know to place the ranks. On CONTROL_LAUNCH
 * it makes a local_job, and from then on it passes each frame to the part of that which it
 * concerns. It runs until the channel closes or goes silent, and then leaves no process behind.
 * A broken stream closes the channel only if the head will not attach again (attach.h).
 *
 * What belongs to the whole process is here: the event loop, and reaping children. */
#pragma once

#include <stdbool.h>

#include "launcher/agent/connect.h"

/* `is_fork` says that this process is a fork of the head, and so is on its host and has its
 * environment. Returns the exit status. */
int agent_run(struct head_connection head, bool is_fork);
