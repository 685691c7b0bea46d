#include "launcher/agent/ranks.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/cpus.h"
#include "common/procfs.h"
#include "common/stack.h"
#include "launcher/agent/exec.h"
#include "launcher/agent/oom.h"
#include "launcher/agent/rank_stacks.h"
#include "launcher/control/notify.h"
#include "launcher/os/process.h"
#include "launcher/os/status.h"

#define LINGER_STEP_SECONDS 1.0

struct child {
    pid_t pid;
    bool is_running; /* until it is reaped */
    bool was_told;   /* it was signalled to end before it began to exit by itself */
    int64_t started_at, told_at;
};

struct ranks {
    struct ranks_config config;
    struct channel *head;
    struct child *children;        /* by local rank */
    struct exec_failure *failures; /* by local rank, in memory shared with the children */
    int started, running;          /* counts of children */
    bool ending;                   /* the head is ending the job */
    struct oom_monitor *oom;
    struct swap *swap; /* NULL unless the job swaps libraries */
    struct rank_stacks *stacks;
    bool has_read_crashes;
    ev_prepare done_check;
    /* After the ranks have exited, a background child of theirs, such as a `tee`, may still be
     * writing. This timer ticks while the agent lingers for it. */
    ev_timer linger;
    long linger_left; /* seconds */
};

static void report_failure(const struct ranks *ranks, int local_rank, int status, const char *why)
{
    char *what =
        alloc_format("start %s", ranks->config.launch->ranks[local_rank].program->argv.items[0]);
    notify_cannot_start(ranks->head, status, what, why);
    free(what);
}

static int64_t nanoseconds(struct timeval time)
{
    return time.tv_sec * NS_PER_SECOND + time.tv_usec * 1000;
}

/* A rank that is noting its stack has already failed, though the kernel does not know that yet. */
static bool crashed_before_told(const struct ranks *ranks, int local_rank, int signal)
{
    struct crash_record *record = alloc_resize(NULL, 1, sizeof *record);
    bool crashed = crash_record_read(ranks->config.wait_table, local_rank, record) &&
                   record->signal == signal && record->at < ranks->children[local_rank].told_at;
    free(record);
    return crashed;
}

static void on_rank_exit(struct ranks *ranks, int local_rank, int status,
                         const struct rusage *usage)
{
    struct child *child = &ranks->children[local_rank];
    child->is_running = false;
    ranks->running--;
    profile_relay_note_exit(ranks->config.profile, local_rank);
    /* This comes first, so that the head hears of an abort before the exit that follows it. */
    int finalizes = pmi_service_remove_rank(ranks->config.pmi, local_rank);
    const struct exec_failure *failure = &ranks->failures[local_rank];
    if (failure->program_is_missing) {
        struct buffer *frame = channel_begin(ranks->head, CONTROL_PROGRAM_MISSING);
        wire_put_u32(frame, (uint32_t)ranks->config.launch->ranks[local_rank].rank);
        wire_put_text(frame, failure->why);
        channel_end(ranks->head);
        return;
    }
    if (failure->status) {
        report_failure(ranks, local_rank, failure->status, failure->why);
        return;
    }
    bool was_killed = WIFSIGNALED(status);
    if (was_killed && child->was_told)
        child->was_told = !crashed_before_told(ranks, local_rank, WTERMSIG(status));
    notify_ending_in_full(ranks->head,
                          (struct ending){
                              .rank = ranks->config.launch->ranks[local_rank].rank,
                              .kind = was_killed ? ENDING_SIGNAL
                                      : status   ? ENDING_STATUS
                                                 : ENDING_SUCCESS,
                              .number = was_killed ? WTERMSIG(status)
                                        : status   ? WEXITSTATUS(status)
                                                   : finalizes,
                              .was_told = child->was_told,
                              .out_of_memory = status && (!child->was_told || status == SIGKILL) &&
                                               oom_monitor_saw_kill(ranks->oom),
                              .pid = child->pid,
                              .wall_ns = now_ns() - child->started_at,
                              .cpu_ns = nanoseconds(usage->ru_utime) + nanoseconds(usage->ru_stime),
                              .peak_bytes = (int64_t)usage->ru_maxrss * 1024,
                          });
}

void ranks_handle_exit(struct ranks *ranks, pid_t pid, int status, const struct rusage *usage)
{
    for (int i = 0; i < ranks->started; i++)
        if (ranks->children[i].pid == pid && ranks->children[i].is_running)
            on_rank_exit(ranks, i, status, usage);
}

/* Whether a rank's process group is safe to signal. Once the rank is reaped, its id may be given to
 * another process, unless this one still has a child in that group. */
static bool group_is_ours(const struct ranks *ranks, int local_rank)
{
    siginfo_t unused;
    return ranks->children[local_rank].is_running ||
           waitid(P_PGID, (id_t)ranks->children[local_rank].pid, &unused,
                  WEXITED | WNOHANG | WNOWAIT) == 0;
}

/* While the job is being ended, the rest of a rank's group gets the grace period too. A wrapper
 * script may die of SIGTERM while the program under it is still writing a checkpoint. */
static bool is_in_grace_period(const struct ranks *ranks)
{
    for (int i = 0; ranks->ending && i < ranks->started; i++)
        if (group_is_ours(ranks, i))
            return true;
    return false;
}

/* Time in which the head keeps the output waiting does not count against the writers. */
static void on_linger_tick(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct ranks *ranks = CONTAINER_OF(timer, struct ranks, linger);
    if (rank_output_is_waiting(ranks->config.output) || is_in_grace_period(ranks) ||
        (!ranks->ending && --ranks->linger_left > 0))
        return;
    if (!ranks->ending)
        notify_warning(ranks->head,
                       "killed processes that kept the ranks' output open beyond the grace period");
    process_kill_descendants(PROCESS_SPARE_NONE);
    rank_output_drain(ranks->config.output);
}

static void check_done(struct ev_loop *loop, ev_prepare *check, int events)
{
    struct ranks *ranks = CONTAINER_OF(check, struct ranks, done_check);
    if (ranks->running > 0 || rank_stacks_is_busy(ranks->stacks))
        return;
    if (rank_output_is_open(ranks->config.output) || is_in_grace_period(ranks)) {
        ev_timer_start(loop, &ranks->linger);
        return;
    }
    ev_timer_stop(loop, &ranks->linger);
    if (!profile_relay_finish(ranks->config.profile))
        return;
    process_kill_descendants(PROCESS_SPARE_NONE);
    if (!ranks->has_read_crashes)
        rank_stacks_send_crashes(ranks->stacks, ranks->config.wait_table);
    ranks->has_read_crashes = true;
    if (rank_stacks_is_busy(ranks->stacks))
        return;
    ev_prepare_stop(loop, check);
    wire_put_u32(channel_begin(ranks->head, CONTROL_DONE),
                 pmi_service_holds_data(ranks->config.pmi));
    channel_end(ranks->head);
}

/* The rank's ends of its connections, in the order in which they are opened. */
enum { FD_STDIN, FD_STDOUT, FD_PMI, FD_STDERR, FD_KINDS };

/* Returns the descriptor, or -errno. */
static int open_descriptor(const struct ranks_config *config, int local_rank, int kind)
{
    int rank = config->launch->ranks[local_rank].rank;
    if (kind == FD_STDIN)
        return rank_input_add(config->input,
                              launch_message_reads_stdin(config->launch->stdin_rank, rank));
    if (kind == FD_PMI)
        return pmi_service_add_rank(config->pmi, local_rank);
    return rank_output_add(config->output, local_rank, rank,
                           kind == FD_STDOUT ? STREAM_STDOUT : STREAM_STDERR);
}

/* Yama lets a child of the agent trace a rank only if the rank allows it. The variable has Muster's
 * library do the same in a wrapper's child. If either fails, the report says what is missing. */
static int exec_traceable_rank(void *context)
{
    (void)prctl(PR_SET_PTRACER, getppid(), 0, 0, 0);
    (void)setenv("MUSTER_GET_STACK_TRACES", "1", true);
    return exec_rank(context);
}

static int start_one(struct ranks *ranks, struct exec_request exec)
{
    bool merges_stderr = exec.launch->merges_stderr;
    int fds[FD_KINDS] = { 0 }, wanted = merges_stderr ? FD_STDERR : FD_KINDS, opened = 0, rc = 0;
    while (opened < wanted && (rc = open_descriptor(&ranks->config, exec.local_rank, opened)) >= 0)
        fds[opened++] = rc;
    if (rc >= 0) {
        exec.pmi_fd = fds[FD_PMI];
        exec.failure = &ranks->failures[exec.local_rank];
        rc = process_start(&(struct process_request){
            .stdio = { fds[FD_STDIN], fds[FD_STDOUT], fds[merges_stderr ? FD_STDOUT : FD_STDERR] },
            .run = exec.launch->gets_stacks ? exec_traceable_rank : exec_rank,
            .context = &exec });
    }
    while (opened--)
        close(fds[opened]);
    if (rc < 0)
        return rc;
    ranks->children[ranks->started++] =
        (struct child){ .pid = rc, .is_running = true, .started_at = now_ns() };
    ranks->running++;
    pmi_service_note_pid(ranks->config.pmi, exec.local_rank, rc);
    return 0;
}

static size_t failures_size(const struct ranks *ranks)
{
    return (size_t)ranks->config.launch->rank_count * sizeof *ranks->failures;
}

static int start_all(struct ranks *ranks)
{
    const struct ranks_config *config = &ranks->config;
    ranks->failures =
        mmap(NULL, failures_size(ranks), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int rc = ranks->failures == MAP_FAILED ? -errno : 0;
    struct exec_request exec = { .launch = config->launch,
                                 .is_fork = config->is_fork,
                                 .swap = ranks->swap,
                                 .files = config->files,
                                 .wait_table_fd = config->wait_table,
                                 .host_cpus = cpus_usable(),
                                 .pmix_port = pmi_service_pmix_port(config->pmi),
                                 .rejoin_address = pmi_service_rejoin_address(config->pmi) };
    while (rc == 0 && (exec.local_rank = ranks->started) < config->launch->rank_count) {
        rc = start_one(ranks, exec);
        /* Reading the cgroup takes a while, so it is done as the first rank starts up. */
        if (!ranks->oom)
            ranks->oom = oom_monitor_create();
        heartbeat_send_if_due(config->heartbeat);
    }
    return rc;
}

struct ranks *ranks_create(struct ranks_config config)
{
    struct ranks *ranks = alloc_zeroed(1, sizeof *ranks);
    ranks->config = config;
    ranks->head = config.heartbeat->channel;
    ranks->children = alloc_zeroed((size_t)config.launch->rank_count, sizeof *ranks->children);
    ranks->stacks = rank_stacks_create(ranks->head, config.launch->rank_count);
    ranks->linger_left = config.launch->grace;
    ev_timer_init(&ranks->linger, on_linger_tick, LINGER_STEP_SECONDS, LINGER_STEP_SECONDS);
    ev_prepare_init(&ranks->done_check, check_done);
    ev_prepare_start(EV_DEFAULT, &ranks->done_check);
    struct cause cause;
    if (config.launch->swaps_library &&
        !(ranks->swap = swap_create(file_receiver_libraries(config.files), &cause))) {
        notify_cannot_start(ranks->head, STATUS_CANNOT_RUN, "use --library muster", cause.text);
        return ranks;
    }
    int rc = start_all(ranks);
    if (rc < 0)
        report_failure(ranks, ranks->started, STATUS_CANNOT_RUN, process_describe_error(-rc));
    return ranks;
}

bool ranks_are_running(const struct ranks *ranks)
{
    return ranks->running > 0 || rank_output_is_open(ranks->config.output);
}

pid_t ranks_pid(const struct ranks *ranks, int local_rank)
{
    return ranks->children[local_rank].is_running ? ranks->children[local_rank].pid : 0;
}

void ranks_send_stacks(struct ranks *ranks, const pid_t *pids)
{
    rank_stacks_send_live(ranks->stacks, pids);
}

void ranks_signal(struct ranks *ranks, int signal, bool ending)
{
    ranks->ending |= ending;
    for (int i = 0; i < ranks->started; i++) {
        if (!group_is_ours(ranks, i))
            continue;
        pid_t leader = ranks->children[i].pid;
        if (ending && !ranks->children[i].was_told && ranks->children[i].is_running) {
            ranks->children[i].was_told = !procfs_status(leader).is_ending;
            ranks->children[i].told_at = now_ns();
        }
        /* The rank may have left its group. Other failures mean that it is gone already. */
        if (kill(-leader, signal) < 0 && ranks->children[i].is_running)
            (void)kill(leader, signal);
        if (ending) /* a stopped rank could not act on the signal */
            (void)kill(-leader, SIGCONT);
    }
    if (signal == SIGKILL) {
        rank_output_ignore_window(ranks->config.output);
        profile_relay_hurry(ranks->config.profile);
    }
}

void ranks_destroy(struct ranks *ranks)
{
    ranks_signal(ranks, SIGKILL, true);
    process_kill_descendants(PROCESS_SPARE_NONE);
    ev_timer_stop(EV_DEFAULT, &ranks->linger);
    ev_prepare_stop(EV_DEFAULT, &ranks->done_check);
    rank_stacks_destroy(ranks->stacks);
    oom_monitor_destroy(ranks->oom);
    swap_destroy(ranks->swap);
    if (ranks->failures && ranks->failures != MAP_FAILED)
        munmap(ranks->failures, failures_size(ranks));
    free(ranks->children);
    free(ranks);
}
