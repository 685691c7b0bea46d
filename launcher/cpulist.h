/* cpulist.h - lists of CPUs as text. */
#pragma once

#include "launcher/topology.h"

/* Writes the kernel's numbers for the chosen CPUs, as in "0-3,8". The caller frees the result. */
char *cpulist_format(const struct topology *topology, const bool *chosen);
/* Binds this process to such a list. Returns 0 or -errno. */
int cpulist_bind(const char *list);

/* Marks the CPUs that a user's list means, such as "0-2,5", "1:0-1" or "0:*;1:3". The numbers count
 * objects of level `unit`, within the package last named before a colon. With no topology, only
 * the syntax is checked. Returns 0 or -EINVAL. */
int cpulist_choose(const char *list, const struct topology *topology, enum level unit, bool *chosen,
                   struct cause *cause);
