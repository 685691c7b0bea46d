#include "launcher/head/head.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "launcher/head/backend/heartbeat_monitor.h"
#include "launcher/head/backend/pending_hosts.h"
#include "launcher/head/backend/pod_status.h"
#include "launcher/head/backend/pods.h"
#include "launcher/head/report/hang_report.h"
#include "launcher/head/report/summary.h"
#include "launcher/head/service/launch_builder.h"
#include "launcher/head/service/rpc_server.h"
#include "launcher/head/stdio/input.h"
#include "launcher/head/stdio/output.h"
#include "launcher/head/stopping.h"
#include "launcher/os/status.h"
#include "launcher/plan/display.h"
#include "launcher/plan/gpus.h"

static struct {
    struct job *job;
    struct placement placement;   /* its size is 0 until it is made */
    struct agent_link *links;     /* for each of the job's hosts, once they are known */
    struct host_info *host_infos; /* likewise, or NULL if none is needed */
    int starting, unfinished;     /* counts of links */
    bool *owes_gpus;              /* by host, once they have been asked for */

    bool launched;
    struct outcome outcome;
    bool *has_aborted; /* by rank */
    ev_timer time_limit;
    ev_prepare review;
} head;

/* Ending the job */

static void show_states(void)
{
    if (head.launched) {
        hang_report_begin(head.job, &head.placement, head.links);
        return;
    }
    char *missing = pending_hosts_list(head.links, head.links ? head.job->hosts.count : 0);
    heartbeat_monitor_message("no rank has started%s%s%s",
                              *missing || *pods_missing() ? "; waiting for " : "", missing,
                              pods_missing());
    free(missing);
}

static void on_time_limit(struct ev_loop *loop, ev_timer *timer, int events)
{
    if ((head.links && head.unfinished == 0) || head.outcome.failure.cause)
        return;
    show_states();
    outcome_fail(&head.outcome, "timeout", STATUS_TIMEOUT,
                 "the job was ended at its time limit of %d s", head.job->timeout);
}

/* Runs after every batch of events, so the handlers need only record what happened. */
static void review(struct ev_loop *loop, ev_prepare *watcher, int events)
{
    if (head.outcome.failure.cause)
        stopping_begin();
    if (head.unfinished > 0 || pod_status_is_under_way() ||
        !(head.links || head.outcome.failure.cause))
        return;
    hang_report_finish();
    output_finish(head.outcome.failure.report);
    /* Only someone who has asked mpirun to stop would rather lose output than wait for it. */
    if (output_is_written() || (head.outcome.interrupt && stopping_has_given_up()))
        ev_break(loop, EVBREAK_ALL);
}

static void on_output_error(int error)
{
    if (error == EPIPE) /* as with `mpirun ... | head` */
        outcome_fail(&head.outcome, "output", STATUS_SIGNAL_BASE + SIGPIPE, NULL);
    else
        outcome_fail(&head.outcome, "output", STATUS_FAILED, "cannot write the job's output: %s",
                     strerror(error));
}

/* Starting the job */

static bool display(void)
{
    bool may_block = head.job->shows_map || head.job->shows_hosts || head.job->shows_bindings;
    if (may_block)
        heartbeat_monitor_pause();
    int rc = display_placement(head.job, &head.placement);
    if (rc < 0)
        on_output_error(-rc);
    if (may_block)
        heartbeat_monitor_resume();
    return rc == 0;
}

static bool needs_gpus(void)
{
    return head.job->gpus_per_rank && !head.job->dry_run;
}

static bool plan(void)
{
    struct cause cause;
    if (placement_plan(head.job, head.host_infos, &head.placement, &cause) == 0)
        return needs_gpus() || display();
    outcome_fail(&head.outcome, "usage", STATUS_USAGE, "%s", cause.text);
    return false;
}

static void ask_for_gpus(void)
{
    head.owes_gpus = alloc_zeroed((size_t)head.job->hosts.count, sizeof(bool));
    for (int h = 0; h < head.job->hosts.count; h++) {
        head.owes_gpus[h] = head.placement.ranks_on[h] > 0;
        head.starting += head.owes_gpus[h];
    }
    launch_builder_send(head.job, &head.placement, head.host_infos, head.links, CONTROL_LIST_GPUS);
}

static void launch(void)
{
    const struct job *job = head.job;
    struct cause cause;
    if (!head.placement.size && !plan())
        return;
    if (needs_gpus() && !head.owes_gpus) {
        ask_for_gpus();
        return;
    }
    if (needs_gpus() && !display())
        return;
    if (!job->dry_run &&
        output_open(job, &head.placement, head.links, on_output_error, &cause) < 0) {
        outcome_fail(&head.outcome, "output", STATUS_FAILED, "%s", cause.text);
        return;
    }
    for (int h = 0; h < job->hosts.count; h++)
        if (!head.placement.ranks_on[h] || job->dry_run)
            agent_link_release(&head.links[h]);
    if (job->dry_run)
        return;
    head.launched = true;
    head.has_aborted = alloc_zeroed((size_t)head.placement.size, sizeof(bool));
    stopping_note_launch();
    launch_builder_send(job, &head.placement, head.host_infos, head.links, CONTROL_LAUNCH);
    rpc_server_open(job, &head.placement, head.links);
    input_open(job, &head.placement, head.links);
}

static void count_started(void)
{
    if (--head.starting == 0 && !head.outcome.failure.cause)
        launch();
}

static void on_link_ready(struct agent_link *link)
{
    heartbeat_monitor_begin((int)(link - head.links));
    if (!head.host_infos) {
        count_started();
        return;
    }
    wire_put_u32(channel_begin(&link->channel, CONTROL_ASK_HOST_INFO), head.job->torch_env);
    channel_end(&link->channel);
}

static void on_link_ended(struct agent_link *link, const char *problem)
{
    head.unfinished--;
    input_taken((int)(link - head.links), false);
    if (problem && (head.launched || !head.outcome.failure.cause)) {
        outcome_host_lost(&head.outcome, link->host->name, problem, !link->fell_silent);
        char *others = pending_hosts_list(head.links, link->timed_out ? head.job->hosts.count : 0);
        if (*others)
            outcome_remark(&head.outcome, "also missing: %s", others);
        free(others);
        if (link->agent_pid && rsh_is_kubectl() && !link->host->is_local)
            pod_status_begin(link->host->name, head.job->kubernetes.container, link->answered_at,
                             &head.outcome);
    }
    rpc_server_host_done((int)(link - head.links), false);
}

/* Frames from agents */

static void on_host_info(int host, struct wire_reader *body)
{
    if ((body->failed = !head.host_infos || head.host_infos[host].topology.cpus))
        return;
    host_info_decode(body, &head.host_infos[host]);
    if (!body->failed)
        count_started();
}

static void on_gpus(int host, struct wire_reader *body)
{
    if ((body->failed = !head.owes_gpus || !head.owes_gpus[host]))
        return;
    head.owes_gpus[host] = false;
    struct cause cause;
    int rc = gpus_place(head.job, &head.placement, host, body, &cause);
    if (body->failed)
        return;
    if (rc < 0) {
        int status = rc == -ENODEV ? STATUS_CANNOT_RUN : STATUS_USAGE;
        int ranks = head.placement.ranks_on[host], gpus = ranks * head.job->gpus_per_rank;
        const char *name = head.links[host].host->name;
        outcome_blame(&head.outcome, (struct failure){ "start", status, -1, .host = name },
                      "cannot find %d GPU%s for %d rank%s on %s: %s", gpus, gpus == 1 ? "" : "s",
                      ranks, ranks == 1 ? "" : "s", name, cause.text);
    }
    count_started();
}

static const char *host_name_of(int rank)
{
    return head.job->hosts.items[head.placement.ranks[rank].host]->name;
}

static void on_output(int host, struct wire_reader *body)
{
    int rank = wire_get_below(body, head.placement.size);
    enum stream stream = (enum stream)wire_get_below(body, STREAM_COUNT);
    if (!(body->failed |= head.placement.ranks[rank].host != host))
        output_add(rank, stream, body->next, body->left);
}

static void on_rank_ended(int host, struct wire_reader *body)
{
    struct ending ending = ending_decode(body, head.placement.size);
    if ((body->failed |= head.placement.ranks[ending.rank].host != host))
        return;
    ending.at = heartbeat_monitor_convert_time(host, ending.at);
    ending.was_told |= head.has_aborted[ending.rank]; /* its exit is then no news */
    head.has_aborted[ending.rank] |= !ending_is_exit(&ending);
    summary_note(&head.placement, &ending);
    outcome_rank_ended(&head.outcome, &ending, host_name_of(ending.rank),
                       ending.kind >= ENDING_PEER_UNREACHABLE ? host_name_of(ending.number) : NULL);
}

static void on_mpi_started(struct wire_reader *body)
{
    int inits = wire_get_below(body, INT_MAX);
    if (outcome_mpi_started(&head.outcome, inits, wire_get_u32(body)) && !head.job->quiet)
        output_message("warning: some ranks speak PMIx and others PMI-1; programs built with "
                       "different MPI libraries cannot form one job, and will wait for each other");
}

static void on_cannot_start(int host, struct wire_reader *body)
{
    int status = wire_get_below(body, STATUS_SIGNAL_BASE);
    const char *what = wire_get_text(body), *why = wire_get_text(body);
    const char *name = head.links[host].host->name;
    if (!(body->failed |= status == 0))
        outcome_blame(&head.outcome, (struct failure){ "start", status, -1, .host = name },
                      "cannot %s on %s: %s", what, name, why);
}

static void on_frame(struct agent_link *link, enum control_type type, struct wire_reader *body)
{
    int host = (int)(link - head.links);
    bool needs_launch = type != CONTROL_HOST_INFO && type != CONTROL_GPUS &&
                        type != CONTROL_CANNOT_START && type != CONTROL_HEARTBEAT;
    if ((body->failed = needs_launch && !head.launched))
        return;
    switch (type) {
    case CONTROL_HEARTBEAT:
        heartbeat_monitor_take_heartbeat(host, body);
        break;
    case CONTROL_STATES:
        hang_report_take(host, body);
        break;
    case CONTROL_HOST_INFO:
        on_host_info(host, body);
        break;
    case CONTROL_GPUS:
        on_gpus(host, body);
        break;
    case CONTROL_OUTPUT:
        on_output(host, body);
        break;
    case CONTROL_INPUT_TAKEN:
        input_taken(host, wire_get_u32(body));
        break;
    case CONTROL_MPI_STARTED:
        on_mpi_started(body);
        break;
    case CONTROL_RANK_ENDED:
        on_rank_ended(host, body);
        break;
    case CONTROL_CANNOT_START:
        on_cannot_start(host, body);
        break;
    case CONTROL_WARNING:
        if (!head.job->quiet)
            output_message("warning: on %s, %s", link->host->name, wire_get_text(body));
        break;
    case CONTROL_PIECE:
    case CONTROL_CALL:
    case CONTROL_ANSWER:
        rpc_server_receive(host, type, body);
        break;
    case CONTROL_DONE:
        rpc_server_host_done(host, wire_get_u32(body));
        break;
    default:
        body->failed = true;
    }
}

/* Before the placement is made, every host that may get ranks is needed. */
static bool is_needed(int host)
{
    return head.placement.size ? head.placement.ranks_on[host] : !placement_skips(head.job, host);
}

/* Returns false if no host is to be contacted. */
static bool prepare_hosts(void)
{
    const struct hosts *hosts = &head.job->hosts;
    head.links = alloc_zeroed((size_t)hosts->count, sizeof *head.links);
    bool must_ask =
        placement_needs_host_info(head.job) && !(hosts->count == 1 && placement_skips(head.job, 0));
    if (!must_ask && (!plan() || head.job->dry_run))
        return false;
    if (must_ask || head.job->torch_env)
        head.host_infos = alloc_zeroed((size_t)hosts->count, sizeof *head.host_infos);
    for (int h = 0; h < hosts->count; h++) {
        int rc = hosts->items[h]->is_local && is_needed(h) ? agent_link_fork_local_agent() : 0;
        if (rc < 0) {
            outcome_fail(&head.outcome, "start", STATUS_CANNOT_RUN, "cannot fork: %s",
                         strerror(-rc));
            return false;
        }
    }
    return true;
}

static void reach_hosts(void)
{
    static const struct agent_link_events events = { on_link_ready, on_frame, on_link_ended };
    const struct hosts *hosts = &head.job->hosts;
    stopping_note_links(head.links, hosts->count);
    heartbeat_monitor_open(head.links, hosts->count);
    if (!head.job->quiet)
        pending_hosts_watch(head.links, hosts->count);
    for (int h = 0; h < hosts->count; h++) {
        if (!is_needed(h))
            continue;
        agent_link_start(&head.links[h], hosts->items[h], &events, head.job->verbose);
        head.starting++;
        head.unfinished++;
    }
}

static void on_pods_found(void)
{
    if (!head.outcome.failure.cause && prepare_hosts())
        reach_hosts();
}

static void run(void)
{
    bool finds_pods = head.job->kubernetes.selector;
    if (!finds_pods && !prepare_hosts())
        return;
    if (!ev_default_loop(EVFLAG_NOENV))
        message_fatal("cannot create an event loop");
    stopping_open(&head.outcome, show_states);
    ev_timer_init(&head.time_limit, on_time_limit, head.job->timeout, 0);
    if (head.job->timeout)
        ev_timer_start(EV_DEFAULT, &head.time_limit);
    ev_prepare_init(&head.review, review);
    ev_prepare_start(EV_DEFAULT, &head.review);
    if (finds_pods)
        pods_find(head.job, &head.outcome, on_pods_found);
    else
        reach_hosts();
    ev_run(EV_DEFAULT, 0);
    pods_close();
    heartbeat_monitor_close();
    agent_link_bury_local_agent();
}

static void conclude(const char *summary)
{
    struct outcome *outcome = &head.outcome;
    if (!output_is_written())
        outcome_fail(outcome, "interrupt", STATUS_SIGNAL_BASE + outcome->interrupt, NULL);
    int rc = summary ? summary_write(head.job, &head.placement, outcome) : 0;
    if (rc < 0) {
        outcome_fail(outcome, "output", STATUS_FAILED, NULL);
        outcome_remark(outcome, "cannot write the summary to %s: %s", summary, strerror(-rc));
    }
    if (output_is_written()) /* otherwise stderr may be what is blocked */
        outcome_print(outcome);
}

int head_refuse(struct job *job, const char *why)
{
    head.job = job;
    outcome_fail(&head.outcome, "usage", STATUS_USAGE, "%s", why);
    conclude(job->summary && summary_prepare(job->summary) == 0 ? job->summary : NULL);
    outcome_free(&head.outcome);
    return STATUS_USAGE;
}

int head_run(struct job *job)
{
    head.job = job;
    struct cause cause;
    int rc = job->summary ? summary_prepare(job->summary) : 0;
    if (rc < 0)
        outcome_fail(&head.outcome, "usage", STATUS_USAGE, "cannot write the summary to %s: %s",
                     job->summary, strerror(-rc));
    else if (rsh_open(job, &cause) < 0)
        outcome_fail(&head.outcome, "usage", STATUS_USAGE, "%s", cause.text);
    else
        run();
    conclude(rc < 0 ? NULL : job->summary);

    rpc_server_close();
    for (int h = 0; head.links && h < job->hosts.count; h++) {
        agent_link_free(&head.links[h]);
        if (head.host_infos)
            host_info_free(&head.host_infos[h]);
    }
    free(head.links);
    free(head.host_infos);
    free(head.owes_gpus);
    free(head.has_aborted);
    rsh_close();
    input_close();
    placement_free(&head.placement);
    output_close();
    outcome_free(&head.outcome);
    return head.outcome.failure.status;
}
