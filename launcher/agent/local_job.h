/* local_job.h - the part of one job that runs on this host: its ranks, and all that serves them. */
#pragma once

#include "launcher/agent/ranks.h"

struct local_job {
    struct launch_message launch;
    struct pmi_service *pmi;
    struct rank_input *input;
    struct rank_output *output;
    int wait_table; /* the descriptor of common/wait_table.h; negative if there is none */
    struct profile_relay *profile; /* NULL without --profile or --trace */
    struct ranks *ranks;
    struct rank_states *states;
    struct quiescence_watch *quiescence;
};

/* Takes over `launch`, and starts the ranks. Failures go to the head, on the heartbeat's channel.
 * The caller reaps this process's children, and passes each to ranks_handle_exit. */
struct local_job *local_job_create(struct heartbeat *heartbeat, struct launch_message launch,
                                   const struct file_receiver *files, bool is_fork);
/* Returns the id of a rank's MPI program, which may be a wrapper's child. Failing that it returns
 * the rank's own, or 0 if that has exited. */
pid_t local_job_program_pid(const struct local_job *job, int local_rank);
/* Answers CONTROL_ASK_STACKS. */
void local_job_send_stacks(const struct local_job *job);
/* Kills whatever still runs. */
void local_job_destroy(struct local_job *job);
