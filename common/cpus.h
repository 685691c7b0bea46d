/* cpus.h - sets of CPUs, and how many this process can keep busy. */
#pragma once

#include <sched.h>
#include <stdbool.h>

/* Where an agent tells its ranks the count for the whole host. A rank's own affinity would
 * mislead it when a wrapper such as numactl has bound it. */
#define HOST_CPUS_VARIABLE "MUSTER_HOST_CPUS"

enum { MAX_CPUS = 8192 };

struct cpus {
    cpu_set_t mask[MAX_CPUS / CPU_SETSIZE];
};

/* Reads the kernel's form of list, as in "0-3,8". False if it is malformed. */
bool cpus_parse(const char *list, struct cpus *out);
int cpus_count(const struct cpus *cpus);
int cpus_count_shared(const struct cpus *a, const struct cpus *b);
/* The list that sysfs has for the PCI device at this address, or "". The caller frees it. */
char *cpus_local_to(const char *pci_address);

/* The CPUs in the affinity mask, or the cgroup's CPU quota rounded up if that is less. */
int cpus_usable(void);
/* The same with another process's mask. */
int cpus_usable_by(pid_t process);
