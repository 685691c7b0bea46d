/* oom.h - whether the kernel has recently killed a process in this cgroup for lack of memory.
 * A rank's exit status does not tell such a death from any other SIGKILL, so the monitor samples
 * the cgroup's count of these kills. */
#pragma once

#include <stdbool.h>

struct oom_monitor;

/* Kills from before this call do not count. */
struct oom_monitor *oom_monitor_create(void);
void oom_monitor_destroy(struct oom_monitor *monitor);
bool oom_monitor_saw_kill(const struct oom_monitor *monitor);

/* With memory.oom.group, the agent dies with its ranks, and only a second agent can tell why. */

/* Returns text for the head to keep, which is empty if the agent is in no such cgroup. The caller
 * frees it. */
char *oom_group_mark(void);
/* For an agent that has found the mark's maker gone. Malformed text gives false. */
bool oom_group_was_killed(const char *mark);
