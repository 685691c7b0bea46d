/* process.h - finds programs, and starts and kills child processes, for the head and the agent. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "common/buffer.h"

/* Leads to the running program, even if its file has been replaced or deleted. */
#define OWN_PROGRAM "/proc/self/exe"

/* Readies this process to have many children, whatever it has inherited: fills closed standard
 * descriptors, raises the limit on open files, unblocks all signals, and ignores SIGPIPE and
 * SIGXFSZ. Children get the inherited limit, and the default for every signal. Returns 0 or -errno.
 */
int process_prepare(void);

/* Where this program is, or "" if that is unknown. */
const char *process_own_path(void);

/* Looks for a program in the folders of `first`, which may be NULL, then on PATH, and then, if
 * asked, in the working directory. A name with a slash is only checked. Returns 0 or -errno.
 * The caller frees `*out`. */
int process_find(const char *name, const char *first, bool also_here, char **out);

/* Adds an entry at the front or the back of a variable such as PATH. Returns 0 or -errno. */
int process_extend_variable(const char *name, const char *entry, bool at_front);

struct process_request {
    int stdio[3];         /* the child's stdin, stdout and stderr */
    bool new_session;     /* with no terminal; otherwise it gets only a new process group */
    bool outlives_parent; /* Otherwise it is killed if this process dies. */
    /* Runs in the child and ends in process_exec, or else returns an exit status. */
    int (*run)(void *context);
    void *context;
    /* `run` changes no memory and execs at once, so the child may borrow this process's memory
     * until then. Copying the page tables for each of many children would take quadratic time. */
    bool only_execs;
};

/* Returns the child's id, or -errno. It waits for the exec only with `only_execs`. */
pid_t process_start(const struct process_request *request);
/* Restores the limit on open files, and executes the program. It returns only -errno. */
int process_exec(const char *path, char *const *argv);
/* Runs a program from PATH to its end, and appends its stdout and stderr to `output`. Returns its
 * wait status, or -errno. The program gets no variables but PATH, LD_* and SLURM_*. */
int process_run(char *const *argv, struct buffer *output);

enum { PROCESS_SPARE_NONE = -2 };
/* Kills and reaps every child, and then every orphan that this process adopts as a result. It
 * spares those in one session, unless that is PROCESS_SPARE_NONE. */
void process_kill_descendants(pid_t spared_session);

/* Returns a name such as "SIGSEGV". The result lasts until the next call. */
const char *process_signal_name(int signal);
/* Like strerror, for a failure to start a process or a thread. It names the limit to raise. */
const char *process_describe_error(int error);
/* Makes this process inherit its descendants' orphans. Returns false with errno set if it fails. */
bool process_become_subreaper(void);
