/* binding.c - decides where on its host each rank goes, and which CPUs it is bound to.
 * A rank is first mapped to an object of the mapping level, its locale. It is then bound to the
 * least used object of the binding level that overlaps the locale: the one around it, or one within
 * it. With PE=N it takes N such objects. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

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
    } else if (!to_level && policy->bind != BIND_TO_DOMAINS) {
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

/* Marks the CPUs of a list in the kernel's numbers, and frees the list. */
static int choose_numbers(struct planner *planner, int host, char *list, bool *chosen)
{
    const struct topology *topology = &planner->topologies[host];
    struct cpus cpus;
    int missing = cpus_parse(list, &cpus) ? cpus_count(&cpus) : -1, rc = 0;
    for (int cpu = 0; cpu < topology->count; cpu++)
        missing -= chosen[cpu] = cpus_has(&cpus, topology->cpus[cpu].number);
    if (missing)
        rc = cause_set(planner->cause, -EINVAL,
                       "a rank is to be bound to CPUs %.80s, which are not all usable on %s", list,
                       planner->job->hosts.items[host]->name);
    free(list);
    return rc;
}

/* The ranks of a host take the user's lists in turn. */
static int choose_from_lists(struct planner *planner, const struct placed_rank *rank, bool *chosen)
{
    const char *lists = planner->policy.cpu_lists, *own = lists;
    bool is_intels = planner->policy.lists_are_intels;
    for (int i = 0; own && i < rank->local_rank; i++)
        own = strchr(own, ',') ? strchr(own, ',') + 1 : is_intels ? lists : NULL;
    int count = planner->topologies[rank->host].count;
    if (!own) {
        memset(chosen, true, (size_t)count);
        return 0;
    }
    char *list = alloc_format("%.*s", (int)strcspn(own, ","), own);
    for (char *plus = list; (plus = strchr(plus, '+'));)
        *plus = ',';
    int rc = choose_numbers(planner, rank->host, list, chosen);
    if (rc == 0 || !is_intels)
        return rc;
    /* The variable may be an image's, and know nothing of this host's cpuset. */
    cause_set(&planner->plan.warning, 0, "I_MPI_PIN_PROCESSOR_LIST is not followed: %s",
              planner->cause->text);
    memset(chosen, true, (size_t)count);
    return 0;
}

/* The numbers in --cpu-set count the host's CPUs before the set has narrowed them. */
static int choose_in_order(struct planner *planner, const struct placed_rank *rank, bool *chosen)
{
    const struct policy *policy = &planner->policy;
    const struct topology *whole = &planner->host_infos[rank->host].topology,
                          *set = &planner->topologies[rank->host];
    int size = topology_count(set, policy_unit(policy), topology_all(set)),
        each = policy->cpus_per_rank ? policy->cpus_per_rank : 1;
    if (each > size)
        return cause_set(planner->cause, -EINVAL,
                         "each rank is to have %d CPUs, but the CPU set has only %d", each, size);
    bool *own = alloc_zeroed((size_t)whole->count, sizeof(bool));
    int first = rank->local_rank % size * each;
    for (int nth = first; nth < first + each; nth++)
        cpu_choice_mark_nth(policy->cpu_set, whole, policy_unit(policy), nth, own);
    int rc = choose_numbers(planner, rank->host, cpulist_format(whole, own), chosen);
    free(own);
    return rc == 0 && rank->local_rank >= size / each ? note_overload(planner, rank->host) : rc;
}

/* Whether each package has room for the domains of an equal share of a host's ranks. */
static bool domains_fit_packages(const struct policy *policy, const struct topology *topology,
                                 int ranks, int packages)
{
    int size = policy->domain_size, needed = (ranks + packages - 1) / packages * (size ? size : 1);
    for (int i = 0; i < packages; i++)
        if (topology_count(topology, policy->bind_level,
                           topology_object(topology, LEVEL_PACKAGE, topology_all(topology), i)) <
            needed)
            return false;
    return policy->bind_level < LEVEL_HOST && (size || ranks >= packages);
}

/* The ranks of a package, or else of the host, take adjacent domains there. */
static int choose_domain(struct planner *planner, const struct placed_rank *rank, bool *chosen)
{
    const struct policy *policy = &planner->policy;
    const struct topology *topology = &planner->topologies[rank->host];
    struct span within = topology_all(topology);
    int ranks = planner->plan.ranks_on[rank->host], nth = rank->local_rank,
        packages = topology_count(topology, LEVEL_PACKAGE, within), size = policy->domain_size;
    if (policy->domain_order != DOMAINS_COMPACT &&
        domains_fit_packages(policy, topology, ranks, packages)) {
        bool scatters = policy->domain_order == DOMAINS_SCATTERED;
        int package = scatters ? nth % packages : nth * packages / ranks,
            before = (package * ranks + packages - 1) / packages;
        within = topology_object(topology, LEVEL_PACKAGE, within, package);
        nth = scatters ? nth / packages : nth - before;
        ranks = ((scatters ? 1 : package + 1) * ranks + packages - 1) / packages -
                (scatters ? 0 : before);
    }
    /* An equal share is of whole cores, if there are enough. */
    bool has_cores = !size && topology_count(topology, LEVEL_CORE, within) >= ranks;
    enum level level = has_cores ? LEVEL_CORE : policy->bind_level;
    int objects = topology_count(topology, level, within);
    size = size > objects ? objects : size ? size : objects > ranks ? objects / ranks : 1;
    int first = nth % (objects / size) * size,
        end = topology_object(topology, level, within, first + size - 1).end;
    for (int cpu = topology_object(topology, level, within, first).first; cpu < end; cpu++)
        chosen[cpu] = true;
    return 0;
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
        if (has_cpus)
            rc = choose_from_rankfile(planner, i, chosen);
        else if (job->policy.bind == BIND_TO_LISTS)
            rc = choose_from_lists(planner, rank, chosen);
        else if (job->policy.bind == BIND_TO_DOMAINS)
            rc = choose_domain(planner, rank, chosen);
        else if (job->policy.bind == BIND_TO_EACH_CPU && job->policy.cpu_set)
            rc = choose_in_order(planner, rank, chosen);
        else
            rc = choose_by_policy(planner, rank, loads[rank->host], chosen);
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
