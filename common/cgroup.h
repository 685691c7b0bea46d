/* cgroup.h - limits and counts from control groups, v1 or v2. */
#pragma once

#include <stdbool.h>

/* Which groups a process is in. Only tests make one: a NULL pointer means this process's groups. */
struct cgroups {
    const char *membership; /* in the form of /proc/self/cgroup */
    const char *root;       /* where the hierarchies are mounted */
};

/* Returns the lowest CPU quota of the groups and their ancestors, rounded up to whole CPUs, or
 * INT_MAX if there is none. */
int cgroup_cpu_quota(const struct cgroups *cgroups);
/* Returns how many processes the OOM killer has killed in the nearest group that counts them, or
 * on the whole host if none does. */
long cgroup_oom_kills(const struct cgroups *cgroups);
/* Notes how often the kernel has killed whole groups, if it would kill this one so (v2's
 * memory.oom.group). Otherwise the text is empty. The caller frees it. */
char *cgroup_mark_kills(const struct cgroups *cgroups);
/* Whether that count has risen since. If the group has been removed, its nearest remaining ancestor
 * answers, and that also counts the group's siblings. Any process of the host may ask. */
bool cgroup_was_killed(const char *mark);
