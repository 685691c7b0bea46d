/* allocation.h - works out a job's list of hosts, and how their slots are counted.
 * Hosts that options name come first. Without those, it tries the default hosts and hostfile of the
 * settings, then those of a rankfile, then a scheduler's, and then this machine. Both functions
 * return 0 or -errno. */
#pragma once

#include "launcher/job/job.h"

/* Moves a section's hosts to the job, so that every section may use them. */
int allocation_promote(struct job *job, struct section *section, struct cause *cause);
/* Fills in job->hosts. Call it last, once the options and the settings are known. */
int allocation_resolve(struct job *job, struct cause *cause);
