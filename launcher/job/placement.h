/* placement.h - decides which rank runs on which host. It has no side effects. */
#pragma once

#include "launcher/job/job.h"

struct placement {
    int size;
    int *host_of;      /* for each rank, an index into the job's hosts */
    int *ranks_on;     /* for each host */
    int overfull_host; /* the first that has more ranks than its stated slots, or -1 */
};

/* Whether the hosts must be asked for their CPUs first. */
bool placement_needs_cpus(const struct job *job);
/* `cpus` has each host's usable CPUs, or is NULL if they are not needed. Returns 0 or -EINVAL. */
int placement_plan(const struct job *job, const int *cpus, struct placement *out,
                   struct cause *cause);
void placement_free(struct placement *placement);
