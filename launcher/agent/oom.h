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
