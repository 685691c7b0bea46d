/* sysfs_topology.h - reads the topology from Linux's sysfs, for hosts that have no hwloc.
 * It gives the same order and the same objects as hwloc does. */
#pragma once

#include "launcher/os/topology.h"

/* Lists the `allowed` CPUs, of which there must be at least one. `sysfs` is "/sys", except in
 * tests. A file that is missing or malformed is passed over, so with no sysfs at all, each CPU is a
 * core. Call topology_free afterwards. */
void sysfs_topology_read(const char *sysfs, const struct cpus *allowed, struct topology *out);
