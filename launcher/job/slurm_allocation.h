/* slurm_allocation.h - reads what Slurm's variables say about a job's nodes and tasks.
 * Both functions return 0 or -errno; the cause names the variable. */
#pragma once

#include "launcher/job/job.h"

/* Adds the nodes in this variable, with their slots and CPUs. None is marked as local. */
int slurm_allocation_read(const char *variable, struct hosts *nodes, struct cause *cause);
/* Gives the job srun's defaults for whatever its options leave open: each task's CPUs and GPUs,
 * and, if the job's hosts are the `whole` allocation, the tasks' number and order. */
int slurm_allocation_apply(struct job *job, bool whole, struct cause *cause);
