#include "launcher/head/restart.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/os/status.h"

#define PASSING_CAUSES                                                                             \
    "host preempted network out_of_memory exit signal abort no_finalize early_finalize deadlock"

/* An attempt that fails sooner than this has probably made no progress. */
#define QUICK_NS (10 * NS_PER_SECOND)

/* Later attempts ask for the counts that the first one got, whatever hosts are listed by then. */
static void fix_shape(struct restart *restart, struct job *job, const struct placement *placement)
{
    job->full_size = placement->size;
    for (int i = 0; i < job->section_count; i++)
        job->sections[i].rank_count = 0;
    for (int rank = 0; rank < placement->size; rank++) {
        int host = placement->ranks[rank].host, ranks = placement->ranks_on[host];
        int beyond = placement->slots_on[host] == UNSTATED ? 0 : ranks - placement->slots_on[host];
        job->sections[placement->ranks[rank].section].rank_count++;
        restart->most_on_host = max_int(restart->most_on_host, ranks);
        restart->most_beyond_slots = max_int(restart->most_beyond_slots, beyond);
    }
}

static void note_placement(struct restart *restart, struct job *job, const struct placement *plan)
{
    restart->last_size = plan->size;
    for (int h = 0; h < job->hosts.count; h++) {
        struct host_history *history = &job->hosts.items[h]->history;
        history->ranks = plan->ranks_on[h];
        history->slots = max_int(history->slots, plan->slots_on[h] == UNSTATED ? plan->ranks_on[h]
                                                                               : plan->slots_on[h]);
    }
}

static void back_off(struct restart *restart, int64_t ranks_gone_at)
{
    double longest = (double)setting_number(SETTING_RESTART_BACKOFF);
    double pause = now_ns() - restart->begun_at < QUICK_NS ? restart->pause : 0;
    pause = pause < longest ? pause : longest;
    restart->pause = pause > 0 ? 2 * pause : 1;
    int64_t over_at = now_ns() + (int64_t)(pause * NS_PER_SECOND);
    restart->not_before = over_at > ranks_gone_at ? over_at : ranks_gone_at;
}

/* A shell or the loader exits like this when it cannot run the program. */
static bool may_pass(const struct failure *failure)
{
    return failure->cause && text_has_word(PASSING_CAUSES, failure->cause) &&
           !(text_has_word("exit", failure->cause) &&
             (failure->status == STATUS_NOT_FOUND || failure->status == STATUS_CANNOT_RUN));
}

bool restart_prepare(struct restart *restart, struct job *job, const struct job_result *result)
{
    const struct outcome *outcome = &result->outcome;
    /* If the last failure is still unannounced, this attempt has waited for its hosts in vain. */
    if (job->restart_count == job->max_restarts || !may_pass(&outcome->failure) ||
        result->forbids_restart || outcome->interrupt ||
        (job->timeout && job->seconds_spent >= job->timeout) || restart->why ||
        !(result->has_launched || job->restart_count))
        return false;
    if (job->restart_count++ == 0)
        fix_shape(restart, job, &result->placement);
    if (result->has_launched)
        note_placement(restart, job, &result->placement);
    back_off(restart, result->ranks_gone_at);
    struct buffer why = { 0 };
    buffer_printf(&why, "%s", outcome->failure.report ? outcome->failure.report : "the job failed");
    for (size_t i = 0; i < COUNT_OF(outcome->remarks) && outcome->remarks[i]; i++)
        buffer_printf(&why, "; %s", outcome->remarks[i]);
    restart->why = why.memory;
    return true;
}

void restart_announce(struct restart *restart, struct job *job, int size, const char *note)
{
    struct cause change = { "" };
    if (size != restart->last_size) {
        job->sections[0].rank_count = size; /* Only a job of one section can shrink. */
        cause_set(&change, 0, ", with %d rank%s instead of %d", size, size == 1 ? "" : "s",
                  restart->last_size);
    }
    message("%s; restart %d of %d%s%s%s", restart->why, job->restart_count, job->max_restarts,
            change.text, *note ? ", on the hosts as last listed: " : "", note);
    free(restart->why);
    restart->why = NULL;
    restart->last_size = size;
    restart->begun_at = now_ns();
}
