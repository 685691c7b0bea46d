#include "launcher/head/stopping.h"

#include <signal.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "launcher/os/process.h"
#include "launcher/os/status.h"

/* How long agents get to finish after SIGKILL, and a reader to take the last output. */
#define LAST_WAIT_SECONDS 3.0

struct stopping {
    struct outcome *outcome;
    struct agent_link *links;
    int count;
    const struct heartbeat_monitor *monitor;
    bool launched;
    enum { RUNNING, TERMINATING, KILLING, GIVEN_UP } stage;
    ev_timer stage_timer;
    bool awaits_silent_host; /* KILLING is being drawn out for one */
    bool was_sent[NSIG];
};

/* If the job is `ending`, a link that has no ranks to signal is released. */
static void signal_ranks(struct stopping *stopping, int signal, bool ending)
{
    ASSERT(signal > 0 && signal < NSIG);
    stopping->was_sent[signal] = true;
    for (int h = 0; h < stopping->count; h++) {
        struct agent_link *link = &stopping->links[h];
        if (stopping->launched && link->state == AGENT_LINK_READY) {
            struct buffer *frame = channel_begin(&link->channel, CONTROL_SIGNAL);
            wire_put_u32(frame, (uint32_t)signal);
            wire_put_u32(frame, ending);
            channel_end(&link->channel);
        } else if (ending) {
            agent_link_release(link);
        }
    }
}

static void start_timer(struct stopping *stopping, double seconds)
{
    ev_timer_stop(EV_DEFAULT, &stopping->stage_timer);
    ev_timer_set(&stopping->stage_timer, seconds, 0);
    ev_timer_start(EV_DEFAULT, &stopping->stage_timer);
}

static void give_up(struct stopping *stopping)
{
    stopping->stage = GIVEN_UP;
    for (int h = 0; h < stopping->count; h++) {
        struct agent_link *link = &stopping->links[h];
        if (link->channel.is_open) {
            struct cause problem;
            cause_set(&problem, 0, "gave up on %s, whose ranks are not known to have ended",
                      link->host->name);
            outcome_host_lost(stopping->outcome, link->host->name, problem.text, 0);
        }
        agent_link_release(link);
    }
}

/* Takes the next step. `first_signal` is for TERMINATING, and `why_kill` for KILLING. */
static void escalate(struct stopping *stopping, int first_signal, const char *why_kill)
{
    if (stopping->stage >= KILLING) {
        give_up(stopping);
        return;
    }
    bool first = ++stopping->stage == TERMINATING;
    stopping->outcome->killed_because = first ? NULL : why_kill;
    signal_ranks(stopping, first ? first_signal : SIGKILL, true);
    start_timer(stopping, first ? (double)setting_number(SETTING_GRACE) : LAST_WAIT_SECONDS);
}

/* A silent host may yet deliver its output, so KILLING lasts until it is heard or reaches its own
 * timeout, and then for one more wait. */
static void on_stage_over(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct stopping *stopping = CONTAINER_OF(timer, struct stopping, stage_timer);
    bool was_waiting = stopping->awaits_silent_host;
    stopping->awaits_silent_host =
        stopping->stage == KILLING && heartbeat_monitor_finds_silence(stopping->monitor);
    if (stopping->awaits_silent_host || was_waiting)
        start_timer(stopping, LAST_WAIT_SECONDS);
    else
        escalate(stopping, SIGTERM, "as it outlasted the grace period (--grace)");
}

struct stopping *stopping_create(struct outcome *outcome)
{
    struct stopping *stopping = alloc_zeroed(1, sizeof *stopping);
    stopping->outcome = outcome;
    ev_init(&stopping->stage_timer, on_stage_over);
    return stopping;
}

void stopping_destroy(struct stopping *stopping)
{
    if (stopping)
        ev_timer_stop(EV_DEFAULT, &stopping->stage_timer);
    free(stopping);
}

void stopping_note_links(struct stopping *stopping, struct agent_link *links, int count,
                         const struct heartbeat_monitor *monitor)
{
    stopping->links = links;
    stopping->count = count;
    stopping->monitor = monitor;
}

void stopping_note_launch(struct stopping *stopping)
{
    stopping->launched = true;
}

void stopping_begin(struct stopping *stopping)
{
    if (stopping->stage == RUNNING)
        escalate(stopping, SIGTERM, NULL);
}

void stopping_interrupt(struct stopping *stopping, int signal)
{
    struct outcome *outcome = stopping->outcome;
    outcome->interrupted_at = outcome->interrupt ? outcome->interrupted_at : now_ns();
    /* Some callers signal both mpirun and its group, so only Ctrl-C escalates when repeated. */
    if (stopping->stage != RUNNING && signal != SIGINT) {
        outcome->interrupt = outcome->interrupt ? outcome->interrupt : signal;
        if (!stopping->was_sent[signal])
            signal_ranks(stopping, signal, true);
        return;
    }
    outcome->interrupt = signal;
    /* After the launch, the ranks decide: they may catch the signal and exit with status 0. */
    if (!stopping->launched)
        outcome_fail(outcome, "interrupt", STATUS_SIGNAL_BASE + signal, "the job was ended by %s",
                     process_signal_name(signal));
    escalate(stopping, signal, "at another Ctrl-C");
}

void stopping_forward(struct stopping *stopping, int signal)
{
    signal_ranks(stopping, signal, false);
}

bool stopping_has_given_up(const struct stopping *stopping)
{
    return stopping->stage == GIVEN_UP;
}
