#include "launcher/agent/worker.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/message.h"
#include "common/procfs.h"
#include "launcher/control/control.h"
#include "launcher/os/process.h"
#include "launcher/os/status.h"

/* In a pod that shares its process namespace, or the node's, only mounts tell containers apart. A
 * process that has the mounts of process 1 may be in no container at all. */
static bool is_in_container(pid_t pid)
{
    long own = procfs_mount_id(getpid()), first = procfs_mount_id(1);
    return getpid() == 1 || procfs_descends_from(pid, getpid()) ||
           (own && first && own != first && procfs_mount_id(pid) == own);
}

struct sweep {
    int signal; /* or 0, only to count */
    int agents;
};

static void signal_if_agent(pid_t pid, void *context)
{
    struct sweep *sweep = context;
    /* An mpirun that runs here too has a fork for its agent, and must have time to report. */
    bool is_musters =
        procfs_has_first_argument(pid, AGENT_OPTION) ||
        (procfs_runs_own_program(pid) && !procfs_has_first_argument(pid, WORKER_OPTION));
    sweep->agents += is_musters && is_in_container(pid) && kill(pid, sweep->signal) == 0;
}

/* Runs in the child. */
static int run_command(void *context)
{
    char **words = context, *path = NULL;
    int rc = process_find(words[0], NULL, false, &path);
    rc = rc < 0 ? rc : process_exec(path, words);
    message("cannot run %s: %s", words[0], strerror(-rc));
    return rc == -ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
}

int worker_run(char **command)
{
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, SIGTERM);
    sigaddset(&awaited, SIGINT);
    if (sigprocmask(SIG_BLOCK, &awaited, NULL) < 0 || !process_become_subreaper())
        message_fatal("cannot start: %s", strerror(errno));
    struct process_request request = { { 0, 1, 2 }, .run = run_command, .context = command };
    pid_t child = *command ? process_start(&request) : 0;
    if (child < 0)
        message_fatal("cannot fork: %s", process_describe_error(-child));
    int result = 0, status = 0;
    for (bool is_stopping = false, has_told_child = false;;) {
        /* The agents are not children, so nothing says when they end. */
        const struct timespec poll = { .tv_nsec = 50 * NS_PER_MS };
        int signal = sigtimedwait(&awaited, NULL, is_stopping ? &poll : NULL);
        for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
            if (ended == child && !has_told_child)
                result =
                    WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNAL_BASE + WTERMSIG(status);
            child = ended == child ? 0 : child;
        }
        struct sweep sweep = { !is_stopping && signal > 0 && signal != SIGCHLD ? SIGTERM : 0, 0 };
        if ((is_stopping |= sweep.signal != 0))
            procfs_each_process(signal_if_agent, &sweep);
        if (!sweep.agents && !child && (is_stopping || *command))
            return result;
        if (!sweep.agents && is_stopping && !has_told_child)
            has_told_child = kill(child, SIGTERM) == 0;
    }
}
