/* rankfile.h - reads Open MPI's rankfile. Each line places one rank:
 *     rank N=HOST [slot=CPUS] [# comment] */
#pragma once

#include "launcher/job/job.h"

/* Fills in job->rankfile. The HOST +nK means the job's Kth host, counting from 0, or the Kth
 * of `nodes` if the job has none. A new host is added to the job's. Returns 0 or -errno. */
int rankfile_read(const char *path, struct job *job, const struct hosts *nodes,
                  struct cause *cause);
