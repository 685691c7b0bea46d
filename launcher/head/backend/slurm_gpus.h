/* slurm_gpus.h - counts the GPUs that a Slurm job has on each node.
 *
 * A step inherits the job's request for GPUs. Unless that was for each node, a step of one task a
 * node would get too few of them, or be refused. So the agents' step must say how many it wants. */
#pragma once

#include "launcher/job/job.h"

struct slurm_gpus {
    int *on_host;     /* all 0 if the step is to inherit the job's request */
    int fewest, most; /* on any of the job's nodes */
};

/* Asks scontrol, if the job's variables show a need and it is no dry run. Returns 0 or -EIO. The
 * caller frees `on_host` either way. */
int slurm_gpus_count(const struct job *job, struct slurm_gpus *gpus, struct cause *cause);
/* Takes a line of `scontrol --details show job`, and changes it. It is public for the fuzz target.
 */
void slurm_gpus_take_line(struct slurm_gpus *gpus, const struct hosts *hosts, char *line);
