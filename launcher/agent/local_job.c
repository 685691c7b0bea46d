#include "launcher/agent/local_job.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/procfs.h"
#include "common/wait_table.h"
#include "launcher/agent/quiescence_watch.h"
#include "launcher/agent/rank_states.h"

static void log_for_rank(void *output, int local_rank, enum stream stream,
                         const struct buffer *text)
{
    rank_output_insert(output, local_rank, stream, text);
}

static void take_last_output(void *output, int local_rank)
{
    rank_output_take_last(output, local_rank);
}

struct local_job *local_job_create(struct heartbeat *heartbeat, struct launch_message launch,
                                   const struct file_receiver *files, bool is_fork)
{
    struct local_job *job = alloc_zeroed(1, sizeof *job);
    job->launch = launch;
    job->input = rank_input_create(heartbeat->channel);
    job->output = rank_output_create(heartbeat->channel, launch.rank_count);
    /* If this fails the job still runs, and a hang report only says less. */
    job->wait_table = wait_table_create(launch.rank_count, profile_relay_file_size(&launch));
    job->profile = profile_relay_create(heartbeat->channel, &job->launch, job->wait_table);
    job->pmi = pmi_service_create(
        heartbeat->channel, &job->launch,
        (struct pmi_output){ job->output, log_for_rank, take_last_output }, job->wait_table);
    job->ranks = ranks_create((struct ranks_config){
        .heartbeat = heartbeat,
        .launch = &job->launch,
        .input = job->input,
        .output = job->output,
        .pmi = job->pmi,
        .wait_table = job->wait_table,
        .profile = job->profile,
        .files = files,
        .is_fork = is_fork,
    });
    job->states = rank_states_create(heartbeat->channel, job);
    job->quiescence =
        quiescence_watch_create(heartbeat->channel, job->wait_table, launch.rank_count);
    return job;
}

/* The program may have ended, or have an id of another namespace. */
pid_t local_job_program_pid(const struct local_job *job, int local_rank)
{
    pid_t pid = ranks_pid(job->ranks, local_rank);
    struct wait_table_entry entry;
    return pid && wait_table_read(job->wait_table, local_rank, &entry) && entry.pid != pid &&
                   procfs_descends_from(entry.pid, pid)
               ? entry.pid
               : pid;
}

void local_job_send_stacks(const struct local_job *job)
{
    pid_t *pids = alloc_zeroed((size_t)job->launch.rank_count, sizeof *pids);
    for (int i = 0; i < job->launch.rank_count; i++)
        pids[i] = local_job_program_pid(job, i);
    ranks_send_stacks(job->ranks, pids);
    free(pids);
}

void local_job_destroy(struct local_job *job)
{
    if (!job)
        return;
    quiescence_watch_destroy(job->quiescence);
    rank_states_destroy(job->states);
    ranks_destroy(job->ranks);
    profile_relay_destroy(job->profile);
    pmi_service_destroy(job->pmi);
    if (job->wait_table >= 0)
        close(job->wait_table);
    rank_output_destroy(job->output);
    rank_input_destroy(job->input);
    launch_message_free(&job->launch);
    free(job);
}
