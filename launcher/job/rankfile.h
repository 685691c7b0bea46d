/* rankfile.h - one rank a line: rank N=HOST [slot=CPUS] [# comment] */
#pragma once

#include "launcher/job/job.h"

/* Fills in the job's pinned ranks. A HOST such as +n1 counts in the job's hosts, and any other is
 * added to them if need be. Returns 0 or -errno. */
int rankfile_read(const char *path, struct job *job, struct cause *cause);
