#include "launcher/agent/ranks.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/cpus.h"
#include "common/procfs.h"
#include "launcher/agent/exec.h"
#include "launcher/agent/oom.h"
#include "launcher/agent/pmi/pmi1_service.h"
#include "launcher/agent/pmi/pmix_service.h"
#include "launcher/agent/rank_input.h"
#include "launcher/agent/rank_output.h"
#include "launcher/control/notify.h"
#include "launcher/os/process.h"
#include "launcher/os/status.h"

#define LINGER_STEP_SECONDS 1.0

struct child {
    pid_t pid;
    bool is_running; /* until it is reaped */
    bool was_told;   /* to end, while it still could have gone on */
    int64_t started_at;
};

static struct {
    struct channel *head;
    const struct launch_message *launch;
    struct child *children;        /* by local rank */
    struct exec_failure *failures; /* likewise, in memory shared with the children */
    int started, running;
    bool ending;
    ev_timer linger;
    long linger_left; /* seconds for which background children, such as a `tee`, may yet write */
    ev_prepare check;
    ev_async reaper;
} ranks;

static void report_failure(int local_rank, int status, const char *why)
{
    char *what = alloc_format("start %s", ranks.launch->ranks[local_rank].program->argv.items[0]);
    notify_cannot_start(ranks.head, status, what, why);
    free(what);
}

static int64_t nanoseconds(struct timeval time)
{
    return time.tv_sec * NS_PER_SECOND + time.tv_usec * 1000;
}

static void on_rank_exit(int local_rank, int status, const struct rusage *usage)
{
    struct child *child = &ranks.children[local_rank];
    child->is_running = false;
    ranks.running--;
    int finalizes = pmi_service_remove_rank(local_rank); /* reports an abort, if it sent one */
    const struct exec_failure *failure = &ranks.failures[local_rank];
    if (failure->status) {
        report_failure(local_rank, failure->status, failure->why);
        return;
    }
    bool was_killed = WIFSIGNALED(status);
    notify_ending_in_full(
        ranks.head,
        (struct ending){
            .rank = ranks.launch->ranks[local_rank].rank,
            .kind = was_killed ? ENDING_SIGNAL
                    : status   ? ENDING_STATUS
                               : ENDING_SUCCESS,
            .number = was_killed ? WTERMSIG(status)
                      : status   ? WEXITSTATUS(status)
                                 : finalizes,
            .was_told = child->was_told,
            .out_of_memory = status && (!child->was_told || status == SIGKILL) && oom_has_struck(),
            .wall_ns = now_ns() - child->started_at,
            .cpu_ns = nanoseconds(usage->ru_utime) + nanoseconds(usage->ru_stime),
            .peak_bytes = (int64_t)usage->ru_maxrss * 1024,
        });
}

static void reap(struct ev_loop *loop, ev_async *reaper, int events)
{
    int status;
    struct rusage usage;
    for (pid_t pid; (pid = wait4(-1, &status, WNOHANG, &usage)) > 0;)
        for (int i = 0; i < ranks.started; i++)
            if (ranks.children[i].pid == pid && ranks.children[i].is_running)
                on_rank_exit(i, status, &usage);
}

static void on_child_signal(int number)
{
    int error = errno;
    ev_async_send(EV_DEFAULT_UC, &ranks.reaper);
    errno = error;
}

/* In place of libev's reaping, which would throw away what each rank has used. */
static int watch_children(void)
{
    ev_async_init(&ranks.reaper, reap);
    ev_set_priority(&ranks.reaper, EV_MINPRI); /* an abort goes before the exits that it causes */
    ev_async_start(EV_DEFAULT, &ranks.reaper);
    struct sigaction action = { .sa_handler = on_child_signal,
                                .sa_flags = SA_RESTART | SA_NOCLDSTOP };
    return sigaction(SIGCHLD, &action, NULL) < 0 ? -errno : 0;
}

/* Once a rank is reaped its id may be reused, unless this process has a child left in its group. */
static bool group_is_ours(int local_rank)
{
    siginfo_t unused;
    return ranks.children[local_rank].is_running ||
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
        notify_warning(ranks.head,
                       "killed processes that kept the ranks' output open beyond the grace period");
    process_kill_descendants(PROCESS_SPARE_NONE);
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
    process_kill_descendants(PROCESS_SPARE_NONE);
    wire_put_u32(channel_begin(ranks.head, CONTROL_DONE), pmix_service_holds_data());
    channel_end(ranks.head);
}

/* Opens them in order, and stops at the first that is -errno. Returns how many are open. */
static int open_descriptors(int local_rank, int fds[4])
{
    int rank = ranks.launch->ranks[local_rank].rank;
    if ((fds[0] = rank_input_add(launch_message_reads_stdin(ranks.launch->stdin_rank, rank))) < 0)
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
    ranks.children[ranks.started++] = (struct child){ rc, true, false, now_ns() };
    ranks.running++;
    return 0;
}

void ranks_start(struct heartbeat *head, const struct launch_message *launch, bool is_fork,
                 int wait_table)
{
    ranks.head = head->channel;
    ranks.launch = launch;
    ranks.children = alloc_zeroed((size_t)launch->rank_count, sizeof *ranks.children);
    ranks.linger_left = launch->grace;
    ev_timer_init(&ranks.linger, on_linger_over, LINGER_STEP_SECONDS, LINGER_STEP_SECONDS);
    ev_prepare_init(&ranks.check, check_done);
    ev_prepare_start(EV_DEFAULT, &ranks.check);

    ranks.failures = mmap(NULL, (size_t)launch->rank_count * sizeof *ranks.failures,
                          PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int rc = ranks.failures == MAP_FAILED ? -errno : watch_children();
    struct exec_request exec = { .launch = launch,
                                 .is_fork = is_fork,
                                 .wait_table_fd = wait_table,
                                 .host_cpus = cpus_usable(),
                                 .pmix_port = pmix_service_port() };
    while (rc == 0 && (exec.local_rank = ranks.started) < launch->rank_count) {
        rc = start_one(exec);
        if (exec.local_rank == 0) /* while the first is still starting */
            oom_watch();
        heartbeat_send_if_due(head);
    }
    if (rc < 0)
        report_failure(ranks.started, STATUS_CANNOT_RUN, strerror(-rc));
}

pid_t ranks_pid(int local_rank)
{
    return ranks.children[local_rank].is_running ? ranks.children[local_rank].pid : 0;
}

void ranks_signal(int signal, bool ending)
{
    ranks.ending |= ending;
    for (int i = 0; i < ranks.started; i++) {
        if (!group_is_ours(i))
            continue;
        pid_t leader = ranks.children[i].pid;
        if (ending && !ranks.children[i].was_told && ranks.children[i].is_running)
            ranks.children[i].was_told = !procfs_status(leader).is_ending;
        /* The rank may have left its group. Other failures mean that it is gone already. */
        if (kill(-leader, signal) < 0 && ranks.children[i].is_running)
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
    process_kill_descendants(PROCESS_SPARE_NONE);
    free(ranks.children);
}
