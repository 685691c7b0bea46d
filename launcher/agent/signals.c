#include "launcher/agent/signals.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/message.h"
#include "common/procfs.h"

/* The last two are watched only under Slurm. */
static const int watched[] = { SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT };

static volatile sig_atomic_t senders[NSIG];

static void note_sender(int signal, siginfo_t *info, void *context)
{
    senders[signal] = info->si_pid;
    ev_feed_signal(signal);
}

/* slurmstepd is an ancestor, as init is. It has no id in a container's own namespace. */
static bool is_from_slurm(const struct signals *signals, int signal)
{
    pid_t sender = senders[signal];
    return signals->is_in_slurm &&
           (sender == 0 || (sender != 1 && procfs_descends_from(getpid(), sender)));
}

static void pass_on(struct signals *signals, int signal, bool is_repeat, bool ending)
{
    is_repeat |= signal == SIGTERM && signals->terminated_at;
    if (signal == SIGTERM && !signals->terminated_at)
        signals->terminated_at = now_ns();
    ranks_signal(signals->ranks, is_repeat ? 0 : signal, ending);
}

static void on_signal(struct ev_loop *loop, ev_signal *watcher, int events)
{
    struct signals *signals = watcher->data;
    int signal = watcher->signum;
    if (signals->are_ignored)
        return;
    /* Slurm suspends a job by SIGTSTP, and SIGSTOP a little later. mpirun may be outside the job,
     * and must not take the silence for a lost host. */
    if (signal == SIGTSTP || signal == SIGCONT) {
        wire_put_u32(channel_begin(signals->head, CONTROL_SUSPENDED), signal == SIGTSTP);
        channel_end(signals->head);
        return;
    }
    bool by_slurm = is_from_slurm(signals, signal);
    signals->by_slurm_at[signal] = by_slurm ? now_ns() : 0;
    if (signal == SIGTERM && !by_slurm) {
        channel_send(signals->head, CONTROL_PREEMPTED, NULL, 0);
        attach_listener_warn_head(signals->listener, signals->ranks);
    }
    if (signals->ranks)
        pass_on(signals, signal, by_slurm, false);
    else if (signal != SIGUSR1 && signal != SIGUSR2)
        ev_break(loop, EVBREAK_ALL);
}

void signals_watch(struct signals *signals)
{
    _Static_assert(COUNT_OF(watched) == COUNT_OF(signals->watchers), "one watcher for each");
    signals->is_in_slurm = getenv("SLURM_TASK_PID");
    for (size_t i = 0; i < COUNT_OF(watched) - (signals->is_in_slurm ? 0 : 2); i++) {
        ev_signal_init(&signals->watchers[i], on_signal, watched[i]);
        signals->watchers[i].data = signals;
        ev_signal_start(EV_DEFAULT, &signals->watchers[i]);
        struct sigaction action = { .sa_sigaction = note_sender,
                                    .sa_flags = SA_SIGINFO | SA_RESTART };
        if (signals->is_in_slurm && sigaction(watched[i], &action, NULL) < 0)
            message_fatal("cannot start: %s", strerror(errno));
    }
}

void signals_take_frame(struct signals *signals, struct wire_reader *body)
{
    int signal = wire_get_below(body, NSIG);
    bool ending = wire_get_u32(body);
    if (body->failed)
        return;
    int64_t at = signals->by_slurm_at[signal];
    signals->by_slurm_at[signal] = 0;
    pass_on(signals, signal, at && (ending || now_ns() - at < 2 * NS_PER_SECOND), ending);
}
