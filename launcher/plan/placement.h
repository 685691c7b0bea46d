/* placement.h - decides each rank's host, number and CPUs. It has no side effects.
 *
 * It takes Open MPI's three steps. Mapping gives each program's ranks to hosts (mapper.c). Binding
 * gives each rank a place on its host, and perhaps CPUs (binding.c). Ranking then puts the ranks in
 * the order in which they are numbered (placement.c). */
#pragma once

#include "launcher/job/job.h"
#include "launcher/os/host_info.h"

struct placed_rank {
    int host;         /* an index into the job's hosts */
    int section;      /* an index into the job's sections */
    int local_rank;   /* its place among its host's ranks */
    int next_on_host; /* the rank with the next local rank, if there is one */
    char *cpus;       /* as cpulist_bind takes them; NULL if unbound */
    char *gpus;       /* NULL unless gpus_place has set them */
};

struct placement {
    int size;
    struct placed_rank *ranks; /* by rank */
    int *ranks_on, *slots_on;  /* for each host; slots are UNSTATED if they were not needed */
    int *first_on;             /* for each host that has ranks, the lowest */
    struct cause warning;      /* empty if there is none */
};

/* Loops over the numbers of one host's ranks, in rising order. */
#define PLACEMENT_EACH_ON(rank, placement, host)                                                   \
    for (int(rank) = (placement)->first_on[host], left = (placement)->ranks_on[host]; left > 0;    \
         left--, (rank) = (placement)->ranks[rank].next_on_host)

/* Whether the placement depends on the hosts' CPUs. Asking for those costs time, so most jobs do
 * not. */
bool placement_needs_host_info(const struct job *job);
/* `host_infos` has an item for each host, or is NULL if none is needed. Returns 0 or -EINVAL. */
int placement_plan(const struct job *job, const struct host_info *host_infos, struct placement *out,
                   struct cause *cause);
void placement_free(struct placement *placement);
/* The slots of a host that states none. `quota` is the number of CPUs that its cgroup allows. */
int placement_slots_from_cpus(const struct policy *policy, const struct topology *topology,
                              int quota);

/* Whether --nolocal or a restart leaves a host out. Its host_info is then not read. */
static inline bool placement_skips(const struct job *job, int host)
{
    if (job->hosts.items[host]->is_left_out)
        return true;
    return job->policy.skips_local && (job->uses_srun ? job->hosts.items[host] == job->hosts.local
                                                      : job->hosts.items[host]->is_local);
}
