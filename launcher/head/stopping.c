#include "launcher/head/stopping.h"

#include <signal.h>

#include "common/settings.h"
#include "launcher/head/backend/heartbeat_monitor.h"
#include "launcher/os/process.h"
#include "launcher/os/status.h"

/* How long agents get to finish after SIGKILL, and a reader to take the last output. */
#define LAST_WAIT_SECONDS 3.0

static const int handled[] = { SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP };

static struct {
    struct agent_link *links;
    int count;
    struct outcome *outcome;
    void (*on_quit)(void);
    bool launched;
    enum { RUNNING, TERMINATING, KILLING, GIVEN_UP } stage;
    bool awaits_silent_host;
    ev_timer stage_timer;
    ev_signal signals[COUNT_OF(handled)];
    bool was_sent[NSIG];
} stop;

static void signal_ranks(int signal, bool ending)
{
    stop.was_sent[signal] = true;
    for (int h = 0; h < stop.count; h++) {
        struct agent_link *link = &stop.links[h];
        if (stop.launched && link->state == AGENT_LINK_READY) {
            struct buffer *frame = channel_begin(&link->channel, CONTROL_SIGNAL);
            wire_put_u32(frame, (uint32_t)signal);
            wire_put_u32(frame, ending);
            channel_end(&link->channel);
        } else if (ending) {
            agent_link_release(link);
        }
    }
}

static void start_timer(double seconds)
{
    ev_timer_stop(EV_DEFAULT, &stop.stage_timer);
    ev_timer_set(&stop.stage_timer, seconds, 0);
    ev_timer_start(EV_DEFAULT, &stop.stage_timer);
}

static void give_up(void)
{
    stop.stage = GIVEN_UP;
    for (int h = 0; h < stop.count; h++) {
        struct agent_link *link = &stop.links[h];
        if (link->channel.is_open) {
            struct cause problem;
            cause_set(&problem, 0, "gave up on %s, whose ranks are not known to have ended",
                      link->host->name);
            outcome_host_lost(stop.outcome, link->host->name, problem.text, false);
        }
        agent_link_release(link);
    }
}

/* Each step is harsher than the last, and the timer takes the next if this one is not enough. */
static void escalate(int first_signal, const char *why_kill)
{
    if (stop.stage >= KILLING) {
        give_up();
        return;
    }
    bool first = ++stop.stage == TERMINATING;
    stop.outcome->killed_because = first ? NULL : why_kill;
    signal_ranks(first ? first_signal : SIGKILL, true);
    start_timer(first ? (double)setting_number(SETTING_GRACE) : LAST_WAIT_SECONDS);
}

/* A silent host has until its own timeout to deliver its output, and then a last wait of its own.
 */
static void on_stage_over(struct ev_loop *loop, ev_timer *timer, int events)
{
    bool was_waiting = stop.awaits_silent_host;
    stop.awaits_silent_host = stop.stage == KILLING && heartbeat_monitor_finds_silence();
    if (stop.awaits_silent_host || was_waiting)
        start_timer(LAST_WAIT_SECONDS);
    else
        escalate(SIGTERM, "as it outlasted the grace period (--grace)");
}

/* Stops the whole job, as Ctrl-Z would stop one process, and returns when it is to go on. */
static void suspend(ev_signal *watcher)
{
    signal_ranks(SIGTSTP, false);
    heartbeat_monitor_pause();
    ev_signal_stop(EV_DEFAULT, watcher);
    (void)raise(SIGTSTP); /* ignored if there is no shell that could continue this process */
    ev_signal_start(EV_DEFAULT, watcher);
    heartbeat_monitor_resume();
    signal_ranks(SIGCONT, false);
}

static void on_signal(struct ev_loop *loop, ev_signal *watcher, int events)
{
    int signal = watcher->signum;
    struct outcome *outcome = stop.outcome;
    if (signal == SIGQUIT) {
        stop.on_quit();
    } else if (signal == SIGTSTP) {
        suspend(watcher);
    } else if (signal == SIGUSR1 || signal == SIGUSR2) {
        signal_ranks(signal, false);
    } else if (stop.stage == RUNNING || signal == SIGINT) {
        outcome->interrupt = signal;
        if (!stop.launched)
            outcome_fail(outcome, "interrupt", STATUS_SIGNAL_BASE + signal,
                         "the job was ended by %s", process_signal_name(signal));
        escalate(signal, "at another Ctrl-C");
    } else {
        /* Some callers signal both mpirun and its group, so only Ctrl-C means more when repeated.
         */
        outcome->interrupt = outcome->interrupt ? outcome->interrupt : signal;
        if (!stop.was_sent[signal])
            signal_ranks(signal, true);
    }
}

static bool is_ignored(int signal)
{
    struct sigaction inherited;
    return sigaction(signal, NULL, &inherited) == 0 && inherited.sa_handler == SIG_IGN;
}

void stopping_note_links(struct agent_link *links, int count)
{
    stop.links = links;
    stop.count = count;
}

void stopping_open(struct outcome *outcome, void (*on_quit)(void))
{
    stop.outcome = outcome;
    stop.on_quit = on_quit;
    ev_init(&stop.stage_timer, on_stage_over);
    for (size_t i = 0; i < COUNT_OF(handled); i++) {
        if ((handled[i] == SIGHUP || handled[i] == SIGTSTP) && is_ignored(handled[i]))
            continue; /* as under nohup */
        ev_signal_init(&stop.signals[i], on_signal, handled[i]);
        ev_signal_start(EV_DEFAULT, &stop.signals[i]);
    }
}

void stopping_note_launch(void)
{
    stop.launched = true;
}

void stopping_begin(void)
{
    if (stop.stage == RUNNING)
        escalate(SIGTERM, NULL);
}

bool stopping_has_given_up(void)
{
    return stop.stage == GIVEN_UP;
}
