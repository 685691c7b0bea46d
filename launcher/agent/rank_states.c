#include "launcher/agent/rank_states.h"

#include <stdio.h>

#include "common/procfs.h"
#include "common/wait_table.h"
#include "launcher/agent/pmi/pmi1_service.h"
#include "launcher/agent/pmi/pmi_service.h"
#include "launcher/agent/ranks.h"

#define STILL_POLLING_NS NS_PER_SECOND

static const char *state_of(int local_rank, const struct wait_table_entry *entry, bool has_entries,
                            struct wait_text *wait)
{
    pid_t pid = ranks_pid(local_rank);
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
    if (pmi1_service_is_in_fence(local_rank))
        return "waiting for all ranks to start, or to finish";
    return has_entries || !pmi_service_is_in_use()
               ? "running, without having called MPI_Init"
               : "running or waiting; only Muster's library tells which";
}

void rank_states_report(struct channel *head, int rank_count, int wait_table)
{
    struct wait_table_entry entry;
    bool has_entries = false;
    for (int i = 0; i < rank_count && !has_entries; i++)
        has_entries = wait_table_read(wait_table, i, &entry) && entry.state != WAIT_STATE_UNUSED;
    struct buffer *frame = channel_begin(head, CONTROL_STATES);
    for (int i = 0; i < rank_count; i++) {
        struct wait_text wait = { .peer = WAIT_NO_PEER };
        if (!wait_table_read(wait_table, i, &entry))
            entry = (struct wait_table_entry){ .state = WAIT_STATE_UNUSED };
        const char *state = state_of(i, &entry, has_entries, &wait);
        char before[2 * sizeof wait.before];
        snprintf(before, sizeof before, "%s%s", state, wait.before);
        wire_put_text(frame, before);
        wire_put_u32(frame, (uint32_t)wait.peer);
        wire_put_text(frame, wait.after);
    }
    channel_end(head);
}
