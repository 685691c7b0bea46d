#include "mpi/coll/hosts.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "mpi/engine/engine.h"

static int host_at(const struct comm *comm, int rank)
{
    return proc_host_of(comm->engine->procs, comm->local.members[rank].peer);
}

bool hosts_are_several(const struct comm *comm)
{
    for (int rank = 1; rank < comm->local.size; rank++)
        if (host_at(comm, rank) != host_at(comm, 0))
            return true;
    return false;
}

static int compare_ranks(const void *first, const void *second, void *comm)
{
    int a = *(const int *)first, b = *(const int *)second;
    return host_at(comm, a) != host_at(comm, b) ? host_at(comm, a) - host_at(comm, b) : a - b;
}

/* One block, so that the communicator can simply free it. */
COLD static struct hosts *survey(struct comm *comm)
{
    const struct team *team = &comm->local;
    size_t size = hosts_are_several(comm) ? (size_t)team->size : 0;
    struct hosts *hosts = alloc_zeroed(
        1, sizeof *hosts + size * (2 * sizeof(struct member) + sizeof(struct place) + sizeof(int)));
    struct member *members = (struct member *)(hosts + 1);
    hosts->all = (struct team){ (int)size, MPI_UNDEFINED, members };
    hosts->leaders = (struct team){ 0, MPI_UNDEFINED, members + size };
    hosts->place_of = (struct place *)(members + 2 * size);
    int *order = (int *)(hosts->place_of + size);
    hosts->order = order;
    for (size_t i = 0; i < size; i++)
        order[i] = (int)i;
    qsort_r(order, size, sizeof *order, compare_ranks, comm);
    for (int i = 0, first = 0; i < (int)size; i++) {
        members[i] = team->members[order[i]];
        if (i == 0 || host_at(comm, order[i]) != host_at(comm, order[first])) {
            first = i;
            hosts->leaders.members[hosts->leaders.size++] = members[i];
        }
        hosts->place_of[order[i]] = (struct place){ hosts->leaders.size - 1, i - first };
        hosts->here.size += host_at(comm, order[i]) == host_at(comm, team->rank);
        if (order[i] != team->rank)
            continue;
        hosts->all.rank = i;
        hosts->here.rank = i - first;
        hosts->here.members = members + first;
        if (i == first)
            hosts->leaders.rank = hosts->leaders.size - 1;
    }
    return hosts;
}

const struct hosts *hosts_of(struct comm *comm, const struct team *team)
{
    if (team != &comm->local)
        return NULL;
    if (UNLIKELY(!comm->hosts))
        comm->hosts = survey(comm);
    return comm->hosts->leaders.size < comm->hosts->all.size ? comm->hosts : NULL;
}

bool hosts_are_one(struct comm *comm, const struct team *team)
{
    return team == &comm->local && !hosts_of(comm, team) && comm->hosts->all.size == 0;
}
