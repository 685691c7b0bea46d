/* procfs.h - what /proc says about other processes. One that has gone has no parent and no files.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

void procfs_each_process(void (*visit)(pid_t pid, void *context), void *context);
/* Returns 0 if there is none. */
pid_t procfs_parent(pid_t pid);
bool procfs_descends_from(pid_t pid, pid_t ancestor);
/* The path of a mapped file whose name starts with `prefix`, or NULL. The caller frees it. */
char *procfs_mapped_file(pid_t pid, const char *prefix);
