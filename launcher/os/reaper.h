/* reaper.h - sees to it that a killed agent leaves nothing behind. The agent's parent is its
 * keeper: it adopts the ranks' orphans, and shares a list of the job's files. The head keeps the
 * local agent, which saves short jobs a fork. */
#pragma once

#include <stdbool.h>

/* Call it before forking the agent. Returns 0 or -errno. */
int reaper_prepare(void);
/* Returns only in the agent, or with -errno. `channel` is the descriptor that the agent reads. */
int reaper_fork_agent(int channel);
/* Kills the adopted processes, but for those of the keeper's own session, and removes the files. */
void reaper_clean_up(void);

/* For the agent. `pattern` is as for glob, and may match folders; `folder` is taken as it is. */
void reaper_add_files(const char *folder, const char *pattern);
void reaper_remove_files(void);
