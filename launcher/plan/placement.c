#include "launcher/plan/placement.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "launcher/job/rank_list.h"
#include "launcher/os/cpu_choice.h"
#include "launcher/os/cpulist.h"
#include "launcher/plan/planner.h"

/* Whether the number of CPUs matters, on some host that states no slots. */
static bool counts_depend_on_hosts(const struct job *job)
{
    const struct policy *policy = &job->policy;
    bool unstated = false, all_counted = true;
    for (int h = 0; h < job->hosts.count; h++)
        unstated |= job->hosts.items[h]->slots == UNSTATED && !placement_skips(job, h);
    for (int i = 0; i < job->section_count; i++)
        all_counted &= job->sections[i].rank_count > 0;
    if (!unstated || policy->default_slots)
        return false;
    if (policy->oversubscribe == OVERSUBSCRIBE_NEVER || job->shows_hosts)
        return true;
    return !(policy->wraps || policy->hosts_by == HOSTS_BY_LINE || policy->per_host ||
             policy->per_object || job->rankfile_size || (job->hosts.count == 1 && all_counted));
}

bool placement_needs_host_info(const struct job *job)
{
    const struct policy *policy = &job->policy;
    if (job->is_for_singleton)
        return false;
    for (int rank = 0; rank < job->rankfile_size; rank++)
        if (job->rankfile[rank].cpus)
            return true;
    for (int h = 0; job->cpus_per_task && h < job->hosts.count; h++)
        if (job->hosts.items[h]->job_cpus > job->cpus_per_task)
            return true;
    return binding_is_wanted(policy) || policy->rank_by >= RANK_BY_OBJECT ||
           (policy->map_level != LEVEL_HOST &&
            (policy->per_object || policy->hosts_by == HOSTS_BY_SPAN)) ||
           counts_depend_on_hosts(job);
}

/* Keeps the part of a host that --cpu-set allows. */
static int take_topology(struct planner *planner, int host, const struct topology *whole)
{
    const struct policy *policy = &planner->policy;
    bool *chosen = alloc_zeroed((size_t)whole->count, sizeof(bool));
    struct cause fault;
    int rc = cpu_choice_mark(policy->cpu_set ? policy->cpu_set : "*", whole, policy_unit(policy),
                             chosen, &fault);
    if (rc == 0)
        topology_narrow(whole, chosen, &planner->topologies[host]);
    else
        cause_set(planner->cause, rc, "--cpu-set on %s: %s", planner->job->hosts.items[host]->name,
                  fault.text);
    free(chosen);
    return rc;
}

int placement_slots_from_cpus(const struct policy *policy, const struct topology *topology,
                              int quota)
{
    int cpus = topology_count(topology, policy_unit(policy), topology_all(topology));
    int slots = (quota < cpus ? quota : cpus) / (policy->cpus_per_rank ? policy->cpus_per_rank : 1);
    return slots ? slots : 1;
}

static int count_slots(struct planner *planner, const struct host_info *host_infos)
{
    for (int h = 0; h < planner->job->hosts.count; h++) {
        int *slots = &planner->plan.slots_on[h];
        *slots = planner->job->hosts.items[h]->slots;
        if (*slots == UNSTATED && planner->policy.default_slots)
            *slots = planner->policy.default_slots;
        if (!host_infos || placement_skips(planner->job, h))
            continue;
        if (take_topology(planner, h, &host_infos[h].topology) < 0)
            return -EINVAL;
        if (*slots == UNSTATED)
            *slots = placement_slots_from_cpus(&planner->policy, &planner->topologies[h],
                                               host_infos[h].cpu_quota);
    }
    return 0;
}

/* Refuses, or warns of, a host with more ranks than slots. -ppn overrides the slots. */
static int check_slots(struct planner *planner)
{
    const struct policy *policy = &planner->policy;
    for (int h = 0; h < planner->job->hosts.count; h++) {
        const struct host *host = planner->job->hosts.items[h];
        int ranks = load_on(planner, h), slots = planner->plan.slots_on[h];
        if (!planner->plan.ranks_on[h])
            continue;
        if (host->max_slots != UNSTATED && ranks > host->max_slots)
            return cause_set(planner->cause, -EINVAL,
                             "%d ranks would run on %s, whose max_slots is %d", ranks, host->name,
                             host->max_slots);
        if (slots == UNSTATED || ranks <= slots || policy->ppn)
            continue;
        if (policy->oversubscribe == OVERSUBSCRIBE_NEVER)
            return cause_set(
                planner->cause, -EINVAL,
                "%d ranks would run on %s, which has %d slots, and oversubscription is "
                "turned off",
                ranks, host->name, slots);
        if (host->slots_stated && policy->oversubscribe == OVERSUBSCRIBE_WARNS &&
            !*planner->plan.warning.text)
            cause_set(&planner->plan.warning, 0, "running %d ranks on %s, which has %d slots",
                      ranks, host->name, slots);
    }
    return 0;
}

/* Ranking sorts the ranks by four keys. The first is the section. The others are the rank's host,
 * its object, and its place among that object's ranks, in an order that depends on the policy. */
struct sortable {
    int keys[4];
    struct placed_rank rank;
};

static int compare_keys(const void *first, const void *second)
{
    const struct sortable *a = first, *b = second;
    for (size_t i = 0; i < COUNT_OF(a->keys); i++)
        if (a->keys[i] != b->keys[i])
            return a->keys[i] - b->keys[i];
    return 0;
}

/* Counts one host's ranks in the current section, to make their keys. */
struct tally {
    int section, order; /* `order` sorts the section's hosts by their first ranks */
    int *on_object;     /* each object's ranks so far, at the index of its first CPU */
};

static struct sortable sortable_for(const struct planner *planner, int i, struct tally *tally)
{
    const struct policy *policy = &planner->policy;
    struct placed_rank rank = planner->plan.ranks[i];
    int object = 0, cpus = 1;
    if (policy->rank_by >= RANK_BY_OBJECT) {
        const struct topology *topology = &planner->topologies[rank.host];
        enum level level =
            policy->rank_level == LEVEL_COUNT ? policy->map_level : policy->rank_level;
        object = topology_around(topology, level, planner->home_cpus[i]).first;
        cpus = topology->count;
    }
    if (!tally->on_object || tally->section != rank.section) {
        free(tally->on_object);
        *tally = (struct tally){ rank.section, i, alloc_zeroed((size_t)cpus, sizeof(int)) };
    }
    int nth = tally->on_object[object]++;
    int turn = planner->job->plane_size ? nth / planner->job->plane_size : nth;
    if (policy->rank_by == RANK_BY_NODE || policy->rank_by == RANK_BY_SPAN)
        return (struct sortable){ { rank.section, turn, tally->order, object + nth }, rank };
    if (policy->rank_by == RANK_BY_FILL)
        return (struct sortable){ { rank.section, tally->order, object, nth }, rank };
    return (struct sortable){ { rank.section, tally->order, nth, object }, rank };
}

static void number_ranks(struct planner *planner)
{
    struct placement *plan = &planner->plan;
    struct policy *policy = &planner->policy;
    size_t hosts = (size_t)planner->job->hosts.count;
    /* The mapper lists ranks host by host, so these two mappings need a ranking to match them. */
    if (policy->rank_by == RANK_AS_MAPPED && policy->hosts_by == HOSTS_BY_NODE)
        policy->rank_by = RANK_BY_NODE;
    if (policy->rank_by == RANK_AS_MAPPED && policy->hosts_by == HOSTS_BY_SPAN &&
        planner->topologies) {
        policy->rank_by = RANK_BY_FILL;
        policy->rank_level = policy->map_level;
    }
    if (policy->rank_by == RANK_AS_MAPPED || planner->job->rankfile_size)
        return;
    struct tally *tallies = alloc_zeroed(hosts, sizeof *tallies);
    struct sortable *sorted = alloc_zeroed((size_t)plan->size, sizeof *sorted);
    for (int i = 0; i < plan->size; i++)
        sorted[i] = sortable_for(planner, i, &tallies[plan->ranks[i].host]);
    qsort(sorted, (size_t)plan->size, sizeof *sorted, compare_keys);
    memset(plan->ranks_on, 0, hosts * sizeof(int));
    for (int i = 0; i < plan->size; i++) {
        plan->ranks[i] = sorted[i].rank;
        plan->ranks[i].local_rank = plan->ranks_on[sorted[i].rank.host]++;
    }
    for (size_t h = 0; h < hosts; h++)
        free(tallies[h].on_object);
    free(tallies);
    free(sorted);
}

/* Gives a rank the CPUs of one of Slurm's tasks. If the agent may use more CPUs than the job has,
 * other jobs share them, and would choose the same ones. */
static void bind_as_task(const struct planner *planner, struct placed_rank *rank)
{
    const struct topology *topology = &planner->topologies[rank->host];
    int each = planner->job->cpus_per_task,
        most = topology->count / planner->plan.ranks_on[rank->host];
    if (topology->count != planner->job->hosts.items[rank->host]->job_cpus || each > most)
        return;
    /* Ranks do not share a core if there are enough. */
    int step = topology_around(topology, LEVEL_CORE, each - 1).end;
    bool *chosen = alloc_zeroed((size_t)topology->count, sizeof(bool));
    for (int i = 0; i < each; i++)
        chosen[rank->local_rank * (step > most ? each : step) + i] = true;
    rank->cpus = cpulist_format(topology, chosen);
    free(chosen);
}

static int plan(struct planner *planner, const struct host_info *host_infos)
{
    const struct job *job = planner->job;
    int rc = count_slots(planner, host_infos);
    for (int section = 0; section < job->section_count && rc == 0; section++)
        rc = mapper_map_section(planner, section);
    if (rc < 0 || (rc = check_slots(planner)) < 0)
        return rc;
    if (job->stdin_rank >= planner->plan.size)
        return cause_set(planner->cause, -EINVAL, "--stdin names rank %d, but the job has %d ranks",
                         job->stdin_rank, planner->plan.size);
    if (job->output.shown_ranks && !job->number && !job->restart_count &&
        rank_list_mark(job->output.shown_ranks, NULL, 0) >= planner->plan.size)
        return cause_set(planner->cause, -EINVAL,
                         "--show-ranks %.80s names no rank of the job, whose last is %d",
                         job->output.shown_ranks, planner->plan.size - 1);
    binding_resolve_defaults(&planner->policy, planner->plan.size);
    if ((rc = binding_assign(planner)) < 0)
        return rc;
    number_ranks(planner);
    for (int rank = planner->plan.size; rank-- > 0;) {
        int *first = &planner->plan.first_on[planner->plan.ranks[rank].host];
        planner->plan.ranks[rank].next_on_host = *first;
        *first = rank;
        if (job->cpus_per_task && host_infos)
            bind_as_task(planner, &planner->plan.ranks[rank]);
    }
    return 0;
}

int placement_plan(const struct job *job, const struct host_info *host_infos, struct placement *out,
                   struct cause *cause)
{
    size_t hosts = (size_t)job->hosts.count;
    struct planner planner = {
        .job = job,
        .policy = job->is_for_singleton ? POLICY_DEFAULT : job->policy,
        .topologies = host_infos ? alloc_zeroed(hosts, sizeof(struct topology)) : NULL,
        .host_infos = host_infos,
        .plan = { .ranks_on = alloc_zeroed(hosts, sizeof(int)),
                  .first_on = alloc_zeroed(hosts, sizeof(int)),
                  .slots_on = alloc_zeroed(hosts, sizeof(int)) },
        .cause = cause,
    };
    int rc = plan(&planner, host_infos);
    for (size_t h = 0; host_infos && h < hosts; h++)
        topology_free(&planner.topologies[h]);
    free(planner.topologies);
    free(planner.home_cpus);
    if (rc == 0)
        *out = planner.plan;
    else
        placement_free(&planner.plan);
    return rc;
}

void placement_free(struct placement *placement)
{
    for (int rank = 0; rank < placement->size; rank++) {
        free(placement->ranks[rank].cpus);
        free(placement->ranks[rank].gpus);
    }
    free(placement->ranks);
    free(placement->ranks_on);
    free(placement->slots_on);
    free(placement->first_on);
    *placement = (struct placement){ 0 };
}
