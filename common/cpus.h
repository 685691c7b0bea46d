/* cpus.h - sets of CPUs, and how many this process can keep busy. */
#pragma once

#include <sched.h>
#include <stdbool.h>

/* The variable in which an agent tells its ranks how many CPUs the job may use on their host. A
 * rank cannot tell that from its own affinity, which is narrower if it has been bound. */
#define HOST_CPUS_VARIABLE "MUSTER_HOST_CPUS"

enum { MAX_CPUS = 8192 };

struct cpus {
    cpu_set_t mask[MAX_CPUS / CPU_SETSIZE];
};

/* Reads the kernel's form of list, as in "0-3,8". False if it is malformed. */
bool cpus_parse(const char *list, struct cpus *out);
bool cpus_has(const struct cpus *cpus, int cpu);
int cpus_count(const struct cpus *cpus);
/* How many CPUs are in both sets. */
int cpus_count_shared(const struct cpus *a, const struct cpus *b);
/* Whether sysfs describes the CPUs. It does not in a minimal root, or in some sandboxes. */
bool cpus_have_topology(void);
/* Returns the list of the CPUs that are nearest to a PCI device, or "" if sysfs does not say. The
 * caller frees it. */
char *cpus_local_to(const char *pci_address);

/* Returns how many CPUs are in the affinity mask, or the cgroup's CPU quota if that is less. */
int cpus_usable(void);
/* As cpus_usable, but it counts cores. It is quick, since it takes all to be like the present one.
 */
int cpus_usable_cores(void);
/* As cpus_usable, but with another process's affinity mask. */
int cpus_usable_by(pid_t process);
