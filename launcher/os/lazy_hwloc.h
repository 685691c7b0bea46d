/* lazy_hwloc.h - hwloc, loaded when a job first needs it.
 * Linking it would add a tenth to the start of every job. So this program has its own hwloc_*
 * functions, which pass the call on, and which hwloc's inline ones can use too. */
#pragma once

#include "common/message.h"

/* Call it before any of hwloc's functions. Returns 0 or -ENOENT. */
int lazy_hwloc_load(struct cause *cause);
