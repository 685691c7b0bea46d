/* procfs.h - what /proc says about other processes. One that has gone has no parent and no files.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

void procfs_each_process(void (*visit)(pid_t pid, void *context), void *context);

struct procfs_status {
    pid_t parent;
    bool is_stopped;
    bool is_ending; /* nothing can change any more how it ends */
};

/* All zeros if there is no such process. */
struct procfs_status procfs_status(pid_t pid);
bool procfs_has_first_argument(pid_t pid, const char *argument);
bool procfs_descends_from(pid_t pid, pid_t ancestor);
/* The path of a mapped file whose name starts with `prefix`, or NULL. The caller frees it. */
char *procfs_mapped_file(pid_t pid, const char *prefix);
