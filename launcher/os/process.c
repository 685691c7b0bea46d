#include "launcher/os/process.h"

#include <errno.h>
#include <ev.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/alloc.h"
#include "common/descriptor.h"
#include "common/message.h"
#include "common/procfs.h"
#include "common/text.h"
#include "launcher/os/status.h"

enum { MIN_STACK_SIZE = 64 << 10, THREAD_STACK_SIZE = 2 << 20 };

/* Children get this limit back, since some programs fail with a high one. */
static struct rlimit inherited_file_limit;

/* Ignoring SIGCHLD would discard the children's statuses, and blocking a signal would hide it. */
static bool prepare_signals(void)
{
    sigset_t none;
    sigemptyset(&none);
    return signal(SIGPIPE, SIG_IGN) != SIG_ERR && signal(SIGXFSZ, SIG_IGN) != SIG_ERR &&
           signal(SIGCHLD, SIG_DFL) != SIG_ERR && sigprocmask(SIG_SETMASK, &none, NULL) == 0;
}

/* A thread's stack would otherwise be as large as the main one's limit, which may be too small for
 * libpmix or too large to map. Returns 0 or an errno value. */
static int set_thread_stack_size(void)
{
    pthread_attr_t attributes;
    int error = pthread_attr_init(&attributes);
    if (error)
        return error;
    if (!(error = pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE)))
        error = pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
    return error;
}

static void on_libev_failure(const char *what)
{
    message_fatal("%s: %s", what, process_describe_error(errno));
}

int process_prepare(void)
{
    struct rlimit stack;
    int rc;
    if ((rc = descriptor_fill_standard()) < 0 || (rc = -set_thread_stack_size()) < 0)
        return rc;
    if (!prepare_signals() || getrlimit(RLIMIT_STACK, &stack) < 0 ||
        getrlimit(RLIMIT_NOFILE, &inherited_file_limit) < 0)
        return -errno;
    if (stack.rlim_cur < MIN_STACK_SIZE)
        message_fatal("the limit on the stack (ulimit -s) must be at least %d KiB",
                      MIN_STACK_SIZE >> 10);
    ev_set_syserr_cb(on_libev_failure);
    rlim_t most = inherited_file_limit.rlim_max;
    /* If this is refused, a job that needs more descriptors will say so. */
    (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){ most, most });
    return 0;
}

const char *process_own_path(void)
{
    static char path[PATH_MAX];
    if (!*path && readlink(OWN_PROGRAM, path, sizeof path - 1) < 0)
        *path = '\0';
    return path;
}

/* If `path` can be executed it moves to `*out`, and otherwise it is freed. */
static int try_program(char *path, char **out)
{
    struct stat status;
    int rc = 0;
    if (stat(path, &status) < 0 || access(path, X_OK) < 0)
        rc = -errno;
    else if (S_ISDIR(status.st_mode))
        rc = -EISDIR;
    if (rc == 0)
        *out = path;
    else
        free(path);
    return rc;
}

int process_find(const char *name, const char *first, bool also_here, char **out)
{
    if (strchr(name, '/'))
        return try_program(alloc_format("%s", name), out);
    const char *path = getenv("PATH");
    char *folders = alloc_format("%s%s%s%s", first ? first : "", first ? ":" : "",
                                 path ? path : "/usr/bin:/bin", also_here ? ":." : "");
    int result = -ENOENT;
    for (char *rest = folders, *folder; *name && result && (folder = strsep(&rest, ":"));) {
        char *candidate = alloc_format("%s/%s", *folder ? folder : ".", name);
        bool exists = access(candidate, F_OK) == 0;
        int rc = try_program(candidate, out);
        /* As in a shell, the search goes on past a file that cannot be executed. */
        if (exists && rc != -EISDIR)
            result = rc;
    }
    free(folders);
    return result;
}

int process_extend_variable(const char *name, const char *entry, bool at_front)
{
    const char *old = getenv(name);
    char *joined = old && *old
                       ? alloc_format("%s:%s", at_front ? entry : old, at_front ? old : entry)
                       : alloc_format("%s", entry);
    int rc = setenv(name, joined, 1) < 0 ? -errno : 0;
    free(joined);
    return rc;
}

static bool prepare_child(const struct process_request *request, pid_t parent)
{
    /* The parent may have died before the signal was asked for, so that is checked afterwards. */
    if (prctl(PR_SET_PDEATHSIG, request->outlives_parent ? 0 : SIGKILL) < 0 ||
        getppid() != parent || (request->new_session ? setsid() : setpgid(0, 0)) < 0)
        return false;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (dup2(request->stdio[fd], fd) < 0)
            return false;
    for (int number = 1; number < NSIG; number++)
        (void)signal(number, SIG_DFL); /* refused for those that cannot be changed */
    sigset_t none;
    sigemptyset(&none);
    return sigprocmask(SIG_SETMASK, &none, NULL) == 0;
}

int process_exec(const char *path, char *const *argv)
{
    if (setrlimit(RLIMIT_NOFILE, &inherited_file_limit) == 0)
        execv(path, argv);
    return -errno;
}

pid_t process_start(const struct process_request *request)
{
    sigset_t all, previous; /* the child must not run this process's handlers */
    sigfillset(&all);
    if (sigprocmask(SIG_SETMASK, &all, &previous) < 0)
        return -errno;
    pid_t parent = getpid();
    /* posix_spawn cannot set the signal at the parent's death, or the limit on open files. */
    /* NOLINTBEGIN(clang-analyzer-*.vfork,clang-analyzer-unix.Vfork) */
    pid_t child = request->only_execs ? vfork() : fork();
    if (child == 0)
        _exit(prepare_child(request, parent) ? request->run(request->context) : STATUS_CANNOT_RUN);
    /* NOLINTEND(clang-analyzer-*.vfork,clang-analyzer-unix.Vfork) */
    if (child < 0)
        child = -errno;
    else if (!request->new_session)
        (void)setpgid(child, child); /* the child does this too; either may run first */
    sigprocmask(SIG_SETMASK, &previous, NULL);
    return child;
}

int process_run(char *const *argv, struct buffer *output)
{
    int ends[2], status = 0;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    /* ldd is a bash script, and bash takes quadratic time over a large environment. */
    struct strings variables = { 0 };
    for (char **item = environ; *item; item++)
        if (text_starts_with(*item, "LD_") || text_starts_with(*item, "PATH=") ||
            text_starts_with(*item, "SLURM_"))
            strings_add(&variables, *item);
    pid_t child = 0;
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (!error) {
        if (!(error = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null",
                                                       O_RDONLY, 0)) &&
            !(error = posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO)) &&
            !(error = posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO)))
            error = posix_spawnp(&child, argv[0], &actions, NULL, argv, variables.items);
        posix_spawn_file_actions_destroy(&actions);
    }
    strings_free(&variables);
    close(ends[1]);
    while (!error && buffer_read(output, ends[0], BUFSIZ) > 0)
        continue;
    close(ends[0]);
    return error ? -error : TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0 ? -errno : status;
}

struct sweep {
    pid_t spared_session;
    struct buffer killed; /* their pid_t values */
};

static void kill_if_child(pid_t pid, void *context)
{
    struct sweep *sweep = context;
    if (procfs_status(pid).parent == getpid() && getsid(pid) != sweep->spared_session &&
        kill(pid, SIGKILL) == 0)
        buffer_append(&sweep->killed, &pid, sizeof pid);
}

void process_kill_descendants(pid_t spared_session)
{
    struct sweep sweep = { .spared_session = spared_session };
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) >= 0;) {
        if (pid > 0)
            continue;
        procfs_each_process(kill_if_child, &sweep);
        if (!buffer_length(&sweep.killed))
            break;
        for (; buffer_length(&sweep.killed); buffer_consume(&sweep.killed, sizeof pid)) {
            memcpy(&pid, buffer_bytes(&sweep.killed), sizeof pid);
            (void)TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0)); /* its children are then ours */
        }
    }
    buffer_free(&sweep.killed);
}

const char *process_signal_name(int signal)
{
#define NAME(signal) [signal] = #signal
    static const char *const names[] = {
        NAME(SIGHUP),  NAME(SIGINT),  NAME(SIGQUIT), NAME(SIGILL),  NAME(SIGTRAP), NAME(SIGABRT),
        NAME(SIGBUS),  NAME(SIGFPE),  NAME(SIGKILL), NAME(SIGUSR1), NAME(SIGSEGV), NAME(SIGUSR2),
        NAME(SIGPIPE), NAME(SIGALRM), NAME(SIGTERM), NAME(SIGXCPU), NAME(SIGXFSZ), NAME(SIGSYS),
    };
    static char numbered[32];
    if (signal >= 0 && (size_t)signal < COUNT_OF(names) && names[signal])
        return names[signal];
    snprintf(numbered, sizeof numbered, "signal %d", signal);
    return numbered;
}

const char *process_describe_error(int error)
{
    if (error == EMFILE)
        return "too many open files (ulimit -n)";
    return error == EAGAIN
               ? "too many processes and threads (ulimit -u), or too little memory (ulimit -v)"
               : strerror(error);
}

/* QEMU 7 does not emulate this. A job there still runs, though what a rank leaves may outlive it.
 */
bool process_become_subreaper(void)
{
    return prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 || errno == EINVAL;
}
