/* planner.h - the state that the steps of placement share. Steps return 0 or -EINVAL. */
#pragma once

#include "launcher/plan/placement.h"

/* How far a list of hosts has been gone through, turn by turn. */
struct cursor {
    int entry, used;
};

struct planner {
    const struct job *job;
    struct policy policy;        /* the job's, with its defaults worked out */
    struct topology *topologies; /* for each host, within the CPU set; NULL if not whole */
    struct placement plan;
    int capacity;
    int *home_cpus;       /* for each rank, the CPU that stands for its place; NULL if not whole */
    struct cursor cursor; /* in the job's own list */
    struct cause *cause;
};

/* Appends a section's ranks to the plan, with their hosts only. */
int mapper_map_section(struct planner *planner, int section);

/* Whether a policy gives ranks CPUs. */
bool binding_is_wanted(const struct policy *policy);
/* Works out the policy's defaults, which depend on the size of the job. */
void binding_resolve_defaults(struct policy *policy, int size);
/* Gives every rank its CPUs and its anchor. Until ranks are numbered, `local_rank` is the order of
 * mapping. */
int binding_assign(struct planner *planner);
