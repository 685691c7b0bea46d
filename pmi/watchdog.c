#include "pmi/watchdog.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/text.h"

/* Its stdin comes from the rank, and its stdout is the launcher's socket. */
#define SCRIPT "trap '' HUP INT QUIT TERM USR1 USR2; exec 3<&0; { read a <&3 || echo cmd=abort; } &"

static int to_watchdog = -1;

/* A child that the rank has forked must not hide the rank's death. */
static void forget(void)
{
    if (to_watchdog >= 0)
        close(to_watchdog);
    to_watchdog = -1;
}

/* Returns 0 or an errno. */
static int spawn(int input, int output, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions), fd;
    if (error)
        return error;
    if (!(error = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO)))
        error = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    /* If the shell held one of the program's pipes, the reader would never see its end. */
    DIR *open_fds = opendir("/proc/self/fd");
    for (const struct dirent *entry; !error && open_fds && (entry = readdir(open_fds));)
        if (text_to_int(entry->d_name, STDERR_FILENO, INT_MAX, &fd))
            error = posix_spawn_file_actions_addclose(&actions, fd);
    if (open_fds)
        closedir(open_fds);
    if (!error)
        error =
            posix_spawn(pid, "/bin/sh", &actions, NULL,
                        (char *[]){ "muster-watchdog", "-c", SCRIPT, NULL }, (char *[]){ NULL });
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

int watchdog_start(int pmi_fd)
{
    int ends[2];
    pid_t pid;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    int error = pthread_atfork(NULL, NULL, forget);
    if (!error && !(error = spawn(ends[1], pmi_fd, &pid)))
        (void)TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0)); /* the program may have reaped it */
    close(ends[1]);
    to_watchdog = ends[0];
    return -error;
}

void watchdog_stop(void)
{
    if (to_watchdog >= 0)
        (void)send(to_watchdog, "\n", 1, MSG_NOSIGNAL); /* it fails only if the shell has gone */
    forget();
}
