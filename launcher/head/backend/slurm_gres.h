/* slurm_gres.h - the GPUs and other generic resources (GRES) that a Slurm job has on each node.
 *
 * A step inherits the job's request for GPUs. Unless that was for each node, a step of one task a
 * node would get too few of them, or be refused. So the agents' steps name what each node has. */
#pragma once

#include "common/strings.h"
#include "launcher/job/hosts.h"

struct slurm_gres {
    struct strings options; /* each distinct --gres option. The first is "", to inherit. */
    int *option_of;         /* by host, an index into those */
};

/* Asks scontrol, if the job's variables show a need. If that fails, all hosts inherit. */
void slurm_gres_find(struct slurm_gres *out, const struct hosts *hosts);
/* Takes a line of `scontrol --details show job`, and changes it. It is public for the fuzz target.
 */
void slurm_gres_take_line(struct slurm_gres *gres, const struct hosts *hosts, char *line);
void slurm_gres_free(struct slurm_gres *gres);
