#include "launcher/os/reaper.h"

#include <errno.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/buffer.h"
#include "common/message.h"
#include "launcher/os/process.h"
#include "launcher/os/status.h"

enum {
    MAX_PATTERNS = 6, /* a temporary file, two folders, and the shared memory of three MPIs */
    STOPPED_POLL_MS = 200
};

static char (*patterns)[2 * PATH_MAX]; /* in shared memory; the unused ones are empty */
static int pattern_count = 1;          /* The first is the temporary file. */

int reaper_prepare(void)
{
    patterns = mmap(NULL, MAX_PATTERNS * sizeof *patterns, PROT_READ | PROT_WRITE,
                    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return patterns == MAP_FAILED || !process_become_subreaper() ? -errno : 0;
}

static void set_pattern(char *slot, const char *folder, const char *pattern)
{
    struct buffer text = { 0 };
    for (; *folder; folder++)
        buffer_printf(&text, "%s%c", strchr("\\*?[", *folder) ? "\\" : "", *folder);
    buffer_printf(&text, "%s", pattern);
    __atomic_store_n(slot, 0, __ATOMIC_SEQ_CST);
    if (buffer_length(&text) < sizeof *patterns) {
        /* The first byte is written last. If the agent were killed halfway through, the start of
         * the path could name something else. */
        memcpy(slot + 1, buffer_bytes(&text) + 1, buffer_length(&text));
        __atomic_store_n(slot, *buffer_bytes(&text), __ATOMIC_RELEASE);
    }
    buffer_free(&text);
}

void reaper_add_files(const char *folder, const char *pattern)
{
    if (pattern_count < MAX_PATTERNS)
        set_pattern(patterns[pattern_count++], folder, pattern);
}

void reaper_set_temporary(const char *path)
{
    set_pattern(patterns[0], path, "");
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    if (remove(path) < 0 && errno != ENOENT)
        message("cannot remove %s: %s", path, strerror(errno));
    return 0;
}

static void remove_tree(const char *path)
{
    if (nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) < 0 && errno != ENOENT)
        message("cannot remove %s: %s", path, strerror(errno));
}

void reaper_remove_files(void)
{
    for (int i = 0; i < pattern_count; i++) {
        glob_t found;
        if (!*patterns[i] || glob(patterns[i], GLOB_NOSORT, NULL, &found) != 0)
            continue;
        for (char **path = found.gl_pathv; *path; path++)
            remove_tree(*path);
        globfree(&found);
    }
    while (pattern_count)
        *patterns[--pattern_count] = '\0';
    pattern_count = 1;
}

int reaper_guard_folder(const char *path, struct folder_guard *out)
{
    int ends[2]; /* The end for writing is left for programs to inherit. */
    int rc = pipe(ends) < 0 ? -errno : 0;
    if (rc == 0 && (out->pid = fork()) == 0) {
        (void)setsid(); /* out of Ctrl-C's way; a new child cannot be refused */
        close(ends[1]);
        (void)!TEMP_FAILURE_RETRY(read(ends[0], &(char){ 0 }, 1));
        remove_tree(path);
        _exit(0);
    }
    if (rc == 0) {
        rc = out->pid < 0 ? -errno : 0;
        close(ends[0]);
        out->fd = ends[1];
        if (rc == 0)
            return 0;
        close(ends[1]);
    }
    remove_tree(path);
    return rc;
}

void reaper_release_folder(const struct folder_guard *guard)
{
    close(guard->fd);
    (void)TEMP_FAILURE_RETRY(waitpid(guard->pid, NULL, 0));
}

void reaper_clean_up(void)
{
    process_kill_descendants(getsid(0));
    pattern_count = MAX_PATTERNS; /* only the agent knew how many it had added */
    reaper_remove_files();
}

/* Returns the agent's wait status. A stopped agent would never notice that the head has closed the
 * channel, so the reaper watches for that and kills it. */
static int await_agent(pid_t agent, int channel)
{
    for (bool is_stopped = false;;) {
        int status = 0;
        pid_t changed =
            waitpid(agent, &status, WUNTRACED | WCONTINUED | (is_stopped ? WNOHANG : 0));
        if (changed < 0 && errno != EINTR)
            message_fatal("cannot wait for the agent: %s", strerror(errno));
        if (changed > 0 && (WIFEXITED(status) || WIFSIGNALED(status)))
            return status;
        is_stopped = changed > 0 ? WIFSTOPPED(status) : is_stopped;
        if (is_stopped && poll(&(struct pollfd){ channel, POLLRDHUP, 0 }, 1, STOPPED_POLL_MS) > 0)
            (void)kill(agent, SIGKILL); /* it is this process's child */
    }
}

int reaper_fork_agent(int channel)
{
    int rc = reaper_prepare();
    pid_t agent = rc < 0 ? -1 : fork();
    if (agent < 0)
        return rc < 0 ? rc : -errno;
    if (agent == 0) /* in a session of its own, so that killing one's group spares the other */
        return setsid() < 0 ? -errno : 0;
    static const int ignored[] = { SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2 }; /* the agent's */
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        (void)signal(ignored[i], SIG_IGN);
    (void)prctl(PR_SET_NAME, "muster-keeper"); /* the name that the manual gives it */
    int status = await_agent(agent, channel);
    if (status != 0)
        reaper_clean_up();
    if (WIFSIGNALED(status))
        dprintf(STDERR_FILENO, REAPER_REPORT "%s\n", process_signal_name(WTERMSIG(status)));
    _exit(WIFSIGNALED(status) ? STATUS_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status));
}
