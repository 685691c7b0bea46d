/* binding.c - decides where on its host each rank goes, and which CPUs it is bound to.
 * A rank is first mapped to an object of the mapping level, its locale. It is then bound to the
 * least used object of the binding level that overlaps the locale: the one around it, or one within
 * it. With PE=N it takes N such objects. */
#include <errno.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "launcher/os/cpu_choice.h"
#include "launcher/os/cpulist.h"
#include "launcher/plan/planner.h"

bool binding_is_wanted(const struct policy *policy)
{
    if (policy->cpu_set || policy->bind != BIND_UNSTATED)
        return policy->cpu_set || policy->bind != BIND_NONE;
    return policy->cpus_per_rank || policy->map_level != LEVEL_HOST;
}

void binding_resolve_defaults(struct policy *policy, int size)
{
    bool to_level = policy->bind == BIND_TO_LEVEL;
    if (!policy->map_stated && to_level && !policy->cpus_per_rank && !policy->per_host &&
        !policy->wraps)
        policy->map_level = size > 2 ? LEVEL_NUMA : policy_unit(policy); /* as in Open MPI */
    if (policy->cpus_per_rank && to_level && policy->bind_level > LEVEL_CORE)
        policy->cpus_per_rank = 0; /* binding to a larger object overrides PE */
    if (policy->cpus_per_rank && policy->map_level <= LEVEL_CORE && !policy->per_object)
        policy->map_level = LEVEL_HOST; /* a locale of one CPU is too small for PE */
    if (policy->bind == BIND_NONE) {
        policy->bind_level = LEVEL_HOST; /* so it is bound only to --cpu-set, if any */
        policy->cpus_per_rank = 0;
    } else if (!to_level) {
        bool each = policy->cpus_per_rank || policy->bind == BIND_TO_EACH_CPU;
        policy->bind_level = each ? policy_unit(policy) : policy->map_level;
    }
}

/* The object that the `nth` rank on a host is mapped to. */
static struct span locale_of(const struct planner *planner, int host, int nth)
{
    const struct policy *policy = &planner->policy;
    const struct topology *topology = &planner->topologies[host];
    int objects = topology_count(topology, policy->map_level, topology_all(topology));
    int index = policy->per_object ? nth / policy->per_object : nth;
    return topology_object(topology, policy->map_level, topology_all(topology), index % objects);
}

/* The home CPU of the `nth` rank on a host. Ranks with the same locale take its cores in turn. */
static int home_cpu_of(const struct planner *planner, int host, int nth)
{
    const struct policy *policy = &planner->policy;
    const struct topology *topology = &planner->topologies[host];
    struct span locale = locale_of(planner, host, nth);
    int objects = topology_count(topology, policy->map_level, topology_all(topology));
    int turn = policy->per_object ? nth % policy->per_object : nth / objects;
    if (policy->map_level == LEVEL_HOST || policy->map_level <= LEVEL_CORE)
        return locale.first;
    int cores = topology_count(topology, LEVEL_CORE, locale);
    return topology_object(topology, LEVEL_CORE, locale, turn % cores).first;
}

/* Returns the least loaded object that overlaps `within` and is not yet chosen, or an empty span.
 * `loads` counts each object's ranks, at the index of its first CPU. */
static struct span least_used(const struct topology *topology, enum level level, struct span within,
                              const int *loads, const bool *chosen)
{
    struct span best = { 0, 0 };
    for (int cpu = within.first; cpu < within.end;) {
        struct span object = topology_around(topology, level, cpu);
        if (!chosen[object.first] && (!best.end || loads[object.first] < loads[best.first]))
            best = object;
        cpu = object.end;
    }
    return best;
}

static int note_overload(struct planner *planner, int host)
{
    const struct policy *policy = &planner->policy;
    const char *name = planner->job->hosts.items[host]->name;
    if (policy->overload == OVERLOAD_NEVER)
        return cause_set(planner->cause, -EINVAL, "binding would put more ranks than CPUs on %s",
                         name);
    if (policy->overload == OVERLOAD_WARNS && policy->oversubscribe != OVERSUBSCRIBE_FREELY &&
        !*planner->plan.warning.text)
        cause_set(&planner->plan.warning, 0, "binding makes ranks share CPUs on %s", name);
    return 0;
}

/* Marks a rank's CPUs in `chosen`, and adds them to its host's `loads`. */
static int choose_by_policy(struct planner *planner, const struct placed_rank *rank, int *loads,
                            bool *chosen)
{
    const struct policy *policy = &planner->policy;
    const struct topology *topology = &planner->topologies[rank->host];
    struct span locale = locale_of(planner, rank->host, rank->local_rank);
    int rc = 0;
    for (int taken = 0; rc == 0 && (taken == 0 || taken < policy->cpus_per_rank); taken++) {
        struct span object = least_used(topology, policy->bind_level, locale, loads, chosen);
        if (!object.end)
            return cause_set(planner->cause, -EINVAL,
                             "each rank is to have %d CPUs, but on %s it is mapped to only %d",
                             policy->cpus_per_rank, planner->job->hosts.items[rank->host]->name,
                             taken);
        if (policy->cpus_per_rank && policy->per_object && loads[object.first]) {
            /* As in Open MPI, ranks that overfill their object run on into the next. */
            struct span rest = { locale.end, topology_all(topology).end };
            struct span next = least_used(topology, policy->bind_level, rest, loads, chosen);
            object = next.end && !loads[next.first] ? next : object;
        }
        for (int cpu = object.first; cpu < object.end; cpu++)
            chosen[cpu] = true;
        if (++loads[object.first] > topology_count(topology, policy_unit(policy), object) &&
            policy->bind_level != LEVEL_HOST)
            rc = note_overload(planner, rank->host);
    }
    return rc;
}

static int choose_from_rankfile(struct planner *planner, int rank, bool *chosen)
{
    const struct rankfile_entry *entry = &planner->job->rankfile[rank];
    struct cause fault;
    if (cpu_choice_mark(entry->cpus, &planner->topologies[entry->host],
                        policy_unit(&planner->policy), chosen, &fault) == 0)
        return 0;
    return cause_set(planner->cause, -EINVAL, "rank %d on %s: %s", rank,
                     planner->job->hosts.items[entry->host]->name, fault.text);
}

int binding_assign(struct planner *planner)
{
    const struct job *job = planner->job;
    if (!planner->topologies)
        return 0;
    planner->home_cpus = alloc_zeroed((size_t)planner->plan.size, sizeof(int));
    int **loads = alloc_zeroed((size_t)job->hosts.count, sizeof(int *)), rc = 0;
    for (int i = 0; i < planner->plan.size && rc == 0; i++) {
        struct placed_rank *rank = &planner->plan.ranks[i];
        planner->home_cpus[i] = home_cpu_of(planner, rank->host, rank->local_rank);
        bool has_cpus =
            job->rankfile_size && job->rankfile[i].cpus && job->policy.bind != BIND_NONE;
        if (!has_cpus && !binding_is_wanted(&job->policy))
            continue;
        const struct topology *topology = &planner->topologies[rank->host];
        if (!loads[rank->host])
            loads[rank->host] = alloc_zeroed((size_t)topology->count, sizeof(int));
        bool *chosen = alloc_zeroed((size_t)topology->count, sizeof(bool));
        rc = has_cpus ? choose_from_rankfile(planner, i, chosen)
                      : choose_by_policy(planner, rank, loads[rank->host], chosen);
        if (rc == 0)
            rank->cpus = cpulist_format(topology, chosen);
        /* A rank that is bound away from its home CPU takes its own first CPU as its home. */
        for (int cpu = 0; rc == 0 && !has_cpus && !chosen[planner->home_cpus[i]]; cpu++)
            planner->home_cpus[i] = cpu;
        free(chosen);
    }
    for (int host = 0; host < job->hosts.count; host++)
        free(loads[host]);
    free(loads);
    return rc;
}
