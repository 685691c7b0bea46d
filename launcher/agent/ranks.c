#include "launcher/agent/ranks.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/cpus.h"
#include "launcher/agent/exec.h"
#include "launcher/agent/input.h"
#include "launcher/agent/output.h"
#include "launcher/agent/pmi1_service.h"
#include "launcher/agent/pmix_service.h"
#include "launcher/agent/report.h"
#include "launcher/process.h"
#include "launcher/status.h"

#define LINGER_STEP_SECONDS 1.0

static struct {
    struct channel *head;
    const struct launch *launch;
    ev_child *children;            /* by local rank; active until it is reaped */
    struct exec_failure *failures; /* likewise, in memory shared with the children */
    int started, running;
    bool ending;
    ev_timer linger;
    long linger_left; /* seconds for which background children, such as a `tee`, may yet write */
    ev_prepare check;
} ranks;

static void report_failure(int local_rank, int status, const char *why)
{
    char *what = alloc_format("start %s", ranks.launch->ranks[local_rank].program->argv.items[0]);
    report_cannot_start(ranks.head, status, what, why);
    free(what);
}

static void on_rank_exit(struct ev_loop *loop, ev_child *child, int events)
{
    int local_rank = (int)(child - ranks.children), status = child->rstatus;
    ev_child_stop(loop, child);
    ranks.running--;
    int finalizes = rendezvous_remove_rank(local_rank); /* reports an abort, if it sent one */
    int rank = ranks.launch->ranks[local_rank].rank;
    const struct exec_failure *failure = &ranks.failures[local_rank];
    if (failure->status)
        report_failure(local_rank, failure->status, failure->why);
    else if (WIFSIGNALED(status))
        report_ending(ranks.head, rank, ENDING_SIGNAL, WTERMSIG(status));
    else if (WEXITSTATUS(status))
        report_ending(ranks.head, rank, ENDING_STATUS, WEXITSTATUS(status));
    else
        report_ending(ranks.head, rank, ENDING_SUCCESS, finalizes);
}

/* Once a rank is reaped its id may be reused, unless this process has a child left in its group. */
static bool group_is_ours(int local_rank)
{
    siginfo_t unused;
    return ev_is_active(&ranks.children[local_rank]) ||
           waitid(P_PGID, (id_t)ranks.children[local_rank].pid, &unused,
                  WEXITED | WNOHANG | WNOWAIT) == 0;
}

/* A wrapper script may die of SIGTERM while the program under it is writing a checkpoint. */
static bool has_grace_left(void)
{
    for (int i = 0; ranks.ending && i < ranks.started; i++)
        if (group_is_ours(i))
            return true;
    return false;
}

static void on_linger_over(struct ev_loop *loop, ev_timer *timer, int events)
{
    if (rank_output_is_waiting() || has_grace_left() || (!ranks.ending && --ranks.linger_left > 0))
        return;
    if (!ranks.ending)
        report_warning(ranks.head,
                       "killed processes that kept the ranks' output open beyond the grace period");
    process_kill_descendants();
    rank_output_drain();
}

static void check_done(struct ev_loop *loop, ev_prepare *check, int events)
{
    if (ranks.running > 0)
        return;
    if (rank_output_is_open() || has_grace_left()) {
        ev_timer_start(loop, &ranks.linger);
        return;
    }
    ev_timer_stop(loop, &ranks.linger);
    ev_prepare_stop(loop, check);
    process_kill_descendants();
    wire_put_u32(channel_begin(ranks.head, FRAME_DONE), pmix_service_holds_data());
    channel_end(ranks.head);
}

/* Opens them in order, and stops at the first that is -errno. Returns how many are open. */
static int open_descriptors(int local_rank, int fds[4])
{
    int rank = ranks.launch->ranks[local_rank].rank;
    if ((fds[0] = rank_input_add(launch_reads_stdin(ranks.launch->stdin_rank, rank))) < 0)
        return 0;
    if ((fds[1] = rank_output_add(local_rank, rank, STREAM_STDOUT)) < 0)
        return 1;
    if ((fds[2] = pmi1_service_add_rank(local_rank)) < 0)
        return 2;
    if (ranks.launch->merges_stderr)
        return 3;
    return (fds[3] = rank_output_add(local_rank, rank, STREAM_STDERR)) < 0 ? 3 : 4;
}

static int start_one(struct exec_request exec)
{
    int fds[5] = { 0 }, open = open_descriptors(exec.local_rank, fds), rc = fds[open];
    if (rc == 0) {
        exec.pmi_fd = fds[2];
        exec.failure = &ranks.failures[exec.local_rank];
        int errors = ranks.launch->merges_stderr ? fds[1] : fds[3];
        rc = process_start(
            &(struct process_request){ { fds[0], fds[1], errors }, false, exec_rank, &exec });
    }
    while (open--)
        close(fds[open]);
    if (rc < 0)
        return rc;
    ev_child_init(&ranks.children[exec.local_rank], on_rank_exit, rc, 0);
    ev_child_start(EV_DEFAULT, &ranks.children[exec.local_rank]);
    ranks.started++;
    ranks.running++;
    return 0;
}

void ranks_start(struct channel *head, const struct launch *launch, bool is_fork)
{
    ranks.head = head;
    ranks.launch = launch;
    ranks.children = alloc_zeroed((size_t)launch->rank_count, sizeof *ranks.children);
    ranks.linger_left = launch->grace;
    ev_timer_init(&ranks.linger, on_linger_over, LINGER_STEP_SECONDS, LINGER_STEP_SECONDS);
    ev_prepare_init(&ranks.check, check_done);
    ev_prepare_start(EV_DEFAULT, &ranks.check);

    ranks.failures = mmap(NULL, (size_t)launch->rank_count * sizeof *ranks.failures,
                          PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int rc = ranks.failures == MAP_FAILED ? -errno : 0;
    struct exec_request exec = { .launch = launch,
                                 .is_fork = is_fork,
                                 .host_cpus = cpus_usable(),
                                 .pmix_port = pmix_service_port() };
    while (rc == 0 && (exec.local_rank = ranks.started) < launch->rank_count)
        rc = start_one(exec);
    if (rc < 0)
        report_failure(ranks.started, STATUS_CANNOT_RUN, strerror(-rc));
}

void ranks_signal(int signal, bool ending)
{
    ranks.ending |= ending;
    for (int i = 0; i < ranks.started; i++) {
        if (!group_is_ours(i))
            continue;
        pid_t leader = ranks.children[i].pid;
        /* The rank may have left its group. Other failures mean that it is gone already. */
        if (kill(-leader, signal) < 0 && ev_is_active(&ranks.children[i]))
            (void)kill(leader, signal);
        if (ending)
            (void)kill(-leader, SIGCONT);
    }
    if (signal == SIGKILL)
        rank_output_stop_waiting();
}

void ranks_close(void)
{
    ranks_signal(SIGKILL, true);
    process_kill_descendants();
    free(ranks.children);
}
