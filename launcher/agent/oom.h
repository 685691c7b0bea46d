/* oom.h - whether the kernel has lately killed a process here for lack of memory. Nothing else
 * tells such a death from any other SIGKILL. */
#pragma once

#include <stdbool.h>

void oom_watch(void);
bool oom_has_struck(void);
