/* rankfile.h - reads Open MPI's rankfile. Each line places one rank:
 *     rank N=HOST [slot=CPUS] [# comment] */
#pragma once

#include "launcher/job/job.h"

/* Fills in job->rankfile. The HOST +nK means the job's Kth host, counting from 0. Any other is
 * added to the job's hosts if it is new. Returns 0 or -errno. */
int rankfile_read(const char *path, struct job *job, struct cause *cause);
