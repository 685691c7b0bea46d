#include "launcher/head/attempt.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/alloc.h"
#include "launcher/head/attempt_state.h"
#include "launcher/head/report/withheld.h"
#include "launcher/os/process.h"
#include "launcher/os/status.h"
#include "pmi/client.h"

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

/* Reaching the hosts */

static void on_link_ready(struct agent_link *link)
{
    struct attempt *attempt = link->owner;
    heartbeat_monitor_begin(attempt->monitor, attempt_host_of(link));
    if (!attempt->host_infos) {
        attempt_count_answer(attempt);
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
    if (problem && (attempt->launched || !attempt_has_failed(attempt)))
        report_lost_host(attempt, link, problem);
    if (!attempt->launched)
        return;
    int host = attempt_host_of(link);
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
    heartbeat_monitor_note_broken(attempt->monitor, attempt_host_of(link));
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
    if (!must_ask && (!attempt_place_ranks(attempt) || job->dry_run))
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
    static const struct agent_link_events events = { on_link_ready, attempt_on_frame, on_link_ended,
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
        if (!attempt_has_failed(attempt))
            take_hosts(attempt);
        break;
    case BACKEND_FAILED:
        outcome_fail(&attempt->result.outcome, "host", STATUS_HOST_LOST, "%s", text);
        break;
    case BACKEND_PROGRESS:
        print_progress(attempt, text);
        break;
    case BACKEND_PREEMPTED:
        attempt_note_preemption(attempt, host, text);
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
    return attempt->links ? attempt->open_links > 0 : !attempt_has_failed(attempt);
}

bool attempt_advance(struct attempt *attempt, bool must_stop)
{
    /* The ranks are left as they are until a report of them is complete. */
    if ((must_stop || attempt_has_failed(attempt)) &&
        !hang_report_is_pending(attempt->hang_report)) {
        if (!attempt->launched && !attempt_has_failed(attempt))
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

struct deadlock *attempt_deadlock(const struct attempt *attempt)
{
    return attempt->deadlock;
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
        attempt_fail_to_write(attempt, error);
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
