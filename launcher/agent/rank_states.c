#include "launcher/agent/rank_states.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/procfs.h"
#include "common/wait_table.h"

/* A rank counts as polling if a call such as MPI_Test found nothing this recently. */
#define STILL_POLLING_NS NS_PER_SECOND
/* It is no round number, so that it does not keep step with a program's own period. */
#define SAMPLE_SECONDS 0.0067

enum { SAMPLES = 32 };

typedef char rank_samples[SAMPLES][WAIT_CALL_SIZE];

struct rank_states {
    struct channel *head;
    const struct local_job *job;
    ev_timer timer;
    rank_samples *calls; /* by local rank; NULL unless sampling is under way */
    int taken;
};

/* Returns the call that was seen most often, and counts the samples that were in any. */
static const char *commonest_call(rank_samples calls, int *in_mpi)
{
    const char *commonest = "";
    for (int i = 0, most = 0; i < SAMPLES; i++) {
        int count = 0;
        for (int j = i; *calls[i] && j < SAMPLES; j++)
            count += strcmp(calls[i], calls[j]) == 0;
        *in_mpi += count > 0;
        commonest = count > most ? calls[i] : commonest;
        most = max_int(most, count);
    }
    return commonest;
}

/* Returns the start of the rank's description, and fills in `wait` with the rest. `has_entries`
 * says that some rank here uses the wait table, and so that the job runs on Muster's library. */
static const char *state_of(const struct rank_states *states, int local_rank, pid_t pid,
                            const struct wait_table_entry *entry, bool has_entries,
                            struct wait_text *wait)
{
    if (!pid)
        return "exited";
    if (procfs_status(pid).is_stopped)
        return "stopped";
    if (entry->state == WAIT_STATE_WAITING) {
        *wait = entry->wait;
        return "waiting in ";
    }
    int in_mpi = 0;
    const char *call = commonest_call(states->calls[local_rank], &in_mpi);
    snprintf(wait->before, sizeof wait->before, "MPI_%s", call);
    bool is_polling = *entry->polling_call && entry->polled_at > now_ns() - STILL_POLLING_NS;
    if (2 * in_mpi >= SAMPLES && !(is_polling && strcmp(entry->polling_call, wait->before) == 0))
        return "in MPI most of the time, mainly in ";
    snprintf(wait->before, sizeof wait->before, "%s", is_polling ? entry->polling_call : "");
    if (is_polling)
        return "polling with ";
    if (entry->state == WAIT_STATE_RUNNING)
        return in_mpi ? "running, mostly outside MPI" : "running, and not waiting in MPI";
    if (pmi_service_is_in_fence(states->job->pmi, local_rank))
        return "waiting for all ranks to start, or to finish";
    return has_entries || !pmi_service_is_in_use(states->job->pmi)
               ? "running, without having called MPI_Init"
               : "running or waiting; only Muster's library tells which";
}

static struct wait_table_entry entry_of(const struct local_job *job, int local_rank)
{
    struct wait_table_entry entry;
    return wait_table_read(job->wait_table, local_rank, &entry)
               ? entry
               : (struct wait_table_entry){ .state = WAIT_STATE_UNUSED };
}

static void send_states(const struct rank_states *states)
{
    const struct local_job *job = states->job;
    bool has_entries = false;
    for (int i = 0; i < job->launch.rank_count && !has_entries; i++)
        has_entries = entry_of(job, i).pid;
    struct buffer *frame = channel_begin(states->head, CONTROL_STATES);
    for (int i = 0; i < job->launch.rank_count; i++) {
        struct wait_text wait = { .peer_rank = WAIT_NO_PEER };
        struct wait_table_entry entry = entry_of(job, i);
        pid_t pid = local_job_program_pid(job, i);
        const char *state = state_of(states, i, pid, &entry, has_entries, &wait);
        bool is_quiescent = entry.state == WAIT_STATE_WAITING && *wait.before &&
                            entry.quiescent_until > now_ns() - 3 * NS_PER_SECOND;
        char before[2 * sizeof wait.before], after[sizeof wait.after + sizeof entry.unreceived];
        snprintf(before, sizeof before, "%s%s", state, wait.before);
        snprintf(after, sizeof after, "%s%s", wait.after, is_quiescent ? entry.unreceived : "");
        wire_put_u32(frame, (uint32_t)pid);
        wire_put_text(frame, before);
        wire_put_u32(frame, (uint32_t)wait.peer_rank);
        wire_put_text(frame, after);
    }
    channel_end(states->head);
}

static void stop_sampling(struct rank_states *states)
{
    ev_timer_stop(EV_DEFAULT, &states->timer);
    free(states->calls);
    states->calls = NULL;
}

static void take_sample(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct rank_states *states = CONTAINER_OF(timer, struct rank_states, timer);
    for (int i = 0; i < states->job->launch.rank_count; i++)
        memcpy(states->calls[i][states->taken], entry_of(states->job, i).call, WAIT_CALL_SIZE);
    if (++states->taken < SAMPLES)
        return;
    send_states(states);
    stop_sampling(states);
}

struct rank_states *rank_states_create(struct channel *head, const struct local_job *job)
{
    struct rank_states *states = alloc_zeroed(1, sizeof *states);
    *states = (struct rank_states){ .head = head, .job = job };
    ev_timer_init(&states->timer, take_sample, 0, SAMPLE_SECONDS);
    return states;
}

void rank_states_destroy(struct rank_states *states)
{
    stop_sampling(states);
    free(states);
}

void rank_states_begin(struct rank_states *states)
{
    if (states->calls)
        return;
    states->calls = alloc_zeroed((size_t)states->job->launch.rank_count, sizeof *states->calls);
    states->taken = 0;
    ev_timer_again(EV_DEFAULT, &states->timer);
}
