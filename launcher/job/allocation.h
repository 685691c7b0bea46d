/* allocation.h - works out a job's list of hosts, and how their slots are counted.
 * Hosts that options name come first. Without those, it tries the default hosts and hostfile of the
 * settings, then those of a rankfile, then a scheduler's, and then this machine. The functions
 * that return an int return 0 or -errno. */
#pragma once

#include "launcher/job/job.h"

/* Adds the hosts that an option names, and keeps a copy of the source. */
int allocation_add(struct job *job, struct host_source source, struct cause *cause);
/* Moves a section's hosts to the job, so that every section may use them. */
int allocation_promote(struct job *job, struct section *section, struct cause *cause);
/* Fills in job->hosts. Call it last, once the options and the settings are known. */
int allocation_resolve(struct job *job, struct cause *cause);
/* Reads the job's hostfiles and rankfile again. If the hosts have changed, it replaces them, keeps
 * their histories, and returns true. If a file cannot be read, the job stays as it is, and `cause`
 * says why, unless that is because it is a pipe. Call allocation_free on `old` in every case. */
bool allocation_refresh(struct job *job, struct job *old, struct cause *cause);
/* Frees a job's hosts, its rankfile and the array of its sections. */
void allocation_free(struct job *job);
