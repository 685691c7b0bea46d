/* cpulist.h - lists of CPUs in the kernel's numbers, as the head sends them to agents. */
#pragma once

#include "launcher/os/topology.h"

/* Writes the kernel's numbers for the chosen CPUs, as in "0-3,8". The caller frees the result. */
char *cpulist_format(const struct topology *topology, const bool *chosen);
/* Binds this process to such a list. Returns 0 or -errno. */
int cpulist_bind(const char *list);
