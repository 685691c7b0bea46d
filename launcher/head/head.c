#include "launcher/head/head.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/head/dispatch.h"
#include "launcher/head/input.h"
#include "launcher/head/outcome.h"
#include "launcher/head/output.h"
#include "launcher/process.h"
#include "launcher/status.h"

/* How long agents get to finish after SIGKILL, and a reader to take the last output. */
#define LAST_WAIT_SECONDS 3.0

static const int handled_signals[] = { SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2 };

/* What the head keeps for a host beside its link. */
struct progress {
    size_t output_untaken;
    struct buffer journal; /* its part of the next fence */
    bool in_fence;
};

static struct {
    const struct job *job;
    struct placement placement; /* its size is 0 until it is made */
    struct link *links;         /* for each of the job's hosts */
    struct progress *progress;  /* likewise */
    int starting, unfinished;   /* counts of links */
    int hosts_with_ranks, hosts_in_fence;
    struct buffer fence_data;

    bool launched, output_stalled;
    enum { RUNNING, TERMINATING, KILLING, GIVEN_UP } stage;
    struct outcome outcome;
    ev_timer stage_timer;
    ev_prepare review;
    ev_signal signals[COUNT_OF(handled_signals)];
} head;

/* Ending the job */

static void signal_ranks(int signal, bool ending)
{
    for (int h = 0; h < head.job->hosts.count; h++) {
        struct link *link = &head.links[h];
        if (head.launched && link->state == LINK_READY) {
            struct buffer *frame = channel_begin(&link->channel, FRAME_SIGNAL);
            wire_put_u32(frame, (uint32_t)signal);
            wire_put_u32(frame, ending);
            channel_end(&link->channel);
        } else if (ending) {
            link_release(link);
        }
    }
}

/* Each step is harsher than the last, and the timer takes the next if this one is not enough. */
static void escalate(int first_signal)
{
    ev_timer_stop(EV_DEFAULT, &head.stage_timer);
    if (head.stage >= KILLING) {
        head.stage = GIVEN_UP;
        for (int h = 0; h < head.job->hosts.count; h++)
            link_release(&head.links[h]);
        return;
    }
    bool first = ++head.stage == TERMINATING;
    signal_ranks(first ? first_signal : SIGKILL, true);
    ev_timer_set(&head.stage_timer,
                 first ? (double)setting_number(SETTING_GRACE) : LAST_WAIT_SECONDS, 0);
    ev_timer_start(EV_DEFAULT, &head.stage_timer);
}

static void on_stage_over(struct ev_loop *loop, ev_timer *timer, int events)
{
    escalate(SIGTERM);
}

static void on_signal(struct ev_loop *loop, ev_signal *watcher, int events)
{
    int signal = watcher->signum;
    if (signal == SIGUSR1 || signal == SIGUSR2) {
        signal_ranks(signal, false);
        return;
    }
    /* Some callers signal both mpirun and its group, so only Ctrl-C means more when repeated. */
    if (head.stage != RUNNING && signal != SIGINT) {
        head.outcome.interrupt = head.outcome.interrupt ? head.outcome.interrupt : signal;
        return;
    }
    head.outcome.interrupt = signal;
    if (!head.launched)
        outcome_rank_ended(&head.outcome, 0, "", ENDING_SIGNAL, signal);
    escalate(signal);
}

/* Runs after every batch of events, so the handlers need only record what happened. */
static void review(struct ev_loop *loop, ev_prepare *watcher, int events)
{
    if (head.outcome.failed && head.stage == RUNNING)
        escalate(SIGTERM);
    if (head.unfinished > 0)
        return;
    output_finish(head.outcome.report);
    /* Only someone who has asked mpirun to stop would rather lose output than wait for it. */
    if (output_is_written() || (head.outcome.interrupt && head.stage == GIVEN_UP))
        ev_break(loop, EVBREAK_ALL);
}

/* Output */

static void take_output(int host)
{
    struct channel *channel = &head.links[host].channel;
    if (head.progress[host].output_untaken < OUTPUT_WINDOW / 4)
        return;
    if (!output_has_room()) {
        head.output_stalled = true;
        return;
    }
    wire_put_u32(channel_begin(channel, FRAME_OUTPUT_TAKEN),
                 (uint32_t)head.progress[host].output_untaken);
    channel_end(channel);
    head.progress[host].output_untaken = 0;
}

static void on_output_written(int error)
{
    if (error == EPIPE) /* as with `mpirun ... | head` */
        outcome_fail(&head.outcome, STATUS_SIGNAL_BASE + SIGPIPE, NULL);
    else if (error)
        outcome_fail(&head.outcome, STATUS_FAILED, "cannot write the job's output: %s",
                     strerror(error));
    if (!head.output_stalled || !output_has_room())
        return;
    head.output_stalled = false;
    for (int h = 0; h < head.job->hosts.count; h++)
        take_output(h);
}

/* Frames from agents */

static int get_rank(struct wire_reader *body, int host)
{
    int rank = wire_get_below(body, head.placement.size);
    body->failed |= head.placement.host_of[rank] != host;
    return rank;
}

static void on_output(int host, struct wire_reader *body)
{
    int rank = get_rank(body, host);
    enum stream stream = (enum stream)wire_get_below(body, STREAM_COUNT);
    if (body->failed)
        return;
    output_add(rank, stream, body->next, body->left);
    head.progress[host].output_untaken += body->left;
    take_output(host);
}

static void on_rank_ended(int host, struct wire_reader *body)
{
    int rank = get_rank(body, host);
    enum rank_ending ending = (enum rank_ending)wire_get_below(body, ENDING_COUNT);
    int number = (int)wire_get_u32(body);
    if (!body->failed)
        outcome_rank_ended(&head.outcome, rank, head.links[host].host->name, ending, number);
}

static void on_cannot_start(int host, struct wire_reader *body)
{
    int status = wire_get_below(body, STATUS_SIGNAL_BASE);
    const char *why = wire_get_text(body);
    if (!body->failed)
        outcome_fail(&head.outcome, status, "cannot start %s on %s: %s", head.job->argv.items[0],
                     head.links[host].host->name, why);
}

static void on_fence(int host, struct wire_reader *body)
{
    struct progress *progress = &head.progress[host];
    if ((body->failed = progress->in_fence))
        return;
    progress->in_fence = true;
    buffer_append(&head.fence_data, buffer_bytes(&progress->journal),
                  buffer_length(&progress->journal));
    buffer_free(&progress->journal);
    if (++head.hosts_in_fence < head.hosts_with_ranks)
        return;
    for (int h = 0; h < head.job->hosts.count; h++) {
        if (head.progress[h].in_fence)
            channel_send_fence(&head.links[h].channel, &head.fence_data);
        head.progress[h].in_fence = false;
    }
    head.hosts_in_fence = 0;
    buffer_free(&head.fence_data);
}

static void on_frame(struct link *link, enum frame_type type, struct wire_reader *body)
{
    int host = (int)(link - head.links);
    if ((body->failed = !head.launched))
        return;
    switch (type) {
    case FRAME_OUTPUT:
        on_output(host, body);
        break;
    case FRAME_INPUT_TAKEN:
        input_taken();
        break;
    case FRAME_MPI_STARTED:
        outcome_mpi_started(&head.outcome);
        break;
    case FRAME_RANK_ENDED:
        on_rank_ended(host, body);
        break;
    case FRAME_CANNOT_START:
        on_cannot_start(host, body);
        break;
    case FRAME_FENCE_DATA:
        buffer_append(&head.progress[host].journal, body->next, body->left);
        break;
    case FRAME_FENCE:
        on_fence(host, body);
        break;
    case FRAME_DONE:
        link_release(link);
        break;
    default:
        body->failed = true;
    }
}

/* Starting the job */

static bool plan(const int *cpus)
{
    struct cause cause;
    if (placement_plan(head.job, cpus, &head.placement, &cause) < 0) {
        outcome_fail(&head.outcome, STATUS_USAGE, "%s", cause.text);
        return false;
    }
    int overfull = head.placement.overfull_host;
    if (overfull >= 0)
        message("warning: running %d ranks on %s, which has %d slots",
                head.placement.ranks_on[overfull], head.job->hosts.items[overfull]->name,
                head.job->hosts.items[overfull]->slots);
    return true;
}

static bool plan_from_reports(void)
{
    int *cpus = alloc_zeroed((size_t)head.job->hosts.count, sizeof(int));
    for (int h = 0; h < head.job->hosts.count; h++)
        cpus[h] = head.links[h].cpus;
    bool planned = plan(cpus);
    free(cpus);
    return planned;
}

static void on_link_ready(struct link *link)
{
    if (--head.starting > 0 || head.outcome.failed ||
        (!head.placement.size && !plan_from_reports()))
        return;
    head.launched = true;
    dispatch_launches(head.job, &head.placement, head.links);
    for (int h = 0; h < head.job->hosts.count; h++) {
        if (head.placement.ranks_on[h])
            head.hosts_with_ranks++;
        else
            link_release(&head.links[h]);
    }
    output_open(head.placement.size, on_output_written);
    input_open(&head.links[head.placement.host_of[0]].channel);
}

static void on_link_ended(struct link *link, const char *problem)
{
    head.unfinished--;
    if (problem)
        outcome_fail(&head.outcome, STATUS_HOST_LOST, "%s", problem);
}

/* Before the placement is made, every host is needed. */
static bool is_needed(int host)
{
    return !head.placement.size || head.placement.ranks_on[host];
}

static void watch_signals(void)
{
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++) {
        struct sigaction inherited;
        if (handled_signals[i] == SIGHUP && sigaction(SIGHUP, NULL, &inherited) == 0 &&
            inherited.sa_handler == SIG_IGN)
            continue; /* under nohup */
        ev_signal_init(&head.signals[i], on_signal, handled_signals[i]);
        ev_signal_start(EV_DEFAULT, &head.signals[i]);
    }
}

static void run(void)
{
    static const struct link_events events = { on_link_ready, on_frame, on_link_ended };
    const struct hosts *hosts = &head.job->hosts;
    if (!placement_needs_cpus(head.job) && !plan(NULL))
        return;
    for (int h = 0; h < hosts->count; h++) {
        int rc = hosts->items[h]->is_local && is_needed(h) ? link_fork_local_agent() : 0;
        if (rc < 0) {
            outcome_fail(&head.outcome, STATUS_CANNOT_RUN, "cannot fork: %s", strerror(-rc));
            return;
        }
    }
    if (!ev_default_loop(EVFLAG_NOENV))
        message_fatal("cannot create an event loop");
    watch_signals();
    ev_init(&head.stage_timer, on_stage_over);
    ev_prepare_init(&head.review, review);
    ev_prepare_start(EV_DEFAULT, &head.review);
    for (int h = 0; h < hosts->count; h++) {
        if (!is_needed(h))
            continue;
        link_start(&head.links[h], hosts->items[h], &events);
        head.starting++;
        head.unfinished++;
    }
    ev_run(EV_DEFAULT, 0);
}

int head_run(const struct job *job)
{
    head.job = job;
    head.links = alloc_zeroed((size_t)job->hosts.count, sizeof *head.links);
    head.progress = alloc_zeroed((size_t)job->hosts.count, sizeof *head.progress);
    run();
    if (!output_is_written())
        outcome_fail(&head.outcome, STATUS_SIGNAL_BASE + head.outcome.interrupt, NULL);
    else if (head.outcome.report) /* otherwise stderr may be what is blocked */
        message("%s", head.outcome.report);

    for (int h = 0; h < job->hosts.count; h++) {
        link_free(&head.links[h]);
        buffer_free(&head.progress[h].journal);
    }
    free(head.links);
    free(head.progress);
    buffer_free(&head.fence_data);
    placement_free(&head.placement);
    output_close();
    outcome_free(&head.outcome);
    return head.outcome.status;
}
