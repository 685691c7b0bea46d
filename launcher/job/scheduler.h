/* scheduler.h - finds the batch job that mpirun is in, and fits a job's hosts into its allocation.
 * A fault in the scheduler's variables is held back until it is known that the job needs them. */
#pragma once

#include "launcher/job/job.h"

/* All zeros means that there is no batch job. */
struct batch_job {
    struct hosts nodes;
    bool
        is_wanted_whole; /* Only some of the programs name hosts, so the others may use any node. */
    bool is_slurm;
    struct cause fault; /* empty unless the nodes could not be read */
};

/* Looks for the schedulers that the setting ras allows. The caller frees `out->nodes`. */
void scheduler_find_job(struct batch_job *out);
/* Gives the job the allocation's nodes if it names no hosts, and otherwise matches its hosts with
 * them. It also decides whether srun is used. Returns 0 or -errno. */
int scheduler_apply(struct batch_job *batch, struct job *job, struct cause *cause);
