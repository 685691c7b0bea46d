/* mapper.c - which hosts a program's ranks go to. */
#include <errno.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "launcher/plan/planner.h"

/* One section's view of its hosts. The arrays are in the order of its list. */
struct share {
    const struct hosts *hosts;
    int *limits, *counts;
};

static int too_many(struct planner *planner)
{
    return cause_set(planner->cause, -EINVAL, "the job would have more than %d ranks", MAX_RANKS);
}

static int append(struct planner *planner, int host, int section)
{
    struct placement *plan = &planner->plan;
    if (plan->size == MAX_RANKS)
        return too_many(planner);
    if (plan->size == planner->capacity) {
        planner->capacity = 2 * planner->capacity + 16;
        plan->ranks = alloc_resize(plan->ranks, (size_t)planner->capacity, sizeof *plan->ranks);
    }
    plan->ranks[plan->size++] =
        (struct placed_rank){ host, section, .local_rank = plan->ranks_on[host]++ };
    return 0;
}

static int no_slots(struct planner *planner)
{
    return cause_set(planner->cause, -EINVAL, "%s",
                     planner->policy.skips_local ? "--nolocal leaves no host with free slots"
                                                 : "no host has free slots");
}

static int follow_rankfile(struct planner *planner, int section, int wanted)
{
    const struct job *job = planner->job;
    int end = wanted ? planner->plan.size + wanted : job->pinned_count, rc = 0;
    if (end > job->pinned_count || end == planner->plan.size)
        return cause_set(planner->cause, -EINVAL, "the rankfile has no line for rank %d",
                         job->pinned_count);
    while (rc == 0 && planner->plan.size < end) {
        int host = job->pinned[planner->plan.size].host;
        rc = placement_skips(job, host) ? no_slots(planner) : append(planner, host, section);
    }
    return rc;
}

static int turn_length(const struct planner *planner, const struct turn *turn)
{
    if (placement_skips(planner->job, turn->host->index))
        return 0;
    if (planner->policy.hosts_by == HOSTS_BY_LINE)
        return 1;
    return planner->policy.ppn ? planner->policy.ppn : turn->slots;
}

static int take_turns(struct planner *planner, const struct hosts *hosts, struct cursor *cursor,
                      int section, int wanted)
{
    long once_round = 0;
    for (int i = 0; i < hosts->turn_count && (!wanted || !once_round); i++)
        once_round += turn_length(planner, &hosts->turns[i]);
    if (once_round == 0)
        return no_slots(planner);
    int rc = 0;
    for (long left = wanted ? wanted : once_round; left > 0 && rc == 0; left--) {
        while (cursor->used >= turn_length(planner, &hosts->turns[cursor->turn]))
            *cursor = (struct cursor){ (cursor->turn + 1) % hosts->turn_count, 0 };
        cursor->used++;
        rc = append(planner, hosts->turns[cursor->turn].host->index, section);
    }
    return rc;
}

static int objects_on(const struct planner *planner, int host)
{
    if (planner->policy.map_level == LEVEL_HOST)
        return 1;
    const struct topology *topology = &planner->topologies[host];
    return topology_count(topology, planner->policy.map_level, topology_all(topology));
}

/* The ranks that -N or ppr states for a host, or 0. */
static long stated_for(const struct planner *planner, int host)
{
    const struct policy *policy = &planner->policy;
    long by_objects = policy->per_object ? (long)policy->per_object * objects_on(planner, host) : 0;
    return policy->per_host && (!by_objects || policy->per_host < by_objects) ? policy->per_host
                                                                              : by_objects;
}

static bool is_usable(const struct planner *planner, const struct host *listed)
{
    return listed->slots != 0 && !placement_skips(planner->job, listed->index);
}

static int clamped(long ranks)
{
    return ranks < 0 ? 0 : ranks > MAX_RANKS ? MAX_RANKS + 1 : (int)ranks;
}

/* What a host takes before it is oversubscribed. A stated number counts afresh for each program,
 * and outranks the slots until they are all used. */
static int room_on(const struct planner *planner, const struct host *listed)
{
    int host = listed->index, slots = planner->plan.slots_on[host];
    long room = (slots == UNSTATED ? MAX_RANKS : slots) - planner->plan.ranks_on[host];
    if (!is_usable(planner, listed) || room <= 0)
        return 0;
    long stated = stated_for(planner, host);
    return clamped(stated                                              ? stated
                   : listed->slots != UNSTATED && listed->slots < room ? listed->slots
                                                                       : room);
}

/* Gives out up to `wanted` ranks, one to each host in turn, until all are at their limits.
 * These three return how many are left over. */
static int deal(struct share *share, int wanted)
{
    int count = share->hosts->count;
    int *open = alloc_zeroed((size_t)count, sizeof(int));
    for (int i = 0; i < count; i++)
        open[i] = i;
    while (count > 0 && wanted > 0) {
        int still_open = 0;
        for (int i = 0; i < count && wanted > 0; i++) {
            if (share->counts[open[i]] >= share->limits[open[i]])
                continue;
            share->counts[open[i]]++;
            wanted--;
            open[still_open++] = open[i];
        }
        count = still_open;
    }
    free(open);
    return wanted;
}

/* Fills each host before the next. */
static int fill(struct share *share, int wanted)
{
    for (int i = 0; i < share->hosts->count; i++) {
        share->counts[i] = wanted < share->limits[i] ? wanted : share->limits[i];
        wanted -= share->counts[i];
    }
    return wanted;
}

/* Treats the objects of all hosts as one row, and spreads the ranks evenly along it. */
static int span(const struct planner *planner, struct share *share, int wanted)
{
    long objects = 0;
    for (int i = 0; i < share->hosts->count; i++)
        objects += share->limits[i] ? objects_on(planner, share->hosts->items[i]->index) : 0;
    long each = objects ? wanted / objects : 0, extra = objects ? wanted % objects : 0;
    for (int i = 0; i < share->hosts->count; i++) {
        long own = share->limits[i] ? objects_on(planner, share->hosts->items[i]->index) : 0;
        long more = extra < own ? extra : own, count = each * own + more;
        extra -= more;
        share->counts[i] = count < share->limits[i] ? (int)count : share->limits[i];
        wanted -= share->counts[i];
    }
    return deal(share, wanted);
}

/* Ranks beyond the slots are spread evenly; by node, all the ranks then are. */
static int oversubscribe(struct planner *planner, struct share *share, int left)
{
    bool any = false, is_stated = planner->policy.per_host || planner->policy.per_object;
    for (int i = 0; i < share->hosts->count; i++) {
        int host = share->hosts->items[i]->index;
        if (!is_usable(planner, share->hosts->items[i]))
            continue;
        any = true;
        if (planner->policy.hosts_by == HOSTS_BY_NODE && !is_stated) {
            left += share->counts[i];
            share->counts[i] = 0;
        }
        long most =
            is_stated ? stated_for(planner, host) : planner->job->hosts.items[host]->max_slots;
        share->limits[i] =
            most == UNSTATED ? MAX_RANKS : clamped(most - planner->plan.ranks_on[host]);
    }
    if ((left = deal(share, left)) == 0)
        return 0;
    if (!any)
        return no_slots(planner);
    return cause_set(planner->cause, -EINVAL, "%s leaves %d of the ranks asked for with no place",
                     is_stated ? "the number stated for each host" : "max_slots", left);
}

static int count_ranks(struct planner *planner, struct share *share, int wanted)
{
    long room = 0;
    for (int i = 0; i < share->hosts->count; i++)
        room += share->limits[i] = room_on(planner, share->hosts->items[i]);
    if (!wanted && room > MAX_RANKS)
        return too_many(planner);
    if (!wanted && !(wanted = (int)room))
        return no_slots(planner);
    int left;
    if (planner->policy.hosts_by == HOSTS_BY_NODE)
        left = deal(share, wanted);
    else if (planner->policy.hosts_by == HOSTS_BY_SPAN)
        left = span(planner, share, wanted);
    else
        left = fill(share, wanted);
    return left ? oversubscribe(planner, share, left) : 0;
}

int share_section(struct planner *planner, int section)
{
    const struct job *job = planner->job;
    const struct section *own = &job->sections[section];
    const struct hosts *hosts = own->hosts.count ? &own->hosts : &job->hosts;
    int wanted = own->rank_count;
    if (!wanted && job->section_count > 1 && !own->hosts.count && !planner->policy.wraps)
        wanted = 1;
    if (job->pinned_count)
        return follow_rankfile(planner, section, wanted);
    if (planner->policy.wraps || planner->policy.hosts_by == HOSTS_BY_LINE)
        return take_turns(planner, hosts,
                          own->hosts.count ? &(struct cursor){ 0 } : &planner->cursor, section,
                          wanted);

    struct share share = { hosts, alloc_zeroed((size_t)hosts->count, sizeof(int)),
                           alloc_zeroed((size_t)hosts->count, sizeof(int)) };
    int rc = count_ranks(planner, &share, wanted);
    for (int i = 0; i < hosts->count; i++)
        for (int n = 0; n < share.counts[i] && rc == 0; n++)
            rc = append(planner, hosts->items[i]->index, section);
    free(share.limits);
    free(share.counts);
    return rc;
}
