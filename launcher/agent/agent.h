/* agent.h - the process that starts and watches one host's ranks, at the head's command.
 * However the channel ends, the agent leaves no process behind. */
#pragma once

#include <stdbool.h>

/* `is_fork` says that this is a fork of the head. Returns the exit status. */
int agent_run(int in, int out, bool is_fork);
