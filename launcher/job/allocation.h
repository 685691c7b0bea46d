/* allocation.h - settles which hosts a job has, from all the places that can name them.
 * Both functions return 0 or -errno. */
#pragma once

#include "launcher/job/job.h"

/* Makes a section's hosts the whole job's. */
int allocation_promote(struct job *job, struct section *section, struct cause *cause);
/* Call it last, when options and settings are known. */
int allocation_resolve(struct job *job, struct cause *cause);
