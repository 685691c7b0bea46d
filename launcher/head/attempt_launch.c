/* attempt_launch.c - places an attempt's ranks, sends the hosts their files, and launches. */
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <string.h>

#include "common/alloc.h"
#include "launcher/head/attempt_state.h"
#include "launcher/head/service/launch_builder.h"
#include "launcher/os/status.h"
#include "launcher/plan/display.h"
#include "launcher/plan/gpus.h"

void attempt_fail_to_write(struct attempt *attempt, int error)
{
    struct outcome *outcome = &attempt->result.outcome;
    if (error == EPIPE) /* As with `mpirun ... | head`, this needs no message. */
        outcome_fail(outcome, "output", STATUS_SIGNAL_BASE + SIGPIPE, NULL);
    else
        outcome_fail(outcome, "output", STATUS_FAILED, "cannot write the job's output: %s",
                     strerror(error));
}

/* Shows the placement, as far as the options ask for it. Returns false if that fails. */
static bool display(struct attempt *attempt)
{
    const struct job *job = attempt->job;
    bool may_block = job->shows_map || job->shows_hosts || job->shows_bindings;
    if (may_block)
        heartbeat_monitor_pause(attempt->monitor);
    int rc = display_placement(job, &attempt->result.placement);
    if (rc < 0)
        attempt_fail_to_write(attempt, -rc);
    if (may_block)
        heartbeat_monitor_resume(attempt->monitor);
    return rc == 0;
}

static bool needs_gpus(const struct job *job)
{
    return job->gpus_per_rank && !job->dry_run;
}

bool attempt_place_ranks(struct attempt *attempt)
{
    struct cause cause;
    if (placement_plan(attempt->job, attempt->host_infos, &attempt->result.placement, &cause) == 0)
        return needs_gpus(attempt->job) || display(attempt);
    outcome_fail(&attempt->result.outcome, "usage", STATUS_USAGE, "%s", cause.text);
    return false;
}

/* A host that states no slots has one for each core, or one if it has not been contacted. */
static void count_slots(struct attempt *attempt)
{
    struct job *job = attempt->job;
    const struct placement *placement = &attempt->result.placement;
    long total = 0;
    for (int h = 0; h < job->hosts.count; h++) {
        int slots = placement->slots_on[h];
        slots = slots == UNSTATED ? max_int(attempt->links[h].cores, 1) : slots;
        total += job->hosts.items[h]->counted_slots = placement_skips(job, h) ? 0 : slots;
    }
    job->slot_count = max_int(total < INT_MAX ? (int)total : INT_MAX, placement->size);
}

static void ask_for_gpus(struct attempt *attempt)
{
    const struct job *job = attempt->job;
    const struct placement *placement = &attempt->result.placement;
    attempt->owes_gpus = alloc_zeroed((size_t)job->hosts.count, sizeof(bool));
    for (int h = 0; h < job->hosts.count; h++) {
        attempt->owes_gpus[h] = placement->ranks_on[h] > 0;
        attempt->awaited += attempt->owes_gpus[h];
    }
    launch_builder_send(job, placement, attempt->links, false, CONTROL_LIST_GPUS);
}

static void launch(struct attempt *attempt)
{
    const struct job *job = attempt->job;
    struct job_result *result = &attempt->result;
    const struct placement *placement = &result->placement;
    struct agent_link *links = attempt->links;
    struct cause cause;
    ASSERT(!attempt->launched);
    bool swaps = attempt->swaps_library;
    if (!job->dry_run && output_create(job, placement, links, &attempt->shared->files,
                                       &attempt->output, &cause) < 0) {
        outcome_fail(&result->outcome, "output", STATUS_FAILED, "%s", cause.text);
        return;
    }
    for (int h = 0; h < job->hosts.count; h++) {
        attempt->awaited_starts += placement->ranks_on[h] > 0;
        if (!placement->ranks_on[h] || job->dry_run)
            agent_link_release(&links[h]);
    }
    if (job->dry_run)
        return;
    attempt->launched = result->has_launched = true;
    attempt->has_aborted = alloc_zeroed((size_t)placement->size, sizeof(bool));
    if (job->summary)
        result->exits = alloc_zeroed((size_t)placement->size, sizeof *result->exits);
    if (job->profiles || job->trace)
        result->profile = profile_report_create(job, placement);
    stopping_note_launch(attempt->stopping);
    heartbeat_monitor_note_launch(attempt->monitor);
    launch_builder_send(job, placement, links, swaps, CONTROL_LAUNCH);
    if (attempt->remote->ops->watch_hosts)
        attempt->remote->ops->watch_hosts(attempt->remote);
    attempt->rpc_server = rpc_server_create(&attempt->shared->rpcs, job, placement, links);
    attempt->input = input_create(job, placement, links, attempt->output);
    attempt->stack_report = stack_report_create(job, placement, links, attempt->output);
    attempt->hang_report =
        hang_report_create(job, placement, links, attempt->output, attempt->stack_report);
    attempt->deadlock = deadlock_create((struct deadlock_config){
        job, placement, links, attempt->output, attempt->hang_report, &result->outcome });
    attempt->library_report = library_report_create(job, swaps, &result->outcome, attempt->output);
}

static void on_unreadable_file(void *outcome, const char *text)
{
    outcome_fail(outcome, "start", STATUS_CANNOT_RUN, "%s", text);
}

/* Launches at once if no host needs any. */
static void send_files(struct attempt *attempt)
{
    const struct job *job = attempt->job;
    struct job_result *result = &attempt->result;
    struct cause cause;
    int swaps = launch_builder_choose_library(attempt->links, job->hosts.count, &cause);
    if (swaps < 0) {
        outcome_fail(&result->outcome, "usage", STATUS_USAGE, "%s", cause.text);
        return;
    }
    attempt->swaps_library = swaps;
    if (!job->dry_run) {
        attempt->file_sender =
            file_sender_create(job, &result->placement, &attempt->preload, swaps, attempt->links,
                               on_unreadable_file, &result->outcome);
        attempt->awaited = file_sender_awaited(attempt->file_sender);
    }
    if (!attempt->awaited && !attempt_has_failed(attempt))
        launch(attempt);
}

void attempt_count_answer(struct attempt *attempt)
{
    ASSERT(attempt->awaited > 0);
    if (--attempt->awaited > 0 || attempt_has_failed(attempt))
        return;
    if (!attempt->result.placement.size && !attempt_place_ranks(attempt))
        return;
    count_slots(attempt);
    if (attempt->file_sender)
        launch(attempt);
    else if (needs_gpus(attempt->job) && !attempt->owes_gpus)
        ask_for_gpus(attempt);
    else if (!needs_gpus(attempt->job) || display(attempt))
        send_files(attempt);
}

void attempt_on_host_info(struct attempt *attempt, int host, struct wire_reader *body)
{
    if ((body->failed = !attempt->host_infos || attempt->host_infos[host].topology.cpus))
        return;
    host_info_decode(body, &attempt->host_infos[host]);
    if (!body->failed)
        attempt_count_answer(attempt);
}

void attempt_on_gpus(struct attempt *attempt, int host, struct wire_reader *body)
{
    struct job_result *result = &attempt->result;
    if ((body->failed = !attempt->owes_gpus || !attempt->owes_gpus[host]))
        return;
    attempt->owes_gpus[host] = false;
    struct cause cause;
    int rc = gpus_place(attempt->job, &result->placement, host, body, &cause);
    if (body->failed)
        return;
    if (rc < 0) {
        int status = rc == -ENODEV ? STATUS_CANNOT_RUN : STATUS_USAGE;
        int ranks = result->placement.ranks_on[host], gpus = ranks * attempt->job->gpus_per_rank;
        const char *name = attempt->links[host].host->name;
        outcome_blame(&result->outcome, (struct failure){ "start", status, -1, .host = name },
                      "cannot find %d GPU%s for %d rank%s on %s: %s", gpus, gpus == 1 ? "" : "s",
                      ranks, ranks == 1 ? "" : "s", name, cause.text);
    }
    attempt_count_answer(attempt);
}
