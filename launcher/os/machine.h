/* machine.h - loads hwloc's view of this host as quickly as it can be had.
 * hwloc's own variables, such as HWLOC_SYNTHETIC, apply. */
#pragma once

#include <hwloc.h>
#include <stdbool.h>

#include "common/message.h"

/* Call lazy_hwloc_load first. The caller destroys the topology. Finding I/O devices takes ten times
 * as long as all the rest. Returns 0 or -errno. */
int machine_load(hwloc_topology_t *out, bool with_devices, struct cause *cause);
/* Whether this host has fabric adapters. Only then does an MPI library need the devices. */
bool machine_has_devices(void);
