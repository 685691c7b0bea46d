/* cgroup.h - limits and counts from control groups, v1 or v2. */
#pragma once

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
