#include "launcher/head/head.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/head/dispatch.h"
#include "launcher/head/exchange.h"
#include "launcher/head/input.h"
#include "launcher/head/outcome.h"
#include "launcher/head/output.h"
#include "launcher/plan/display.h"
#include "launcher/process.h"
#include "launcher/status.h"

/* How long agents get to finish after SIGKILL, and a reader to take the last output. */
#define LAST_WAIT_SECONDS 3.0

static const int handled_signals[] = { SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2 };

static struct {
    const struct job *job;
    struct placement placement; /* its size is 0 until it is made */
    struct link *links;         /* for each of the job's hosts */
    struct survey *surveys;     /* likewise, or NULL if none is needed */
    int starting, unfinished;   /* counts of links */

    bool launched;
    enum { RUNNING, TERMINATING, KILLING, GIVEN_UP } stage;
    struct outcome outcome;
    ev_timer stage_timer, time_limit;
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

static void on_time_limit(struct ev_loop *loop, ev_timer *timer, int events)
{
    if (head.unfinished > 0)
        outcome_fail(&head.outcome, STATUS_TIMEOUT, "the job was ended at its time limit of %d s",
                     head.job->timeout);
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

static void on_output_error(int error)
{
    if (error == EPIPE) /* as with `mpirun ... | head` */
        outcome_fail(&head.outcome, STATUS_SIGNAL_BASE + SIGPIPE, NULL);
    else
        outcome_fail(&head.outcome, STATUS_FAILED, "cannot write the job's output: %s",
                     strerror(error));
}

/* Starting the job */

static bool plan(void)
{
    struct cause cause;
    int rc = placement_plan(head.job, head.surveys, &head.placement, &cause);
    if (rc < 0)
        outcome_fail(&head.outcome, STATUS_USAGE, "%s", cause.text);
    else if ((rc = display_placement(head.job, &head.placement)) < 0)
        on_output_error(-rc);
    return rc == 0;
}

static void launch(void)
{
    const struct job *job = head.job;
    struct cause cause;
    if (!head.placement.size && !plan())
        return;
    if (!job->dry_run &&
        output_open(job, &head.placement, head.links, on_output_error, &cause) < 0) {
        outcome_fail(&head.outcome, STATUS_FAILED, "%s", cause.text);
        return;
    }
    for (int h = 0; h < job->hosts.count; h++)
        if (!head.placement.ranks_on[h] || job->dry_run)
            link_release(&head.links[h]);
    if (job->dry_run)
        return;
    head.launched = true;
    dispatch_launches(job, &head.placement, head.surveys, head.links);
    exchange_open(job, &head.placement, head.links);
    input_open(job, &head.placement, head.links);
}

static void count_started(void)
{
    if (--head.starting == 0 && !head.outcome.failed)
        launch();
}

static void on_link_ready(struct link *link)
{
    if (!head.surveys) {
        count_started();
        return;
    }
    wire_put_u32(channel_begin(&link->channel, FRAME_TAKE_SURVEY), head.job->torch_env);
    channel_end(&link->channel);
}

static void on_link_ended(struct link *link, const char *problem)
{
    head.unfinished--;
    input_taken((int)(link - head.links), false);
    if (problem)
        outcome_fail(&head.outcome, STATUS_HOST_LOST, "%s", problem);
    exchange_host_done((int)(link - head.links), false);
}

/* Frames from agents */

static void on_survey(int host, struct wire_reader *body)
{
    if ((body->failed = !head.surveys || head.surveys[host].topology.cpus))
        return;
    survey_decode(body, &head.surveys[host]);
    if (!body->failed)
        count_started();
}

static int get_rank(struct wire_reader *body, int host)
{
    int rank = wire_get_below(body, head.placement.size);
    body->failed |= head.placement.ranks[rank].host != host;
    return rank;
}

static void on_output(int host, struct wire_reader *body)
{
    int rank = get_rank(body, host);
    enum stream stream = (enum stream)wire_get_below(body, STREAM_COUNT);
    if (!body->failed)
        output_add(rank, stream, body->next, body->left);
}

static void on_rank_ended(int host, struct wire_reader *body)
{
    int rank = get_rank(body, host);
    enum rank_ending ending = (enum rank_ending)wire_get_below(body, ENDING_COUNT);
    int number = (int)wire_get_u32(body);
    if (!body->failed)
        outcome_rank_ended(&head.outcome, rank, head.links[host].host->name, ending, number);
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
    if (!body->failed)
        outcome_fail(&head.outcome, status, "cannot %s on %s: %s", what,
                     head.links[host].host->name, why);
}

static void on_frame(struct link *link, enum frame_type type, struct wire_reader *body)
{
    int host = (int)(link - head.links);
    if ((body->failed = !head.launched && type != FRAME_SURVEY && type != FRAME_CANNOT_START))
        return;
    switch (type) {
    case FRAME_SURVEY:
        on_survey(host, body);
        break;
    case FRAME_OUTPUT:
        on_output(host, body);
        break;
    case FRAME_INPUT_TAKEN:
        input_taken(host, wire_get_u32(body));
        break;
    case FRAME_MPI_STARTED:
        on_mpi_started(body);
        break;
    case FRAME_RANK_ENDED:
        on_rank_ended(host, body);
        break;
    case FRAME_CANNOT_START:
        on_cannot_start(host, body);
        break;
    case FRAME_WARNING:
        if (!head.job->quiet)
            output_message("warning: on %s, %s", link->host->name, wire_get_text(body));
        break;
    case FRAME_PIECE:
    case FRAME_CALL:
    case FRAME_ANSWER:
        exchange_receive(host, type, body);
        break;
    case FRAME_DONE:
        exchange_host_done(host, wire_get_u32(body));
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
    bool must_ask =
        placement_needs_surveys(head.job) && !(hosts->count == 1 && placement_skips(head.job, 0));
    if (!must_ask && (!plan() || head.job->dry_run))
        return;
    if (must_ask || head.job->torch_env)
        head.surveys = alloc_zeroed((size_t)hosts->count, sizeof *head.surveys);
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
    ev_timer_init(&head.time_limit, on_time_limit, head.job->timeout, 0);
    if (head.job->timeout)
        ev_timer_start(EV_DEFAULT, &head.time_limit);
    ev_prepare_init(&head.review, review);
    ev_prepare_start(EV_DEFAULT, &head.review);
    for (int h = 0; h < hosts->count; h++) {
        if (!is_needed(h))
            continue;
        link_start(&head.links[h], hosts->items[h], &events, head.job->verbose);
        head.starting++;
        head.unfinished++;
    }
    ev_run(EV_DEFAULT, 0);
}

int head_run(const struct job *job)
{
    head.job = job;
    head.links = alloc_zeroed((size_t)job->hosts.count, sizeof *head.links);
    struct cause cause;
    if (rsh_open(job, &cause) < 0)
        outcome_fail(&head.outcome, STATUS_USAGE, "%s", cause.text);
    else
        run();
    if (!output_is_written())
        outcome_fail(&head.outcome, STATUS_SIGNAL_BASE + head.outcome.interrupt, NULL);
    else if (head.outcome.report) /* otherwise stderr may be what is blocked */
        message("%s", head.outcome.report);

    exchange_close();
    for (int h = 0; h < job->hosts.count; h++) {
        link_free(&head.links[h]);
        if (head.surveys)
            survey_free(&head.surveys[h]);
    }
    free(head.links);
    free(head.surveys);
    rsh_close();
    input_close();
    placement_free(&head.placement);
    output_close();
    outcome_free(&head.outcome);
    return head.outcome.status;
}
