/* network_job.h - describes --check-network as an ordinary job, so that it reaches its hosts and
 * chooses its transports as any other would. Each host has one rank, which is the agent's own
 * program. That loads Muster's library, and runs mpi/tool/network_check.c. */
#pragma once

#include "common/cause.h"
#include "launcher/job/job.h"

/* The ranks' first argument. Their agent adds the folder of the library. */
#define NETWORK_JOB_OPTION "--check-network-rank"

/* Call it once the command line has been read. Gives the job its program. Returns 0 or -EINVAL. */
int network_job_begin(struct job *job, struct cause *cause);
/* Call it once the settings have been applied. Drops those that are meant for a user's program. */
void network_job_override_defaults(struct job *job);
