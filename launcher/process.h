/* process.h - starting child processes, for the head and the agent alike. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Readies this process to have many children: fills closed standard descriptors, raises the limit
 * on open files and ignores SIGPIPE. Children get the limit and the signals back. 0 or -errno. */
int process_prepare(void);

/* Looks for a program on PATH, then, if asked, in the working directory. A name with a slash is
 * only checked. Returns 0 or -errno. The caller frees `*out`. */
int process_find(const char *name, bool also_here, char **out);

struct process_request {
    const char *path;
    char *const *argv;
    int stdio[3];
    int kept_fd;      /* stays open in the child; or -1 */
    bool new_session; /* so it has no terminal; otherwise it has just a new process group */
    int *exec_error;  /* in shared memory, for the errno of a failed exec; or NULL */
};

/* Returns the child's id, or -errno. It does not wait for the exec. The child has this process's
 * environment, and is killed if this process dies. */
pid_t process_start(const struct process_request *request);
/* Kills and reaps every child, and every orphan that this process adopts meanwhile. */
void process_kill_descendants(void);

/* Such as "SIGSEGV". The result lasts until the next call. */
const char *signal_name(int signal);
int fd_set_nonblocking(int fd);
