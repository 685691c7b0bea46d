/* machine.h - this host, as hwloc sees it. Its own variables, such as HWLOC_SYNTHETIC, apply. */
#pragma once

#include <hwloc.h>
#include <stdbool.h>

#include "common/message.h"

/* Finding devices takes ten times as long as the rest. Returns 0 or -errno. */
int machine_load(hwloc_topology_t *out, bool with_devices, struct cause *cause);
/* Whether there are fabric adapters, among which a library would choose the nearest. */
bool machine_has_devices(void);
