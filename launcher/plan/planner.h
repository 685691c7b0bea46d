/* planner.h - the state that the steps of placement.h share, and the steps themselves.
 * It is private to this folder. A step returns 0, or -EINVAL with `cause` filled in. */
#pragma once

#include "launcher/plan/placement.h"

/* A position in the entries of a host list. */
struct cursor {
    int entry; /* the one that is being filled */
    int used;  /* how many ranks it has been given */
};

struct planner {
    const struct job *job;
    struct policy policy; /* a copy of the job's, in which the steps resolve defaults */
    /* For each host, the CPUs within --cpu-set. NULL if the placement needs no host_info. */
    struct topology *topologies;
    const struct host_info *host_infos; /* with each host's whole topology; NULL if that is */
    struct placement plan; /* the result so far; ranks are in order of mapping until numbered */
    int capacity;          /* of plan.ranks */
    /* For each rank, an index into its host's CPUs. Ranking by object takes the rank to be in the
     * object around that CPU, whether or not it is bound. NULL if `topologies` is. */
    int *home_cpus;
    struct cursor cursor; /* in the job's host list, where the next section carries on */
    struct cause *cause;
};

/* Appends a section's ranks to the plan, with their hosts but no CPUs. */
int mapper_map_section(struct planner *planner, int section);

/* Whether the policy binds ranks. */
bool binding_is_wanted(const struct policy *policy);
/* Resolves the levels of mapping and binding, whose defaults depend on the job's size. */
void binding_resolve_defaults(struct policy *policy, int size);
/* Gives every rank its home CPU, and the CPUs that it is bound to. It runs before ranking, so a
 * rank's `local_rank` is still its place in the order of mapping. */
int binding_assign(struct planner *planner);

/* How many ranks a host has so far, with those of the other jobs. */
static inline int load_on(const struct planner *planner, int host)
{
    return planner->plan.ranks_on[host] + planner->job->hosts.items[host]->busy;
}
