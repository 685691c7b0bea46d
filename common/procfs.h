/* procfs.h - what /proc says about other processes.
 * A process may end at any moment, so that is no error: the answer is then zero, false or empty. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "common/strings.h"

/* Calls `visit` for each process that is visible to this one. */
void procfs_each_process(void (*visit)(pid_t pid, void *context), void *context);

struct procfs_status {
    pid_t parent;
    bool is_stopped; /* by a signal or a debugger */
    bool is_ending;  /* it is already exiting, so a signal can no longer change its status */
};

/* Returns all zeros if there is no such process. */
struct procfs_status procfs_status(pid_t pid);
/* Whether the process's argv[1] is `argument`. */
bool procfs_has_first_argument(pid_t pid, const char *argument);
/* Whether `ancestor` is the process's parent, or its parent's parent, and so on. */
bool procfs_descends_from(pid_t pid, pid_t ancestor);
/* Returns the id of the process's first mount, which is in no other mount namespace. Unlike the
 * namespace's own id, any user may read it. */
long procfs_mount_id(pid_t pid);
/* Whether the process runs the same executable file as this one. */
bool procfs_runs_own_program(pid_t pid);
/* Whether the process runs as the same user as this one. */
bool procfs_is_own(pid_t pid);
/* Adds the paths of the files from which the process has mapped code. */
void procfs_list_code(pid_t pid, struct strings *out);

/* Returns how many threads this process has, or 0 if /proc does not say. */
int procfs_own_thread_count(void);
/* Whether `holds` is true of every thread of this process but the caller. It is false if /proc does
 * not say. */
bool procfs_all_other_threads(bool (*holds)(pid_t thread, void *context), void *context);
/* The system call in which a thread is blocked. Its number is -1 if there is none, or if /proc does
 * not say. */
struct procfs_syscall {
    long number;
    unsigned long arguments[4];
};
struct procfs_syscall procfs_thread_syscall(pid_t thread);
/* Whether a thread of this process waits, with no time limit, for another of its threads. */
bool procfs_thread_awaits_thread(pid_t thread);
/* Whether this process has a timer from timer_create. */
bool procfs_has_own_timers(void);
/* Whether a debugger is attached to the calling thread. */
bool procfs_is_own_traced(void);
