#include "mpi/coll/hierarchy.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "mpi/engine/engine.h"

/* A launcher's numbers for hosts mean nothing to another job. */
static uint64_t host_at(const struct comm *comm, int index)
{
    const struct proc_table *procs = comm->engine->procs;
    int peer = comm_members(comm)[index].peer;
    return comm->spans_jobs ? procs->host_keys[peer] : (uint64_t)proc_host_of(procs, peer);
}

/* The groups of an intercommunicator list their members in different orders, so this counts. */
int hierarchy_own_host(const struct comm *comm)
{
    if (!comm->spans_jobs)
        return (int)host_at(comm, comm->local.rank);
    int lower = 0;
    for (int i = 0; i < comm_member_count(comm); i++)
        lower += host_at(comm, i) < host_at(comm, comm->local.rank);
    return lower;
}

bool hierarchy_spans_hosts(const struct comm *comm)
{
    for (int rank = 1; rank < comm->local.size; rank++)
        if (host_at(comm, rank) != host_at(comm, 0))
            return true;
    return false;
}

/* Orders ranks by host, and then by rank. */
static int compare_ranks(const void *first, const void *second, void *comm)
{
    int a = *(const int *)first, b = *(const int *)second;
    return host_at(comm, a) == host_at(comm, b)  ? a - b
           : host_at(comm, a) < host_at(comm, b) ? -1
                                                 : 1;
}

/* Returns one allocation, so that the communicator can simply free it. If all ranks are on one
 * host, its teams are empty. */
COLD static struct hierarchy *build(struct comm *comm)
{
    const struct team *team = &comm->local;
    bool knows_hosts = !comm->spans_jobs || comm->subcontext != SUBCONTEXT_BOOTSTRAP;
    size_t size = knows_hosts && hierarchy_spans_hosts(comm) ? (size_t)team->size : 0;
    struct hierarchy *hierarchy =
        alloc_zeroed(1, sizeof *hierarchy + size * (2 * sizeof(struct member) +
                                                    sizeof(struct hierarchy_place) + sizeof(int)));
    struct member *members = (struct member *)(hierarchy + 1);
    hierarchy->all = (struct team){ (int)size, MPI_UNDEFINED, members };
    hierarchy->leaders = (struct team){ 0, MPI_UNDEFINED, members + size };
    hierarchy->place_of = (struct hierarchy_place *)(members + 2 * size);
    int *order = (int *)(hierarchy->place_of + size);
    hierarchy->order = order;
    for (size_t i = 0; i < size; i++)
        order[i] = (int)i;
    qsort_r(order, size, sizeof *order, compare_ranks, comm);
    /* `first` is the place in `all` at which the current host starts. */
    for (int i = 0, first = 0; i < (int)size; i++) {
        members[i] = team->members[order[i]];
        if (i == 0 || host_at(comm, order[i]) != host_at(comm, order[first])) {
            first = i;
            hierarchy->leaders.members[hierarchy->leaders.size++] = members[i];
        }
        hierarchy->place_of[order[i]] =
            (struct hierarchy_place){ hierarchy->leaders.size - 1, i - first };
        hierarchy->here.size += host_at(comm, order[i]) == host_at(comm, team->rank);
        if (order[i] != team->rank)
            continue;
        hierarchy->all.rank = i;
        hierarchy->here.rank = i - first;
        hierarchy->here.members = members + first;
        if (i == first)
            hierarchy->leaders.rank = hierarchy->leaders.size - 1;
    }
    ASSERT(size == 0 ||
           (hierarchy->here.rank < hierarchy->here.size &&
            (hierarchy->here.rank == 0) == (hierarchy->leaders.rank != MPI_UNDEFINED)));
    return hierarchy;
}

const struct hierarchy *hierarchy_of(struct comm *comm, const struct team *team)
{
    if (team != &comm->local)
        return NULL;
    if (UNLIKELY(!comm->hierarchy))
        comm->hierarchy = build(comm);
    return comm->hierarchy->leaders.size < comm->hierarchy->all.size ? comm->hierarchy : NULL;
}

bool hierarchy_is_one_host(struct comm *comm, const struct team *team)
{
    return team == &comm->local && !comm->spans_jobs && !hierarchy_of(comm, team) &&
           comm->hierarchy->all.size == 0;
}
