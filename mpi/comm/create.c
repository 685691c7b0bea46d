#include "mpi/comm/create.h"

#include <stdlib.h>
#include <strings.h>

#include "common/alloc.h"
#include "mpi/coll/collectives.h"
#include "mpi/coll/hierarchy.h"
#include "mpi/comm/hardware.h"
#include "mpi/core/abi_values.h"
#include "mpi/core/attribute.h"
#include "mpi/core/hints.h"

static struct proc_name name_at(const struct comm *comm, int index)
{
    return proc_name_of(comm->engine->procs, comm_members(comm)[index].peer);
}

/* Duplicating */

/* It has the parent's peers, and lacks only their context ids. */
static struct comm *allocate_duplicate(const struct comm *parent)
{
    struct comm *comm =
        comm_allocate(parent->engine, parent, match_open_context(&parent->engine->matcher),
                      parent->local.size, comm_is_inter(parent) ? parent->remote.size : 0);
    comm_set_rank(comm, parent->local.rank);
    for (int i = 0; i < comm_member_count(parent); i++)
        comm_members(comm)[i].peer = comm_members(parent)[i].peer;
    comm_hold_members(comm);
    return comm;
}

/* The last stage of the exchange. It is a stage so that MPI_Comm_idup's request runs it too. */
static bool store_contexts(struct coll *c, const struct stage *s, int round)
{
    const uint32_t *contexts = s->send.first.base;
    struct member *members = s->receive.first.base;
    for (int i = 0; i < comm_member_count(c->comm) && c->error == MPI_SUCCESS; i++)
        members[i].context = contexts[i];
    return false;
}

static int plan_context_exchange(struct coll *c, struct comm *duplicate)
{
    int count = comm_member_count(duplicate);
    uint32_t *contexts = coll_array(c, count, sizeof *contexts);
    contexts[duplicate->local.rank] = duplicate->context;
    coll_retain(c, duplicate);
    int rc = coll_plan_allgather_bytes(c, contexts, sizeof *contexts);
    coll_identify(c, COLL_COMM_DUP, 0);
    coll_add(c, store_contexts, &c->comm->local,
             data_of_bytes(contexts, (size_t)count * sizeof *contexts),
             data_of_bytes(comm_members(duplicate), (size_t)count * sizeof(struct member)));
    return rc;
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
    /* Attributes come last, so that a callback that fails here leaves no other rank waiting. */
    if ((rc = attribute_copy_all(&parent->object, &comm->object)) && request)
        (void)request_free(*request); /* it has no callback to fail */
    return output_or_release(rc, comm, out);
}

/* Splitting and merging */

/* What each rank sends to all the others. */
struct split_entry {
    uint32_t context;
    int color, key;
};

struct split {
    const struct comm *parent;
    struct split_entry *entries; /* indexed like comm_members(parent) */
    int *order;                  /* indices of those entries; see select_color */
};

/* Call free_split afterwards, even if this fails. */
static int exchange_entries(enum coll_call call, struct comm *parent, struct split_entry own,
                            struct split *split)
{
    size_t count = (size_t)comm_member_count(parent);
    *split = (struct split){ parent, alloc_zeroed(count, sizeof own),
                             alloc_zeroed(count, sizeof *split->order) };
    split->entries[parent->local.rank] = own;
    return COLL_RUN_AS(call, parent, coll_plan_allgather_bytes, split->entries, sizeof own);
}

static void free_split(struct split *split)
{
    free(split->entries);
    free(split->order);
}

/* Equal keys keep their order in the parent, as the standard requires. */
static int compare_keys(const void *first, const void *second, void *context)
{
    const struct split_entry *entries = context;
    int a = *(const int *)first, b = *(const int *)second;
    if (entries[a].key != entries[b].key)
        return entries[a].key < entries[b].key ? -1 : 1;
    return a - b;
}

/* Finds the entries of one color among the `count` from `first` on. Writes their indices, sorted by
 * key, from order[first] on, and returns how many there are. */
static int select_color(struct split *split, int first, int count, int color)
{
    int *selected = split->order + first, found = 0;
    for (int i = first; i < first + count && color != MPI_UNDEFINED; i++)
        if (split->entries[i].color == color)
            selected[found++] = i;
    qsort_r(selected, (size_t)found, sizeof *selected, compare_keys, split->entries);
    return found;
}

/* Fills one of the new communicator's teams with what select_color found from `first` on. */
static void fill_team(struct comm *comm, struct team *team, const struct split *split, int first)
{
    for (int rank = 0; rank < team->size; rank++) {
        int index = split->order[first + rank];
        team->members[rank] = (struct member){ comm_members(split->parent)[index].peer,
                                               split->entries[index].context };
        if (index == split->parent->local.rank)
            comm_set_rank(comm, rank);
    }
}

int comm_split(struct comm *parent, int color, int key, struct comm **out)
{
    if (color < 0 && color != MPI_UNDEFINED)
        return error_set(MPI_ERR_ARG, "the color is negative (%d)", color);
    uint32_t context = match_open_context(&parent->engine->matcher);
    struct split split;
    int rc = exchange_entries(COLL_COMM_SPLIT, parent, (struct split_entry){ context, color, key },
                              &split);
    bool is_inter = comm_is_inter(parent);
    int first_remote = parent->local.size;
    int size = select_color(&split, 0, parent->local.size, color);
    int remote_size = is_inter ? select_color(&split, first_remote, parent->remote.size, color) : 0;
    /* A color that only one group of an intercommunicator has makes no communicator. */
    if (rc == MPI_SUCCESS && size && (remote_size || !is_inter)) {
        *out = comm_allocate(parent->engine, parent, context, size, remote_size);
        fill_team(*out, &(*out)->local, &split, 0);
        if (is_inter)
            fill_team(*out, &(*out)->remote, &split, first_remote);
        comm_hold_members(*out);
    } else {
        *out = NULL;
        match_close_context(&parent->engine->matcher, context);
    }
    free_split(&split);
    return rc;
}

/* Turns a name into a color that all ranks agree on, by counting the members that precede it. */
static int color_of_name(const struct comm *comm, struct proc_name name)
{
    int preceding = 0;
    for (int i = 0; i < comm_member_count(comm); i++)
        preceding += proc_name_precedes(name_at(comm, i), name);
    return preceding;
}

/* The standard gives no communicator for a resource or a process set that is not known. */
static int guided_color(const struct comm *parent, const struct info *hints)
{
    const char *resource = info_value(hints, "mpi_hw_resource_type");
    const char *set = info_value(hints, "mpi_pset_name");
    struct proc_name self = name_at(parent, parent->local.rank);
    if (resource)
        return hardware_color(parent, resource);
    if (set && strcasecmp(set, "mpi://WORLD") == 0)
        return color_of_name(parent, (struct proc_name){ self.job, 0 });
    return set && strcasecmp(set, "mpi://SELF") == 0 ? color_of_name(parent, self) : MPI_UNDEFINED;
}

int comm_split_type(struct comm *parent, int type, int key, struct info *hints, struct comm **out)
{
    int host = hierarchy_own_host(parent);
    switch (type) {
    case MPI_COMM_TYPE_SHARED:
        return comm_split(parent, host, key, out);
    case MPI_COMM_TYPE_HW_GUIDED:
    case MPI_COMM_TYPE_RESOURCE_GUIDED:
        return comm_split(parent, guided_color(parent, hints), key, out);
    case MPI_COMM_TYPE_HW_UNGUIDED:
        return hardware_split_unguided(parent, key, hints, out);
    case MPI_UNDEFINED:
        return comm_split(parent, MPI_UNDEFINED, key, out);
    default:
        if (type >= ABI_SPLIT_BY_LEVEL && type < ABI_SPLIT_BY_LEVEL + LEVEL_HOST)
            return comm_split(parent, hardware_color_or_own(parent, type - ABI_SPLIT_BY_LEVEL), key,
                              out);
        return error_set(MPI_ERR_ARG, "%d is not a split type", type);
    }
}

int comm_create(struct comm *parent, const struct group *group, struct comm **out)
{
    int *parent_ranks, rc = group_ranks_in(group, parent, "communicator", &parent_ranks);
    if (rc != MPI_SUCCESS)
        return rc;
    /* In an intracommunicator, ranks may give different groups, but those must be disjoint. So a
     * group's first member tells it from the others. */
    int color = group->rank == MPI_UNDEFINED ? MPI_UNDEFINED
                : comm_is_inter(parent)      ? 0
                                             : parent_ranks[0];
    free(parent_ranks);
    return comm_split(parent, color, group->rank, out);
}

int comm_merge(struct comm *inter, int high, struct comm **out)
{
    int rc = comm_check_inter(inter, true), size = comm_member_count(inter);
    if (rc != MPI_SUCCESS)
        return rc;
    struct comm *comm =
        comm_allocate(inter->engine, inter, match_open_context(&inter->engine->matcher), size, 0);
    /* The two groups' keys always differ. That matters, since each lists itself first, and so would
     * break a tie in its own favour. */
    bool goes_second = proc_name_precedes(name_at(inter, inter->local.size), name_at(inter, 0));
    struct split_entry own = { comm->context, .key = (high ? 2 : 0) + goes_second };
    struct split split;
    rc = exchange_entries(COLL_INTERCOMM_MERGE, inter, own, &split);
    select_color(&split, 0, size, own.color);
    fill_team(comm, &comm->local, &split, 0);
    comm_hold_members(comm);
    free_split(&split);
    return output_or_release(rc, comm, out);
}
