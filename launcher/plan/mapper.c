/* mapper.c - maps a section's ranks to hosts, in one of three ways.
 *
 *  - A rankfile names each rank's host.
 *  - Hydra's policy and --map-by seq walk the entries of the host list, in the order written.
 *  - Open MPI's other policies first count the ranks for each host: by slot, by node or by span.
 * Ranks for which no slot is left are then spread evenly over the hosts.
 *
 * Throughout, `wanted` is a number of ranks. As a section's count, 0 means as many as there is room
 * for. */
#include <errno.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "launcher/plan/planner.h"

/* How many of a section's ranks go to each of its hosts. The arrays follow `hosts`. */
struct distribution {
    const struct hosts *hosts;
    int *limits; /* the most that each may get */
    int *counts; /* how many each has got */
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
    int end = wanted ? planner->plan.size + wanted : job->rankfile_size, rc = 0;
    if (end > job->rankfile_size || end == planner->plan.size)
        return cause_set(planner->cause, -EINVAL, "the rankfile has no line for rank %d",
                         job->rankfile_size);
    while (rc == 0 && planner->plan.size < end) {
        int host = job->rankfile[planner->plan.size].host;
        rc = placement_skips(job, host) ? no_slots(planner) : append(planner, host, section);
    }
    return rc;
}

/* How many ranks an entry of the host list takes in one pass. For -ppn, adjacent entries of one
 * host count as one, since a scheduler's file has a line for each slot. */
static int entry_slots(const struct planner *planner, const struct hosts *hosts, int index)
{
    const struct host_entry *entry = &hosts->entries[index];
    if (planner->policy.ppn && index > 0 && entry[-1].host == entry->host)
        return 0;
    if (placement_skips(planner->job, entry->host->index))
        return 0;
    if (planner->policy.hosts_by == HOSTS_BY_LINE)
        return 1;
    return planner->policy.ppn ? planner->policy.ppn : entry->slots;
}

/* Fills the entries in order from `cursor`, and starts again after the last. */
static int map_by_entry(struct planner *planner, const struct hosts *hosts, struct cursor *cursor,
                        int section, int wanted)
{
    long one_pass = 0;
    for (int i = 0; i < hosts->entry_count && (!wanted || !one_pass); i++)
        one_pass += entry_slots(planner, hosts, i);
    if (one_pass == 0)
        return no_slots(planner);
    int rc = 0;
    for (long left = wanted ? wanted : one_pass; left > 0 && rc == 0; left--) {
        while (cursor->used >= entry_slots(planner, hosts, cursor->entry))
            *cursor = (struct cursor){ (cursor->entry + 1) % hosts->entry_count, 0 };
        cursor->used++;
        rc = append(planner, hosts->entries[cursor->entry].host->index, section);
    }
    return rc;
}

/* How many objects of the mapping level a host has. */
static int objects_on(const struct planner *planner, int host)
{
    if (planner->policy.map_level == LEVEL_HOST)
        return 1;
    const struct topology *topology = &planner->topologies[host];
    return topology_count(topology, planner->policy.map_level, topology_all(topology));
}

/* How many ranks -N or ppr asks for on a host, or 0 if neither is given. With both, the lower
 * counts. */
static long stated_ranks_on(const struct planner *planner, int host)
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

/* How many more ranks a host takes before it is oversubscribed. If it has any free slot, a number
 * from -N or ppr applies in full, to each section anew. Otherwise the limit is the free slots, and
 * no more than this section's own list gives the host. */
static int room_on(const struct planner *planner, const struct host *listed)
{
    int host = listed->index, slots = planner->plan.slots_on[host];
    long room = (slots == UNSTATED ? MAX_RANKS : slots) - load_on(planner, host);
    if (!is_usable(planner, listed) || room <= 0)
        return 0;
    long stated = stated_ranks_on(planner, host);
    return clamped(stated                                              ? stated
                   : listed->slots != UNSTATED && listed->slots < room ? listed->slots
                                                                       : room);
}

/* Gives one rank to each host in turn, skipping those at their limits. This function and the next
 * two return how many ranks are left over. */
static int map_by_node(struct distribution *dist, int wanted)
{
    int count = dist->hosts->count;
    int *open = alloc_zeroed((size_t)count, sizeof(int));
    for (int i = 0; i < count; i++)
        open[i] = i;
    while (count > 0 && wanted > 0) {
        int still_open = 0;
        for (int i = 0; i < count && wanted > 0; i++) {
            if (dist->counts[open[i]] >= dist->limits[open[i]])
                continue;
            dist->counts[open[i]]++;
            wanted--;
            open[still_open++] = open[i];
        }
        count = still_open;
    }
    free(open);
    return wanted;
}

/* Fills each host before the next. */
static int map_by_slot(struct distribution *dist, int wanted)
{
    for (int i = 0; i < dist->hosts->count; i++) {
        dist->counts[i] = wanted < dist->limits[i] ? wanted : dist->limits[i];
        wanted -= dist->counts[i];
    }
    return wanted;
}

/* Spreads the ranks evenly over the objects of all hosts, as if they were one machine's. */
static int map_by_span(const struct planner *planner, struct distribution *dist, int wanted)
{
    long objects = 0;
    for (int i = 0; i < dist->hosts->count; i++)
        objects += dist->limits[i] ? objects_on(planner, dist->hosts->items[i]->index) : 0;
    long each = objects ? wanted / objects : 0, extra = objects ? wanted % objects : 0;
    for (int i = 0; i < dist->hosts->count; i++) {
        long own = dist->limits[i] ? objects_on(planner, dist->hosts->items[i]->index) : 0;
        long more = extra < own ? extra : own, count = each * own + more;
        extra -= more;
        dist->counts[i] = count < dist->limits[i] ? (int)count : dist->limits[i];
        wanted -= dist->counts[i];
    }
    return map_by_node(dist, wanted);
}

/* Places the ranks that found no slot, by raising the limits to max_slots, or to the number from -N
 * or ppr. They are spread evenly. When mapping by node all the ranks are, whatever the slots. */
static int oversubscribe(struct planner *planner, struct distribution *dist, int left)
{
    bool any = false, is_stated = planner->policy.per_host || planner->policy.per_object;
    for (int i = 0; i < dist->hosts->count; i++) {
        int host = dist->hosts->items[i]->index;
        if (!is_usable(planner, dist->hosts->items[i]))
            continue;
        any = true;
        if (planner->policy.hosts_by == HOSTS_BY_NODE && !is_stated) {
            left += dist->counts[i];
            dist->counts[i] = 0;
        }
        long most =
            is_stated ? stated_ranks_on(planner, host) : planner->job->hosts.items[host]->max_slots;
        dist->limits[i] = most == UNSTATED
                              ? MAX_RANKS
                              : clamped(most - (is_stated ? planner->plan.ranks_on[host]
                                                          : load_on(planner, host)));
    }
    if ((left = map_by_node(dist, left)) == 0)
        return 0;
    if (!any)
        return no_slots(planner);
    return cause_set(planner->cause, -EINVAL, "%s leaves %d of the ranks asked for with no place",
                     is_stated ? "the number stated for each host" : "max_slots", left);
}

static int distribute(struct planner *planner, struct distribution *dist, int wanted)
{
    long room = 0;
    for (int i = 0; i < dist->hosts->count; i++)
        room += dist->limits[i] = room_on(planner, dist->hosts->items[i]);
    if (!wanted && room > MAX_RANKS)
        return too_many(planner);
    if (!wanted && !(wanted = (int)room))
        return no_slots(planner);
    int left;
    if (planner->policy.hosts_by == HOSTS_BY_NODE)
        left = map_by_node(dist, wanted);
    else if (planner->policy.hosts_by == HOSTS_BY_SPAN)
        left = map_by_span(planner, dist, wanted);
    else
        left = map_by_slot(dist, wanted);
    return left ? oversubscribe(planner, dist, left) : 0;
}

int mapper_map_section(struct planner *planner, int section)
{
    const struct job *job = planner->job;
    const struct section *own = &job->sections[section];
    const struct hosts *hosts = own->hosts.count ? &own->hosts : &job->hosts;
    int wanted = own->rank_count;
    /* One of several programs, with no count and no hosts of its own, gets one rank. */
    if (!wanted && job->section_count > 1 && !own->hosts.count && !planner->policy.wraps)
        wanted = 1;
    if (job->is_for_singleton)
        return append(planner, job->hosts.local->index, section);
    if (job->rankfile_size)
        return follow_rankfile(planner, section, wanted);
    if (planner->policy.wraps || planner->policy.hosts_by == HOSTS_BY_LINE)
        return map_by_entry(planner, hosts,
                            own->hosts.count ? &(struct cursor){ 0 } : &planner->cursor, section,
                            wanted);

    struct distribution dist = { hosts, alloc_zeroed((size_t)hosts->count, sizeof(int)),
                                 alloc_zeroed((size_t)hosts->count, sizeof(int)) };
    int rc = distribute(planner, &dist, wanted);
    for (int i = 0; i < hosts->count; i++)
        for (int n = 0; n < dist.counts[i] && rc == 0; n++)
            rc = append(planner, hosts->items[i]->index, section);
    free(dist.limits);
    free(dist.counts);
    return rc;
}
