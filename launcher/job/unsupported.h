/* unsupported.h - reports the settings of other launchers that Muster does not honour, and names
 * that look like slips for its own. A setting that only tunes another MPI passes in silence. */
#pragma once

#include "launcher/job/job.h"

/* Call it once the settings files are read and the hosts are known. Returns -EINVAL for a
 * setting that would put ranks elsewhere or run them differently, and only warns of the rest. */
int unsupported_check(const struct job *job, struct cause *cause);
