/* cpus.h - how many CPUs this process can keep busy. */
#pragma once

/* Where an agent tells its ranks the count for the whole host. A rank's own affinity would
 * mislead it when a wrapper such as numactl has bound it. */
#define HOST_CPUS_VARIABLE "MUSTER_HOST_CPUS"

/* The CPUs in the affinity mask, or the cgroup's CPU quota rounded up if that is less. */
int cpus_usable(void);
