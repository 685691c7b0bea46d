#include "launcher/agent/rank_states.h"

#include <stdio.h>

#include "common/procfs.h"
#include "common/wait_table.h"

/* A rank counts as polling if a call such as MPI_Test found nothing this recently. */
#define STILL_POLLING_NS NS_PER_SECOND

/* Returns the start of the rank's description, and fills in `wait` with the rest. `has_entries`
 * says that some rank here uses the wait table, and so that the job runs on Muster's library. */
static const char *state_of(const struct local_job *job, int local_rank,
                            const struct wait_table_entry *entry, bool has_entries,
                            struct wait_text *wait)
{
    pid_t pid = ranks_pid(job->ranks, local_rank);
    if (!pid)
        return "exited";
    if (procfs_status(pid).is_stopped)
        return "stopped";
    if (entry->state == WAIT_STATE_WAITING) {
        *wait = entry->wait;
        return "waiting in ";
    }
    if (*entry->polling_call && entry->polled_at > now_ns() - STILL_POLLING_NS) {
        snprintf(wait->before, sizeof wait->before, "%s", entry->polling_call);
        return "polling with ";
    }
    if (entry->state == WAIT_STATE_RUNNING)
        return "running, and not waiting in MPI";
    if (pmi_service_is_in_fence(job->pmi, local_rank))
        return "waiting for all ranks to start, or to finish";
    return has_entries || !pmi_service_is_in_use(job->pmi)
               ? "running, without having called MPI_Init"
               : "running or waiting; only Muster's library tells which";
}

void rank_states_report(struct channel *head, const struct local_job *job)
{
    int rank_count = job->launch.rank_count, wait_table = job->wait_table;
    struct wait_table_entry entry;
    bool has_entries = false;
    for (int i = 0; i < rank_count && !has_entries; i++)
        has_entries = wait_table_read(wait_table, i, &entry) && entry.state != WAIT_STATE_UNUSED;
    struct buffer *frame = channel_begin(head, CONTROL_STATES);
    for (int i = 0; i < rank_count; i++) {
        struct wait_text wait = { .peer_rank = WAIT_NO_PEER };
        if (!wait_table_read(wait_table, i, &entry))
            entry = (struct wait_table_entry){ .state = WAIT_STATE_UNUSED };
        const char *state = state_of(job, i, &entry, has_entries, &wait);
        char before[2 * sizeof wait.before];
        snprintf(before, sizeof before, "%s%s", state, wait.before);
        wire_put_text(frame, before);
        wire_put_u32(frame, (uint32_t)wait.peer_rank);
        wire_put_text(frame, wait.after);
    }
    channel_end(head);
}
