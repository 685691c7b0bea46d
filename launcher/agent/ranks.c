#include "launcher/agent/ranks.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/alloc.h"
#include "launcher/agent/rendezvous.h"
#include "launcher/agent/report.h"
#include "launcher/agent/streams.h"
#include "launcher/environment.h"
#include "launcher/process.h"
#include "launcher/status.h"

/* How long a rank's background children, such as a `tee`, may keep its output open. */
#define LINGER_SECONDS 1.0

static struct {
    struct channel *head;
    const struct launch *launch;
    ev_child *children; /* by local rank; active until it is reaped */
    int *exec_errors;   /* likewise, in memory shared with the children */
    int started, running;
    bool ending;
    ev_timer linger;
    ev_prepare check;
} ranks;

static void report_cannot_start(int error, bool is_program)
{
    const char *program = ranks.launch->argv.items[0];
    char *here = getcwd(NULL, 0), *why;
    bool missing = is_program && error == ENOENT;
    if (missing && !strchr(program, '/'))
        why = alloc_format("not found on PATH or in %s", here ? here : "the working directory");
    else if (missing && access(program, F_OK) == 0)
        why = alloc_format("its interpreter is missing");
    else if (missing && *program != '/' && here)
        why = alloc_format("%s (the working directory there is %s)", strerror(error), here);
    else
        why = alloc_format("%s", strerror(error));
    struct buffer *frame = channel_begin(ranks.head, FRAME_CANNOT_START);
    wire_put_u32(frame, missing ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
    wire_put_text(frame, why);
    channel_end(ranks.head);
    free(why);
    free(here);
}

static void on_rank_exit(struct ev_loop *loop, ev_child *child, int events)
{
    int local_rank = (int)(child - ranks.children), status = child->rstatus;
    ev_child_stop(loop, child);
    ranks.running--;
    bool finalized = rendezvous_remove_rank(local_rank); /* reports an abort, if it sent one */
    int rank = ranks.launch->ranks[local_rank];
    if (ranks.exec_errors[local_rank])
        report_cannot_start(ranks.exec_errors[local_rank], true);
    else if (WIFSIGNALED(status))
        report_ending(ranks.head, rank, ENDING_SIGNAL, WTERMSIG(status));
    else if (WEXITSTATUS(status))
        report_ending(ranks.head, rank, ENDING_STATUS, WEXITSTATUS(status));
    else
        report_ending(ranks.head, rank, finalized ? ENDING_FINALIZED : ENDING_UNFINALIZED, 0);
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
    if (streams_are_paused() || has_grace_left())
        return;
    process_kill_descendants();
    streams_drain();
}

static void check_done(struct ev_loop *loop, ev_prepare *check, int events)
{
    if (ranks.running > 0)
        return;
    if (streams_are_open() || has_grace_left()) {
        ev_timer_start(loop, &ranks.linger);
        return;
    }
    ev_timer_stop(loop, &ranks.linger);
    ev_prepare_stop(loop, check);
    process_kill_descendants();
    channel_send(ranks.head, FRAME_DONE, NULL, 0);
}

static int start_one(const char *path, int local_rank)
{
    struct process_request request = { .path = path,
                                       .argv = ranks.launch->argv.items,
                                       .exec_error = &ranks.exec_errors[local_rank] };
    if ((request.kept_fd = rendezvous_add_rank(local_rank)) < 0)
        return request.kept_fd;
    int rc = environment_set_rank(ranks.launch, local_rank, request.kept_fd);
    if (rc == 0 &&
        (rc = streams_add_rank(local_rank, ranks.launch->ranks[local_rank], request.stdio)) == 0) {
        rc = process_start(&request);
        for (size_t i = 0; i < COUNT_OF(request.stdio); i++)
            close(request.stdio[i]);
    }
    close(request.kept_fd);
    if (rc < 0)
        return rc;
    ev_child_init(&ranks.children[local_rank], on_rank_exit, rc, 0);
    ev_child_start(EV_DEFAULT, &ranks.children[local_rank]);
    ranks.started++;
    ranks.running++;
    return 0;
}

static int prepare(bool is_fork, int cpus)
{
    const struct launch *launch = ranks.launch;
    ranks.exec_errors = mmap(NULL, (size_t)launch->rank_count * sizeof(int), PROT_READ | PROT_WRITE,
                             MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    /* Where the launcher's directory does not exist, ranks start in the agent's. */
    if (ranks.exec_errors == MAP_FAILED ||
        (chdir(launch->directory) == 0 && setenv("PWD", launch->directory, 1) < 0))
        return -errno;
    return environment_apply(launch, is_fork, cpus);
}

void ranks_start(struct channel *head, const struct launch *launch, bool is_fork, int cpus)
{
    ranks.head = head;
    ranks.launch = launch;
    ranks.children = alloc_zeroed((size_t)launch->rank_count, sizeof *ranks.children);
    ev_timer_init(&ranks.linger, on_linger_over, LINGER_SECONDS, LINGER_SECONDS);
    ev_prepare_init(&ranks.check, check_done);
    ev_prepare_start(EV_DEFAULT, &ranks.check);

    char *path = NULL;
    int rc = prepare(is_fork, cpus);
    if (rc == 0 && (rc = process_find(launch->argv.items[0], true, &path)) < 0) {
        report_cannot_start(-rc, true);
        return;
    }
    for (int i = 0; i < launch->rank_count && rc == 0; i++)
        rc = start_one(path, i);
    if (rc < 0)
        report_cannot_start(-rc, false);
    free(path);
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
        streams_lift_window();
}

void ranks_close(void)
{
    ranks_signal(SIGKILL, true);
    process_kill_descendants();
    free(ranks.children);
}
