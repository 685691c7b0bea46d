#include "launcher/head/attempt.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "launcher/head/backend/heartbeat_monitor.h"
#include "launcher/head/backend/pending_hosts.h"
#include "launcher/head/host_search.h"
#include "launcher/head/report/deadlock.h"
#include "launcher/head/report/hang_report.h"
#include "launcher/head/report/library_report.h"
#include "launcher/head/report/stack_report.h"
#include "launcher/head/report/withheld.h"
#include "launcher/head/service/file_sender.h"
#include "launcher/head/service/launch_builder.h"
#include "launcher/head/service/rpc_server.h"
#include "launcher/head/service/trace_file.h"
#include "launcher/head/stdio/input.h"
#include "launcher/head/stdio/output.h"
#include "launcher/head/stopping.h"
#include "launcher/os/process.h"
#include "launcher/os/status.h"
#include "launcher/plan/display.h"
#include "launcher/plan/gpus.h"
#include "pmi/client.h"

/* Each group of fields is zero until the attempt gets that far. */
struct attempt {
    /* From its creation */
    struct job *job;
    struct attempt_shared *shared;
    struct host_search search; /* used only by a restart */
    struct job_result result;
    struct backend *local, *remote;
    struct preload preload;
    bool needs_start;

    /* From its start */
    struct stopping *stopping;
    int64_t suspended_at;

    /* Once the hosts are known. The arrays have an entry for each. */
    struct agent_link *links;
    struct host_info *host_infos;    /* NULL if the hosts are not asked for it */
    bool *owes_gpus;                 /* NULL until the hosts are asked for their GPUs */
    struct file_sender *file_sender; /* NULL until the ranks are placed */
    bool swaps_library;
    struct heartbeat_monitor *monitor;
    struct pending_hosts *pending_hosts;
    int awaited;    /* hosts whose answer is needed before the next step towards the launch */
    int open_links; /* those that have started and not ended */

    /* From the launch */
    bool launched;
    struct output *output;
    struct input *input;
    struct rpc_server *rpc_server;
    struct hang_report *hang_report;
    struct deadlock *deadlock;
    struct stack_report *stack_report;
    struct library_report *library_report;
    bool *has_aborted;  /* by rank */
    int awaited_starts; /* hosts that have ranks, and have yet to send CONTROL_ALL_STARTED */
};

static bool has_failed(const struct attempt *attempt)
{
    return outcome_has_failed(&attempt->result.outcome);
}

static int host_of(const struct agent_link *link)
{
    return (int)(link - ((const struct attempt *)link->owner)->links);
}

/* Reporting */

/* stderr may block for any time, and the agents must not take that for the head's death. */
static void print_progress(struct attempt *attempt, const char *text)
{
    bool may_block = poll(&(struct pollfd){ STDERR_FILENO, POLLOUT, 0 }, 1, 0) <= 0;
    if (may_block)
        heartbeat_monitor_pause(attempt->monitor);
    message("%s", text);
    if (may_block)
        heartbeat_monitor_resume(attempt->monitor);
}

/* Says what the ranks are doing, or what the launch is waiting for. */
static void show_states(struct attempt *attempt)
{
    if (attempt->launched) {
        hang_report_begin(attempt->hang_report);
        return;
    }
    if (!attempt->remote) {
        host_search_report(&attempt->search);
        return;
    }
    const char *unfound = attempt->remote->awaited.text;
    char *pending =
        pending_hosts_list(attempt->links, attempt->links ? attempt->job->hosts.count : 0);
    char *text = alloc_format("no rank has started%s%s%s%s",
                              attempt->file_sender ? "; files are being copied to the hosts" : "",
                              *pending || *unfound ? "; waiting for " : "", pending, unfound);
    print_progress(attempt, text);
    free(text);
    free(pending);
}

static void fail_to_write(struct attempt *attempt, int error)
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
        fail_to_write(attempt, -rc);
    if (may_block)
        heartbeat_monitor_resume(attempt->monitor);
    return rc == 0;
}

/* Placing and launching the ranks */

static bool needs_gpus(const struct job *job)
{
    return job->gpus_per_rank && !job->dry_run;
}

/* Returns false on failure. A placement that lacks its GPUs is displayed later. */
static bool place_ranks(struct attempt *attempt)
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
    if (!attempt->awaited && !has_failed(attempt))
        launch(attempt);
}

/* Counts a host's hello, host_info, GPUs or stored files. With the last of them, takes the next
 * step. */
static void count_answer(struct attempt *attempt)
{
    ASSERT(attempt->awaited > 0);
    if (--attempt->awaited > 0 || has_failed(attempt))
        return;
    if (!attempt->result.placement.size && !place_ranks(attempt))
        return;
    count_slots(attempt);
    if (attempt->file_sender)
        launch(attempt);
    else if (needs_gpus(attempt->job) && !attempt->owes_gpus)
        ask_for_gpus(attempt);
    else if (!needs_gpus(attempt->job) || display(attempt))
        send_files(attempt);
}

/* A host whose ranks have all ended, or that has none, is no loss to the job. */
static void note_preemption(struct attempt *attempt, const struct host *host, const char *sign)
{
    struct agent_link *link = &attempt->links[host->index];
    link->was_preempted = true;
    if (link->state == AGENT_LINK_UNUSED || link->released || link->is_done)
        return;
    char *report = alloc_format("%s was preempted: %s", host->name, sign);
    outcome_host_preempted(&attempt->result.outcome, host->name, report);
    free(report);
}

/* Frames from agents. A handler leaves `body` failed if the frame is malformed or unexpected. */

static void on_host_info(struct attempt *attempt, int host, struct wire_reader *body)
{
    if ((body->failed = !attempt->host_infos || attempt->host_infos[host].topology.cpus))
        return;
    host_info_decode(body, &attempt->host_infos[host]);
    if (!body->failed)
        count_answer(attempt);
}

static void on_gpus(struct attempt *attempt, int host, struct wire_reader *body)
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
    count_answer(attempt);
}

static void on_output(struct attempt *attempt, int host, struct wire_reader *body)
{
    const struct placement *placement = &attempt->result.placement;
    int rank = wire_get_below(body, placement->size);
    enum stream stream = (enum stream)wire_get_below(body, STREAM_COUNT);
    if (!(body->failed |= placement->ranks[rank].host != host))
        output_add(attempt->output, rank, stream, body->next, body->left);
}

static const char *host_name_of(const struct attempt *attempt, int rank)
{
    return attempt->job->hosts.items[attempt->result.placement.ranks[rank].host]->name;
}

static void on_rank_ended(struct attempt *attempt, int host, struct wire_reader *body)
{
    struct job_result *result = &attempt->result;
    struct ending ending = ending_decode(body, result->placement.size);
    if ((body->failed |= result->placement.ranks[ending.rank].host != host))
        return;
    ending.at = heartbeat_monitor_convert_time(attempt->monitor, host, ending.at);
    /* The exit that follows a rank's own abort must not take the abort's place in the report. */
    ending.was_told |= attempt->has_aborted[ending.rank];
    attempt->has_aborted[ending.rank] |= !ending_is_exit(&ending);
    bool names_peer = ending.kind >= ENDING_PEER_UNREACHABLE;
    outcome_rank_ended(&result->outcome, &ending, host_name_of(attempt, ending.rank),
                       names_peer ? host_name_of(attempt, ending.number) : NULL);
    ending.detail = NULL; /* It points into the frame. */
    if (result->exits && ending_is_exit(&ending))
        result->exits[ending.rank] = ending;
}

static void on_library(struct attempt *attempt, int host, struct wire_reader *body)
{
    const struct placement *placement = &attempt->result.placement;
    struct library_use use = library_use_decode(body, placement->size);
    if (!(body->failed |= placement->ranks[use.rank].host != host))
        library_report_take(attempt->library_report, &use, host_name_of(attempt, use.rank));
}

static void on_mpi_started(struct attempt *attempt, struct wire_reader *body)
{
    int inits = wire_get_below(body, INT_MAX);
    if (outcome_mpi_started(&attempt->result.outcome, inits, wire_get_u32(body)) &&
        !attempt->job->quiet && !has_failed(attempt))
        output_message(attempt->output,
                       "warning: some ranks speak PMIx and others PMI-1; programs built with "
                       "different MPI libraries cannot form one job, and will wait for each other; "
                       "use --library muster to run all on Muster's");
}

static void on_cannot_start(struct attempt *attempt, const char *name, struct wire_reader *body)
{
    int status = wire_get_below(body, STATUS_SIGNAL_BASE);
    const char *what = wire_get_text(body), *why = wire_get_text(body);
    if (!(body->failed |= status == 0))
        outcome_blame(&attempt->result.outcome,
                      (struct failure){ "start", status, -1, .host = name }, "cannot %s on %s: %s",
                      what, name, why);
}

static void on_program_missing(struct attempt *attempt, int host, struct wire_reader *body)
{
    const struct placement *placement = &attempt->result.placement;
    const struct placed_rank *rank = &placement->ranks[wire_get_below(body, placement->size)];
    const char *why = wire_get_text(body), *name = attempt->links[host].host->name;
    if ((body->failed |= rank->host != host) ||
        attempt->result.outcome.failure.status == STATUS_NOT_FOUND)
        return;
    const struct program *program = &attempt->job->sections[rank->section].program;
    outcome_blame(&attempt->result.outcome,
                  (struct failure){ "start", STATUS_NOT_FOUND, -1, .host = name },
                  "cannot start %s on %s: %s%s", program->argv.items[0], name, why,
                  attempt->links[host].host->is_local ? "" : preload_advice(program));
}

static void on_refusal(struct attempt *attempt, const char *what)
{
    struct strings *said = &attempt->shared->refusals;
    for (size_t i = 0; i < said->count; i++)
        if (strcmp(said->items[i], what) == 0)
            return;
    strings_add(said, what);
    if (!attempt->job->quiet)
        output_message(attempt->output, "warning: a rank asked %s, which is not supported", what);
}

static void on_frame(struct agent_link *link, enum control_type type, struct wire_reader *body)
{
    struct attempt *attempt = link->owner;
    int host = host_of(link);
    bool needs_launch = type != CONTROL_HOST_INFO && type != CONTROL_GPUS &&
                        type != CONTROL_FILES_STORED && type != CONTROL_CANNOT_START &&
                        type != CONTROL_HEARTBEAT && type != CONTROL_SUSPENDED &&
                        type != CONTROL_PREEMPTED;
    if ((body->failed = needs_launch && !attempt->launched))
        return;
    switch (type) {
    case CONTROL_HEARTBEAT:
        heartbeat_monitor_take_heartbeat(attempt->monitor, host, body);
        break;
    case CONTROL_SUSPENDED:
        heartbeat_monitor_note_suspended(attempt->monitor, host, wire_get_u32(body));
        break;
    case CONTROL_PREEMPTED:
        note_preemption(attempt, link->host, PREEMPTED_BY_SIGTERM);
        break;
    case CONTROL_STATES:
        hang_report_take(attempt->hang_report, host, body);
        break;
    case CONTROL_QUIESCENT:
    case CONTROL_STILL_QUIESCENT:
        deadlock_take(attempt->deadlock, host, type, body);
        break;
    case CONTROL_STACKS:
    case CONTROL_CRASHES:
        stack_report_take(attempt->stack_report, host, type, body);
        break;
    case CONTROL_HOST_INFO:
        on_host_info(attempt, host, body);
        break;
    case CONTROL_GPUS:
        on_gpus(attempt, host, body);
        break;
    case CONTROL_FILES_STORED:
        if (!(body->failed =
                  !attempt->file_sender || !file_sender_take_answer(attempt->file_sender, host)))
            count_answer(attempt);
        break;
    case CONTROL_OUTPUT:
        on_output(attempt, host, body);
        break;
    case CONTROL_INPUT_TAKEN:
        input_taken(attempt->input, host, wire_get_u32(body));
        break;
    case CONTROL_MPI_STARTED:
        on_mpi_started(attempt, body);
        break;
    case CONTROL_ALL_STARTED:
        attempt->awaited_starts -= !link->has_started_mpi;
        link->has_started_mpi = true;
        break;
    case CONTROL_LIBRARY:
        on_library(attempt, host, body);
        break;
    case CONTROL_PROFILE:
        profile_report_take(attempt->result.profile, host, body);
        break;
    case CONTROL_TRACE:
        trace_file_take(&link->channel, body);
        break;
    case CONTROL_RANK_ENDED:
        on_rank_ended(attempt, host, body);
        break;
    case CONTROL_CANNOT_START:
        on_cannot_start(attempt, link->host->name, body);
        break;
    case CONTROL_PROGRAM_MISSING:
        on_program_missing(attempt, host, body);
        break;
    case CONTROL_WARNING:
        if (!attempt->job->quiet)
            output_message(attempt->output, "warning: on %s, %s", link->host->name,
                           wire_get_text(body));
        break;
    case CONTROL_REFUSAL:
        on_refusal(attempt, wire_get_text(body));
        break;
    case CONTROL_PIECE:
    case CONTROL_CALL:
    case CONTROL_ANSWER:
        rpc_server_receive(attempt->rpc_server, host, type, body);
        break;
    case CONTROL_DONE:
        link->is_done = true;
        rpc_server_host_done(attempt->rpc_server, host, wire_get_u32(body));
        break;
    default:
        body->failed = true;
    }
}

/* Reaching the hosts */

static void on_link_ready(struct agent_link *link)
{
    struct attempt *attempt = link->owner;
    heartbeat_monitor_begin(attempt->monitor, host_of(link));
    if (!attempt->host_infos) {
        count_answer(attempt);
        return;
    }
    channel_send(&link->channel, CONTROL_ASK_HOST_INFO, NULL, 0);
}

static void report_lost_host(struct attempt *attempt, struct agent_link *link, const char *problem)
{
    struct outcome *outcome = &attempt->result.outcome;
    outcome_host_lost(outcome, link->host->name, problem,
                      link->broken_at || link->was_given_up ? link->broken_at : now_ns());
    if (link->ran_out_of_memory)
        outcome_host_out_of_memory(
            outcome, link->host->name,
            "the kernel killed every process of that agent's cgroup: out of memory");
    char *others =
        pending_hosts_list(attempt->links, link->timed_out ? attempt->job->hosts.count : 0);
    if (*others)
        outcome_remark(outcome, "also missing: %s", others);
    free(others);
    if (link->answered_at && link->backend->ops->investigate_loss)
        link->backend->ops->investigate_loss(link->backend, link->host, link->answered_at);
}

static void on_link_ended(struct agent_link *link, const char *problem)
{
    struct attempt *attempt = link->owner;
    ASSERT(attempt->open_links > 0);
    attempt->open_links--;
    /* Before the launch, hosts tend to fail alike, so only the first is reported. */
    if (problem && (attempt->launched || !has_failed(attempt)))
        report_lost_host(attempt, link, problem);
    if (!attempt->launched)
        return;
    int host = host_of(link);
    input_taken(attempt->input, host, false);
    rpc_server_host_done(attempt->rpc_server, host, false);
    struct job_result *result = &attempt->result;
    if (!result->placement.ranks_on[host] || link->is_done || link->host->is_local ||
        link->has_exited || link->ran_out_of_memory)
        return;
    int64_t lease_end = heartbeat_monitor_lease_end(attempt->monitor, host);
    result->ranks_gone_at = lease_end > result->ranks_gone_at ? lease_end : result->ranks_gone_at;
    if (!lease_end && attempt->job->max_restarts && !result->forbids_restart) {
        result->forbids_restart = true;
        outcome_remark(&result->outcome,
                       "the job cannot restart: %s was lost around a time when mpirun was stopped, "
                       "so its ranks may remain",
                       link->host->name);
    }
}

static void on_link_broken(struct agent_link *link)
{
    const struct attempt *attempt = link->owner;
    heartbeat_monitor_note_broken(attempt->monitor, host_of(link));
}

/* Returns NULL for a host that needs no agent. Until the ranks are placed, every host that may get
 * some needs one. */
static struct backend *backend_for(const struct attempt *attempt, int host)
{
    const struct placement *placement = &attempt->result.placement;
    if (placement->size ? !placement->ranks_on[host] : placement_skips(attempt->job, host))
        return NULL;
    return attempt->job->hosts.items[host]->is_local ? attempt->local : attempt->remote;
}

/* Places the ranks now if it can, so that hosts which get none are never contacted. Returns false
 * if no host at all is to be contacted. */
static bool prepare_hosts(struct attempt *attempt)
{
    const struct job *job = attempt->job;
    int count = job->hosts.count;
    attempt->links = alloc_zeroed((size_t)count, sizeof *attempt->links);
    bool must_ask = placement_needs_host_info(job) && !(count == 1 && placement_skips(job, 0));
    if (!must_ask && (!place_ranks(attempt) || job->dry_run))
        return false;
    if (must_ask)
        attempt->host_infos = alloc_zeroed((size_t)count, sizeof *attempt->host_infos);
    for (int h = 0; h < count; h++) {
        struct backend *backend = backend_for(attempt, h);
        int rc = backend && backend->ops->prestart ? backend->ops->prestart(backend) : 0;
        if (rc < 0) {
            outcome_fail(&attempt->result.outcome, "start", STATUS_CANNOT_RUN, "cannot fork: %s",
                         process_describe_error(-rc));
            return false;
        }
    }
    return true;
}

static void start_links(struct attempt *attempt)
{
    static const struct agent_link_events events = { on_link_ready, on_frame, on_link_ended,
                                                     on_link_broken };
    const struct job *job = attempt->job;
    struct agent_link *links = attempt->links;
    attempt->monitor = heartbeat_monitor_create(links, job->hosts.count);
    stopping_note_links(attempt->stopping, links, job->hosts.count, attempt->monitor);
    if (!job->quiet)
        attempt->pending_hosts = pending_hosts_create(links, job->hosts.count, attempt->remote);
    for (int h = 0; h < job->hosts.count; h++) {
        struct backend *backend = backend_for(attempt, h);
        if (!backend)
            continue;
        agent_link_start(&links[h], backend, job->hosts.items[h], &events, attempt, job->verbose);
        attempt->awaited++;
        attempt->open_links++;
    }
}

static void take_hosts(struct attempt *attempt);

static void on_backend_event(void *owner, enum backend_event event, const struct host *host,
                             const char *text)
{
    struct attempt *attempt = owner;
    switch (event) {
    case BACKEND_FOUND_HOSTS:
        if (!has_failed(attempt))
            take_hosts(attempt);
        break;
    case BACKEND_FAILED:
        outcome_fail(&attempt->result.outcome, "host", STATUS_HOST_LOST, "%s", text);
        break;
    case BACKEND_PROGRESS:
        print_progress(attempt, text);
        break;
    case BACKEND_PREEMPTED:
        note_preemption(attempt, host, text);
        break;
    case BACKEND_OUT_OF_MEMORY:
        outcome_host_out_of_memory(&attempt->result.outcome, host->name, text);
        break;
    case BACKEND_JOB_ENDED:
        attempt->result.forbids_restart = true;
        outcome_remark(&attempt->result.outcome, "%s", text);
        break;
    case BACKEND_REMARK:
        outcome_remark(&attempt->result.outcome, "%s", text);
    }
}

/* The attempt's life */

static bool create_backend(struct attempt *attempt, const struct backend_ops *ops,
                           struct backend **out)
{
    struct cause cause;
    int rc = backend_create(ops, attempt->job, on_backend_event, attempt, out, &cause);
    if (rc < 0)
        outcome_fail(&attempt->result.outcome, rc == -EINVAL ? "usage" : "start",
                     rc == -EINVAL ? STATUS_USAGE : STATUS_CANNOT_RUN, "%s", cause.text);
    return rc == 0;
}

static bool find_files(struct attempt *attempt)
{
    struct cause cause;
    if (preload_collect(attempt->job, &attempt->preload, &cause) == 0)
        return true;
    outcome_fail(&attempt->result.outcome, "usage", STATUS_USAGE, "%s", cause.text);
    return false;
}

static bool prepare(struct attempt *attempt)
{
    return find_files(attempt) &&
           create_backend(attempt, backend_choose(attempt->job), &attempt->remote) &&
           create_backend(attempt, &local_backend, &attempt->local) &&
           (!attempt->job->hosts.count || prepare_hosts(attempt));
}

/* Until there is a backend, they come from a restart's search. */
static void take_hosts(struct attempt *attempt)
{
    if (attempt->remote ? prepare_hosts(attempt) : prepare(attempt))
        start_links(attempt);
}

struct attempt *attempt_create(struct job *job, struct restart *restart,
                               struct attempt_shared *shared)
{
    struct attempt *attempt = alloc_zeroed(1, sizeof *attempt);
    attempt->job = job;
    attempt->shared = shared;
    snprintf(job->name, sizeof job->name, PMI_OWN_JOB_PREFIX "%d-%lld", getpid(),
             (long long)now_ns());
    /* Open MPI 5 hashes a name into 16 bits, but keeps the number after an "@" as it is. */
    if (job->parent_name)
        snprintf(job->name, sizeof job->name, "%.*s@%d", (int)strcspn(job->parent_name, "@"),
                 job->parent_name, job->number);
    attempt->search = (struct host_search){ job, restart, on_backend_event, .owner = attempt };
    attempt->needs_start = (restart && job->restart_count) || prepare(attempt);
    return attempt;
}

bool attempt_needs_start(const struct attempt *attempt)
{
    return attempt->needs_start;
}

void attempt_start(struct attempt *attempt)
{
    ASSERT(attempt->needs_start);
    attempt->needs_start = false;
    attempt->stopping = stopping_create(&attempt->result.outcome);
    if (attempt->search.restart && attempt->job->restart_count)
        host_search_start(&attempt->search);
    else if (attempt->job->finds_hosts)
        attempt->remote->ops->find_hosts(attempt->remote);
    else
        start_links(attempt);
}

bool attempt_is_running(const struct attempt *attempt)
{
    return attempt->links ? attempt->open_links > 0 : !has_failed(attempt);
}

bool attempt_advance(struct attempt *attempt, bool must_stop)
{
    /* The ranks are left as they are until a report of them is complete. */
    if ((must_stop || has_failed(attempt)) && !hang_report_is_pending(attempt->hang_report)) {
        if (!attempt->launched && !has_failed(attempt))
            outcome_fail(&attempt->result.outcome, "start", STATUS_FAILED, "the job is ending");
        stopping_begin(attempt->stopping);
    }
    if (attempt_is_running(attempt) || (attempt->remote && attempt->remote->is_investigating))
        return false;
    if (attempt->launched) {
        hang_report_finish(attempt->hang_report);
        output_finish(attempt->output);
        stack_report_finish(attempt->stack_report, attempt->result.outcome.failure.rank);
    }
    return true;
}

bool attempt_has_started_mpi(const struct attempt *attempt)
{
    return attempt->launched && attempt->awaited_starts == 0;
}

struct output *attempt_output(const struct attempt *attempt)
{
    return attempt->output;
}

void attempt_count_busy(const struct attempt *attempt, struct hosts *hosts)
{
    const struct placement *placement = &attempt->result.placement;
    for (int h = 0; placement->size && h < attempt->job->hosts.count; h++) {
        struct host *host = placement->ranks_on[h] && !attempt->links[h].is_done
                                ? hosts_find_same(hosts, attempt->job->hosts.items[h])
                                : NULL;
        if (host)
            host->busy += placement->ranks_on[h];
    }
}

bool attempt_has_given_up(const struct attempt *attempt)
{
    return attempt->result.outcome.interrupt && stopping_has_given_up(attempt->stopping);
}

void attempt_take_signal(struct attempt *attempt, int signal)
{
    if (signal == SIGQUIT)
        show_states(attempt);
    else if (signal == SIGUSR1 || signal == SIGUSR2)
        stopping_forward(attempt->stopping, signal);
    else
        stopping_interrupt(attempt->stopping, signal);
}

void attempt_suspend(struct attempt *attempt)
{
    stopping_forward(attempt->stopping, SIGTSTP);
    heartbeat_monitor_pause(attempt->monitor);
    attempt->suspended_at = now_ns();
}

void attempt_resume(struct attempt *attempt)
{
    host_search_postpone(&attempt->search, now_ns() - attempt->suspended_at);
    heartbeat_monitor_resume(attempt->monitor);
    stopping_forward(attempt->stopping, SIGCONT);
}

void attempt_note_written(struct attempt *attempt, int error)
{
    if (error)
        fail_to_write(attempt, error);
    if (attempt->launched)
        output_resume(attempt->output);
}

/* A preempted host may have had to wait for its ranks, and shuts down only now. */
static void note_history(const struct attempt *attempt, int host)
{
    const struct agent_link *link = &attempt->links[host];
    struct host_history *history = &attempt->job->hosts.items[host]->history;
    if (link->was_preempted)
        history->preempted_at = now_ns();
    if (attempt->launched ? attempt->result.placement.ranks_on[host] > 0 : link->problem != NULL)
        history->was_lost = !link->is_done || link->was_preempted;
}

/* Each part goes before those that it uses. */
void attempt_close(struct attempt *attempt)
{
    ASSERT(attempt->open_links == 0);
    outcome_settle(&attempt->result.outcome);
    host_search_stop(&attempt->search);
    if (attempt->launched)
        withheld_remark(attempt->job, &attempt->result.placement, &attempt->result.outcome);
    if (attempt->launched && attempt->result.outcome.failure.cause &&
        !attempt->result.outcome.failure.job_number)
        output_copy_last_lines(attempt->output, attempt->result.outcome.failure.rank,
                               &attempt->result.outcome.last_lines);
    library_report_destroy(attempt->library_report);
    deadlock_destroy(attempt->deadlock);
    hang_report_destroy(attempt->hang_report);
    stack_report_destroy(attempt->stack_report);
    rpc_server_destroy(attempt->rpc_server);
    input_destroy(attempt->input);
    output_destroy(attempt->output);
    stopping_destroy(attempt->stopping);
    pending_hosts_destroy(attempt->pending_hosts);
    heartbeat_monitor_destroy(attempt->monitor);
    for (int h = 0; attempt->links && h < attempt->job->hosts.count; h++) {
        note_history(attempt, h);
        agent_link_free(&attempt->links[h]);
        if (attempt->host_infos)
            host_info_free(&attempt->host_infos[h]);
    }
    file_sender_destroy(attempt->file_sender);
    preload_free(&attempt->preload);
    backend_destroy(attempt->remote);
    backend_destroy(attempt->local);
    free(attempt->links);
    free(attempt->host_infos);
    free(attempt->owes_gpus);
    free(attempt->has_aborted);
    *attempt = (struct attempt){ .job = attempt->job, .result = attempt->result };
}

struct job_result *attempt_result(struct attempt *attempt)
{
    return &attempt->result;
}

void attempt_destroy(struct attempt *attempt)
{
    attempt_close(attempt);
    outcome_free(&attempt->result.outcome);
    profile_report_destroy(attempt->result.profile);
    placement_free(&attempt->result.placement);
    free(attempt->result.exits);
    buffer_free(&attempt->result.spawned);
    free(attempt);
}
