/* reaper.h - makes sure that an agent which is killed leaves no process or file behind.
 *
 * The agent's parent is its reaper. As a subreaper it adopts the ranks if the agent dies, and the
 * two share a list of the job's files in memory. A remote agent forks to get such a parent. The
 * head is the reaper of the local agent, which saves a short job one fork.
 *
 * A process has one parent, so the list is static. */
#pragma once

#include <sys/types.h>

/* What a forked reaper says on stderr, before the name of the signal. */
#define REAPER_REPORT "its agent was killed by "

/* Makes this process the reaper of an agent that it will fork. Returns 0 or -errno. */
int reaper_prepare(void);
/* Forks, and returns 0 in the child, which is to be the agent; or returns -errno. The parent waits,
 * cleans up, and exits with the agent's status. `channel` is what the agent reads. */
int reaper_fork_agent(int channel);
/* In the reaper: kills the adopted processes, except those of its own session, and removes the
 * files. */
void reaper_clean_up(void);

/* In the agent: lists files to be removed. `pattern` is as for glob, and may match folders. It is
 * appended to `folder`, which is taken literally. The list has room for one job's patterns. */
void reaper_add_files(const char *folder, const char *pattern);
/* Removes the listed files, and empties the list. */
void reaper_remove_files(void);
/* Lists one more file, in place of the one that the last call named. */
void reaper_set_temporary(const char *path);

struct folder_guard {
    pid_t pid;
    int fd;
};

/* In the head, before it has an event loop: forks a process that removes a folder once this process
 * and the programs that it starts meanwhile are done with it, however they end. Returns 0, or
 * removes the folder and returns -errno. */
int reaper_guard_folder(const char *path, struct folder_guard *out);
/* Waits until the folder is gone. */
void reaper_release_folder(const struct folder_guard *guard);
