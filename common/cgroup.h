/* cgroup.h - limits and counts from control groups, v1 or v2. */
#pragma once

/* Which groups a process is in. NULL in place of one of these means this process. */
struct cgroups {
    const char *membership; /* in the form of /proc/self/cgroup */
    const char *root;       /* where the hierarchies are mounted */
};

/* The tightest quota, in whole CPUs, on those groups and their ancestors; or INT_MAX. */
int cgroup_cpu_quota(const struct cgroups *cgroups);
/* How many processes the kernel has killed there for lack of memory. */
long cgroup_oom_kills(const struct cgroups *cgroups);
