#include "mpi/comm/create.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/alloc.h"
#include "mpi/coll/collectives.h"
#include "mpi/coll/hierarchy.h"
#include "mpi/core/attribute.h"
#include "mpi/core/hints.h"
#include "mpi/core/inquiry.h"
#include "mpi/core/runtime.h"

/* A context is opened before the others hear of it, since a faster rank may send on it at once. */
struct split_entry {
    struct member member;
    int color, key, parent_rank;
};

static struct comm *allocate_duplicate(const struct comm *parent)
{
    struct comm *comm =
        comm_allocate(parent->engine, parent, match_open_context(&parent->engine->matcher),
                      parent->local.size, comm_is_inter(parent) ? parent->remote.size : 0);
    comm_set_rank(comm, parent->local.rank);
    comm->local.members[comm->local.rank] = (struct member){ runtime_procs->self, comm->context };
    return comm;
}

static int plan_context_exchange(struct coll *c, struct comm *duplicate)
{
    coll_retain(c, duplicate);
    return coll_plan_allgather_bytes(c, duplicate->local.members, sizeof(struct member));
}

static int output_or_release(int rc, struct comm *comm, struct comm **out)
{
    if (rc == MPI_SUCCESS)
        *out = comm;
    else
        object_release(comm);
    return rc;
}

int comm_dup_internal(struct comm *parent, struct comm **out)
{
    struct comm *comm = allocate_duplicate(parent);
    return output_or_release(COLL_RUN(parent, plan_context_exchange, comm), comm, out);
}

int comm_dup(struct comm *parent, const struct info *hints, struct comm **out,
             struct request **request)
{
    struct comm *comm = allocate_duplicate(parent);
    comm->topology = object_retain(parent->topology);
    int rc;
    if ((rc = hints_set(comm, hints)) ||
        (rc = request ? COLL_START(parent, request, plan_context_exchange, comm)
                      : COLL_RUN(parent, plan_context_exchange, comm)))
        return output_or_release(rc, comm, out);
    if ((rc = attribute_copy_all(&parent->object, &comm->object)) && request)
        (void)request_free(*request); /* it has no callback to fail */
    return output_or_release(rc, comm, out);
}

static int compare_entries(const void *first, const void *second)
{
    const struct split_entry *a = first, *b = second;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return a->parent_rank - b->parent_rank;
}

/* Moves those of one color to the front, in their new order, and counts them. */
static int select_color(struct split_entry *all, int count, int color)
{
    int kept = 0;
    for (int i = 0; i < count && color != MPI_UNDEFINED; i++)
        if (all[i].color == color)
            all[kept++] = all[i];
    qsort(all, (size_t)kept, sizeof *all, compare_entries);
    return kept;
}

static void fill_team(struct comm *comm, struct team *team, const struct split_entry *chosen)
{
    for (int i = 0; i < team->size; i++) {
        team->members[i] = chosen[i].member;
        if (team == &comm->local && chosen[i].member.peer == runtime_procs->self)
            comm_set_rank(comm, i);
    }
}

/* Gives the local group's candidates, then any remote group's. The caller frees them. */
static int exchange_entries(struct comm *parent, int color, int key, uint32_t context,
                            struct split_entry **out)
{
    *out = alloc_zeroed((size_t)parent->local.size + (size_t)parent->remote.size, sizeof **out);
    (*out)[parent->local.rank] =
        (struct split_entry){ { runtime_procs->self, context }, color, key, parent->local.rank };
    return COLL_RUN(parent, coll_plan_allgather_bytes, *out, sizeof **out);
}

int comm_split(struct comm *parent, int color, int key, struct comm **out)
{
    if (color < 0 && color != MPI_UNDEFINED)
        return error_set(MPI_ERR_ARG, "the color is negative (%d)", color);
    uint32_t context = match_open_context(&parent->engine->matcher);
    struct split_entry *all;
    int rc = exchange_entries(parent, color, key, context, &all);
    struct split_entry *remote = all + parent->local.size;
    bool is_inter = comm_is_inter(parent);
    int size = select_color(all, parent->local.size, color);
    int remote_size = is_inter ? select_color(remote, parent->remote.size, color) : 0;
    if (rc == MPI_SUCCESS && size && (remote_size || !is_inter)) {
        *out = comm_allocate(parent->engine, parent, context, size, remote_size);
        fill_team(*out, &(*out)->local, all);
        if (is_inter)
            fill_team(*out, &(*out)->remote, remote);
    } else {
        *out = NULL;
        match_close_context(&parent->engine->matcher, context);
    }
    free(all);
    return rc;
}

/* The standard's answer where no such division is known is no communicator. */
static int guided_color(const struct info *hints, int host)
{
    const char *resource = info_value(hints, "mpi_hw_resource_type");
    const char *set = info_value(hints, "mpi_pset_name");
    if (resource && (strcmp(resource, "mpi_shared_memory") == 0 ||
                     strcmp(resource, INQUIRY_HOST_RESOURCE) == 0))
        return host;
    if (set && strcasecmp(set, "mpi://WORLD") == 0)
        return 0;
    return set && strcasecmp(set, "mpi://SELF") == 0 ? runtime_procs->self : MPI_UNDEFINED;
}

int comm_split_type(struct comm *parent, int type, int key, struct info *hints, struct comm **out)
{
    int host = proc_host_of(runtime_procs, runtime_procs->self);
    switch (type) {
    case MPI_COMM_TYPE_SHARED:
        return comm_split(parent, host, key, out);
    case MPI_COMM_TYPE_HW_GUIDED:
    case MPI_COMM_TYPE_RESOURCE_GUIDED:
        return comm_split(parent, guided_color(hints, host), key, out);
    case MPI_COMM_TYPE_HW_UNGUIDED:
        if (hierarchy_spans_hosts(parent) && hints)
            info_put(hints, "mpi_hw_resource_type", INQUIRY_HOST_RESOURCE);
        return comm_split(parent, hierarchy_spans_hosts(parent) ? host : MPI_UNDEFINED, key, out);
    case MPI_UNDEFINED:
        return comm_split(parent, MPI_UNDEFINED, key, out);
    default:
        return error_set(MPI_ERR_ARG, "%d is not a split type", type);
    }
}

int comm_create(struct comm *parent, const struct group *group, struct comm **out)
{
    int *places = group_places(group), found = 0;
    for (int i = 0; i < parent->local.size; i++)
        found += places[parent->local.members[i].peer] != MPI_UNDEFINED;
    free(places);
    if (found < group->size)
        return error_set(MPI_ERR_GROUP, "the group has a process that the communicator lacks");
    /* Ranks may give different groups, which then have no member in common. */
    int color = group->rank == MPI_UNDEFINED ? MPI_UNDEFINED
                : comm_is_inter(parent)      ? 0
                                             : group->peers[0];
    return comm_split(parent, color, group->rank, out);
}

int comm_merge(struct comm *inter, int high, struct comm **out)
{
    int rc = comm_check_inter(inter, true), size = inter->local.size + inter->remote.size;
    if (rc != MPI_SUCCESS)
        return rc;
    struct comm *comm =
        comm_allocate(inter->engine, inter, match_open_context(&inter->engine->matcher), size, 0);
    bool goes_second = inter->local.members[0].peer > inter->remote.members[0].peer;
    struct split_entry *all;
    rc = exchange_entries(inter, 0, (high ? 2 : 0) + goes_second, comm->context, &all);
    select_color(all, size, 0);
    fill_team(comm, &comm->local, all);
    free(all);
    return output_or_release(rc, comm, out);
}
