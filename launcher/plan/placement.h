/* placement.h - decides each rank's host, number and CPUs. It has no side effects.
 * Each program's ranks are shared out among its hosts (share.c), given a place and CPUs on each
 * (binding.c), and then numbered. */
#pragma once

#include "launcher/job/job.h"
#include "launcher/os/host_info.h"

struct placed_rank {
    int host; /* an index into the job's hosts */
    int section;
    int local_rank;
    char *cpus; /* as cpulist_bind takes them; NULL if unbound */
    char *gpus; /* NULL unless gpus_place has set them */
};

struct placement {
    int size;
    struct placed_rank *ranks;
    int *ranks_on, *slots_on; /* for each host; slots are UNSTATED if they were not needed */
    struct cause warning;     /* empty if there is none */
};

/* Whether the hosts must be whole first. */
bool placement_needs_host_info(const struct job *job);
/* `surveys` has one for each host, or is NULL if they are not needed. Returns 0 or -EINVAL. */
int placement_plan(const struct job *job, const struct host_info *host_infos, struct placement *out,
                   struct cause *cause);
void placement_free(struct placement *placement);
/* The slots of a host that states none. */
int placement_slots_from_cpus(const struct policy *policy, const struct topology *topology,
                              int quota);

/* Whether --nolocal leaves a host out. It then needs no survey. */
static inline bool placement_skips(const struct job *job, int host)
{
    return job->policy.skips_local && job->hosts.items[host]->is_local;
}
