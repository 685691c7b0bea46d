/* reaper.h - makes sure that an agent which is killed leaves no process or file behind.
 *
 * The agent's parent is its reaper. As a subreaper it adopts the ranks if the agent dies, and the
 * two share a list of the job's files in memory. A remote agent forks to get such a parent. The
 * head is the reaper of the local agent, which saves a short job one fork.
 *
 * A process has one parent, so the list is static. */
#pragma once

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

/* In any process: removes a file, or a folder with all that is in it. */
void reaper_remove_tree(const char *path);
