/* local.c - the backend for mpirun's own host.
 *
 * The agent is a plain fork of the head if the head has no event loop yet, which saves short jobs
 * an exec and a second fork. The head is then that agent's reaper (os/reaper.h). A later fork would
 * inherit the loop's watchers and other links' sockets, so later attempts run mpirun afresh. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/alloc.h"
#include "launcher/agent/agent.h"
#include "launcher/head/backend/backend.h"
#include "launcher/os/process.h"
#include "launcher/os/reaper.h"
#include "launcher/os/status.h"

struct forked_agent {
    pid_t pid;
    int channel;    /* -1 once a link has taken it */
    ev_child child; /* only to learn its exit status */
};

static int open_local(struct backend *backend, struct cause *cause)
{
    backend->name = "its agent";
    backend->carries_channel = backend->takes_any_path = true;
    return 0;
}

static int fork_agent(struct backend *backend)
{
    ASSERT(!backend->state); /* All names for this machine are one host. */
    if (EV_DEFAULT_UC)
        return 0;
    int ends[2];
    if (reaper_prepare() < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        /* A new session keeps the terminal's and the caller's signals from the ranks, so they get
         * each signal once, from the head. */
        _exit(setsid() < 0 ? STATUS_FAILED
                           : agent_run((struct head_connection){ ends[1], ends[1], NULL }, true));
    }
    int rc = pid < 0 ? -errno : 0;
    close(ends[1]);
    if (rc < 0) {
        close(ends[0]);
        return rc;
    }
    struct forked_agent *agent = backend->state = alloc_zeroed(1, sizeof *agent);
    *agent = (struct forked_agent){ .pid = pid, .channel = ends[0] };
    return 0;
}

static int take_forked_agent(struct backend *backend, pid_t *pid)
{
    struct forked_agent *agent = backend->state;
    if (!agent || agent->channel < 0)
        return -1;
    ev_child_init(&agent->child, command_note_exit, agent->pid, 0);
    ev_child_start(EV_DEFAULT, &agent->child);
    /* The agent may have died before the loop began to handle SIGCHLD. */
    ev_feed_signal_event(EV_DEFAULT, SIGCHLD);
    int channel = agent->channel;
    agent->channel = -1;
    *pid = agent->pid;
    return channel;
}

static void close_local(struct backend *backend)
{
    struct forked_agent *agent = backend->state;
    if (!agent)
        return;
    if (agent->channel >= 0)
        close(agent->channel); /* which makes the agent exit */
    else
        ev_child_stop(EV_DEFAULT, &agent->child);
    /* An agent that did not exit in good order may have left ranks and files behind. */
    if (agent->child.rstatus)
        reaper_clean_up();
    free(agent);
}

const struct backend_ops local_backend = {
    .open = open_local,
    .close = close_local,
    .prestart = fork_agent,
    .take_prestarted = take_forked_agent,
};
