#include "launcher/job/placement.h"

#include <errno.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "launcher/launch.h"

bool placement_needs_cpus(const struct job *job)
{
    for (int h = 0; h < job->hosts.count; h++)
        if (job->hosts.items[h]->slots == UNSTATED)
            return true;
    return false;
}

/* Deals up to `wanted` ranks round the hosts, one at a time, until each has reached its limit.
 * If `order` is given, it gets the host of each. Returns how many were dealt. */
static int deal(int hosts, const int *limits, int *counts, int wanted, int *order)
{
    int *open = alloc_zeroed((size_t)hosts, sizeof(int));
    for (int h = 0; h < hosts; h++)
        open[h] = h;
    int dealt = 0;
    while (hosts > 0 && dealt < wanted) {
        int still_open = 0;
        for (int i = 0; i < hosts && dealt < wanted; i++) {
            int h = open[i];
            if (counts[h] >= limits[h])
                continue;
            counts[h]++;
            if (order)
                order[dealt] = h;
            dealt++;
            open[still_open++] = h;
        }
        hosts = still_open;
    }
    free(open);
    return dealt;
}

/* The same, but each host is filled before the next. */
static int fill(int hosts, const int *limits, int *counts, int wanted, int *order)
{
    int placed = 0;
    for (int h = 0; h < hosts; h++)
        for (; counts[h] < limits[h] && placed < wanted; counts[h]++, placed++)
            if (order)
                order[placed] = h;
    return placed;
}

static int share_out(const struct job *job, const int *cpus, int *limits, struct placement *out,
                     struct cause *cause)
{
    int hosts = job->hosts.count;
    long slots = 0;
    for (int h = 0; h < hosts; h++) {
        int stated = job->hosts.items[h]->slots;
        slots += limits[h] = stated == UNSTATED ? cpus[h] : stated;
    }
    if (slots == 0)
        return cause_set(cause, -EINVAL, "the hosts have no slots");
    if (!job->rank_count && slots > MAX_RANKS)
        return cause_set(cause, -EINVAL, "the hosts have more slots than the limit of %d ranks",
                         MAX_RANKS);
    out->size = job->rank_count ? job->rank_count : (int)slots;
    int placed =
        (job->map_by == MAP_BY_NODE ? deal : fill)(hosts, limits, out->ranks_on, out->size, NULL);

    /* Ranks beyond the slots are spread evenly. */
    for (int h = 0; h < hosts; h++) {
        int most = job->hosts.items[h]->max_slots;
        if (limits[h])
            limits[h] = most == UNSTATED ? MAX_RANKS : most;
    }
    placed += deal(hosts, limits, out->ranks_on, out->size - placed, NULL);
    if (placed < out->size)
        return cause_set(cause, -EINVAL, "%d ranks were asked for, but max_slots allows only %d",
                         out->size, placed);
    return 0;
}

int placement_plan(const struct job *job, const int *cpus, struct placement *out,
                   struct cause *cause)
{
    int hosts = job->hosts.count;
    struct placement plan = { .ranks_on = alloc_zeroed((size_t)hosts, sizeof(int)),
                              .overfull_host = -1 };
    int *limits = alloc_zeroed((size_t)hosts, sizeof(int));
    int rc = share_out(job, cpus, limits, &plan, cause);
    free(limits);
    if (rc < 0) {
        placement_free(&plan);
        return rc;
    }
    int *numbered = alloc_zeroed((size_t)hosts, sizeof(int));
    plan.host_of = alloc_zeroed((size_t)plan.size, sizeof(int));
    (job->map_by == MAP_BY_NODE ? deal : fill)(hosts, plan.ranks_on, numbered, plan.size,
                                               plan.host_of);
    free(numbered);
    for (int h = hosts - 1; h >= 0; h--)
        if (job->hosts.items[h]->slots_stated && plan.ranks_on[h] > job->hosts.items[h]->slots)
            plan.overfull_host = h;
    *out = plan;
    return 0;
}

void placement_free(struct placement *placement)
{
    free(placement->host_of);
    free(placement->ranks_on);
    *placement = (struct placement){ 0 };
}
