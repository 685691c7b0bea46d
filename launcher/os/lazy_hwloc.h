/* lazy_hwloc.h - loads hwloc when a job first needs it.
 * Linking it would make every job start a tenth slower. So this program defines the hwloc_*
 * functions that it uses, and each forwards to the loaded library. Callers use hwloc.h as usual,
 * including its inline functions. A loaded library belongs to the process, so the pointers are
 * static. */
#pragma once

#include "common/message.h"

/* Call it before any of hwloc's functions. It loads the system's hwloc, or if `user` is the path of
 * a library, the copy which that library uses. Nothing that an earlier copy made may be in use.
 * Returns 0 or -ENOENT. */
int lazy_hwloc_load(const char *user, struct cause *cause);
