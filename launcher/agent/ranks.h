/* ranks.h - starts, signals and outlives the processes of one job's ranks on this host.
 *
 * Each rank leads a process group of its own. Once all have exited and their output has ended,
 * whatever they left running is killed, and the head is sent any crashes and CONTROL_DONE.
 *
 * An orphan does not show which job it came from, so that last step kills every descendant of this
 * process. Jobs may therefore follow one another, but jobs that overlap would have to put it off
 * until the last of them ends. */
#pragma once

#include <sys/resource.h>

#include "launcher/agent/file_receiver.h"
#include "launcher/agent/pmi/pmi_service.h"
#include "launcher/agent/profile_relay.h"
#include "launcher/agent/rank_input.h"
#include "launcher/agent/rank_output.h"
#include "launcher/control/heartbeat.h"
#include "launcher/control/launch_message.h"

/* What the ranks are connected to. It must all outlive them. */
struct ranks_config {
    struct heartbeat *heartbeat; /* of the channel to the head */
    const struct launch_message *launch;
    struct rank_input *input;
    struct rank_output *output;
    struct pmi_service *pmi;
    const struct file_receiver *files; /* or NULL */
    int wait_table; /* the descriptor of common/wait_table.h; negative if there is none */
    struct profile_relay *profile; /* or NULL */
    bool is_fork;                  /* the agent is a fork of the head */
};

struct ranks;

/* Starts the ranks. If one cannot be started, it tells the head and starts no more. */
struct ranks *ranks_create(struct ranks_config config);
/* Kills whatever still runs. */
void ranks_destroy(struct ranks *ranks);

/* Takes what wait4 said of any child of this process. If that was a rank, it tells the head. */
void ranks_handle_exit(struct ranks *ranks, pid_t pid, int status, const struct rusage *usage);
/* Signals each rank's process group. `ending` says that the job is being ended, and that SIGKILL
 * will follow if need be. */
void ranks_signal(struct ranks *ranks, int signal, bool ending);
/* Answers CONTROL_ASK_STACKS. `pids` has each local rank's program, or 0 if that has exited. */
void ranks_send_stacks(struct ranks *ranks, const pid_t *pids);
/* Whether a rank, or a program that a rank's script has started, may still be at work. */
bool ranks_are_running(const struct ranks *ranks);
/* Returns 0 unless that rank is running. */
pid_t ranks_pid(const struct ranks *ranks, int local_rank);
