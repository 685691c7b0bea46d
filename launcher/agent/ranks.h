/* ranks.h - the life of this host's rank processes. Each leads a process group of its own.
 * Once they have ended and their output is sent, whatever they left behind is killed and the head
 * is sent CONTROL_DONE. */
#pragma once

#include "launcher/control/heartbeat.h"
#include "launcher/control/launch_message.h"

void ranks_start(struct heartbeat *head, const struct launch_message *launch, bool is_fork,
                 int wait_table);
/* Returns 0 unless it is running. */
pid_t ranks_pid(int local_rank);
/* Signals each rank's process group. `ending` says that SIGKILL will follow if need be. */
void ranks_signal(int signal, bool ending);
/* Kills whatever still runs. */
void ranks_close(void);
