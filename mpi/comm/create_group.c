#include "mpi/comm/create_group.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "common/hash.h"
#include "mpi/coll/collectives.h"
#include "mpi/comm/create.h"
#include "mpi/core/hints.h"

/* The caller fills in the members, with the ids that they have for the borrowed context. */
static struct comm *create_bootstrap(struct engine *engine, const struct comm *parent,
                                     uint32_t context, int size, int remote_size, unsigned tag)
{
    struct comm *comm = comm_allocate(engine, parent, context, size, remote_size);
    comm->subcontext = SUBCONTEXT_BOOTSTRAP;
    comm->next_tag = tag;
    return comm;
}

/* Releases the bootstrap communicator. */
static int finish_bootstrap(struct comm *bootstrap, struct comm **out)
{
    int rc = comm_dup_internal(bootstrap, out);
    object_release(bootstrap);
    return rc;
}

int comm_create_group(struct comm *parent, const struct group *group, int tag, struct comm **out)
{
    int *parent_ranks, rc;
    if ((rc = comm_check_inter(parent, false)) || group->rank == MPI_UNDEFINED ||
        (rc = group_ranks_in(group, parent, "communicator", &parent_ranks)))
        return rc;
    struct comm *bootstrap =
        create_bootstrap(parent->engine, parent, parent->context, group->size, 0, (unsigned)tag);
    comm_set_rank(bootstrap, group->rank);
    for (int i = 0; i < group->size; i++)
        bootstrap->local.members[i] = parent->local.members[parent_ranks[i]];
    free(parent_ranks);
    return finish_bootstrap(bootstrap, out);
}

static void fill_from_group(struct team *team, const struct group *group)
{
    for (int i = 0; i < team->size; i++)
        team->members[i] = (struct member){ group->peers[i], comm_bootstrap_context() };
}

static int create_from_groups(const struct group *local, const struct group *remote,
                              const char *tag, const struct info *hints, struct errhandler *handler,
                              struct comm **out)
{
    if (local->rank == MPI_UNDEFINED)
        return error_set(MPI_ERR_GROUP, "this process is not in the group");
    struct comm *bootstrap =
        create_bootstrap(local->engine, NULL, comm_bootstrap_context(), local->size,
                         remote ? remote->size : 0, hash_fnv1a(tag));
    bootstrap->session = object_retain(local->session);
    comm_set_rank(bootstrap, local->rank);
    fill_from_group(&bootstrap->local, local);
    if (remote)
        fill_from_group(&bootstrap->remote, remote);
    int rc;
    if ((rc = finish_bootstrap(bootstrap, out)) || (rc = errhandler_set(*out, handler)))
        return rc;
    return hints_set(*out, hints);
}

int comm_create_from_group(const struct group *group, const char *tag, const struct info *hints,
                           struct errhandler *handler, struct comm **out)
{
    handler = handler ? handler : &errhandler_fatal;
    int rc = errhandler_check(handler, HANDLE_COMM);
    if (rc != MPI_SUCCESS || group->size == 0)
        return rc;
    return create_from_groups(group, NULL, tag, hints, handler, out);
}

static int check_leader(int leader, int size)
{
    if (leader >= 0 && leader < size)
        return MPI_SUCCESS;
    return error_set(MPI_ERR_RANK, "a leader is %d, but its group has %d ranks", leader, size);
}

/* Every process knows both groups already, so the leaders have no special part. */
int comm_create_inter_from_groups(const struct group *local, int leader, const struct group *remote,
                                  int remote_leader, const char *tag, const struct info *hints,
                                  struct errhandler *handler, struct comm **out)
{
    handler = handler ? handler : &errhandler_fatal;
    int rc = errhandler_check(handler, HANDLE_COMM);
    if (rc != MPI_SUCCESS || local->size == 0 || remote->size == 0)
        return rc;
    if (!(rc = check_leader(leader, local->size)))
        rc = create_from_groups(local, remote, tag, hints, handler, out);
    return rc;
}

/* MPI_Intercomm_create */

/* A struct member in the form that another process can use. */
struct named_member {
    struct proc_name name;
    uint32_t context;
};

static int plan_swap(struct coll *c, struct data ours, struct data theirs)
{
    coll_add_sendrecv(c, &c->comm->remote, ours, theirs);
    return MPI_SUCCESS;
}

/* The two leaders swap data, and each broadcasts what it got to its own group. `leaders` is their
 * bootstrap communicator, and is NULL at every other rank. */
static int swap_and_broadcast(struct comm *local, int leader, struct comm *leaders,
                              struct data ours, struct data theirs)
{
    int rc = leaders ? COLL_RUN_AS(COLL_INTERCOMM_CREATE, leaders, plan_swap, ours, theirs)
                     : MPI_SUCCESS;
    return rc ? rc : COLL_RUN_AS(COLL_INTERCOMM_CREATE, local, coll_plan_bcast, theirs, leader);
}

static int resolve_names(struct comm *comm, const struct named_member named[])
{
    for (int i = 0; i < comm_member_count(comm); i++) {
        int peer = proc_table_find(comm->engine->procs, named[i].name);
        if (peer == PROC_UNKNOWN)
            return error_set(MPI_ERR_OTHER,
                             "the other group has a process that this one does not know: "
                             "rank %d of job %u",
                             named[i].name.rank, named[i].name.job);
        comm_members(comm)[i] = (struct member){ peer, named[i].context };
    }
    return MPI_SUCCESS;
}

/* Fills in the members of the new intercommunicator. Each group gathers its own names and context
 * ids, and the leaders swap those lists. */
static int exchange_members(struct comm *local, int leader, struct comm *leaders,
                            struct comm *inter)
{
    size_t size = (size_t)inter->local.size, remote_size = (size_t)inter->remote.size;
    struct named_member *named = alloc_zeroed(size + remote_size, sizeof *named);
    named[inter->local.rank] =
        (struct named_member){ proc_name_of(inter->engine->procs, engine_self(inter->engine)),
                               inter->context };
    int rc;
    if (!(rc = COLL_RUN_AS(COLL_INTERCOMM_CREATE, local, coll_plan_allgather_bytes, named,
                           sizeof *named)) &&
        !(rc =
              swap_and_broadcast(local, leader, leaders, data_of_bytes(named, size * sizeof *named),
                                 data_of_bytes(named + size, remote_size * sizeof *named))))
        rc = resolve_names(inter, named);
    free(named);
    return rc;
}

static int create_inter(struct comm *local, int leader, struct comm *leaders, struct comm **out)
{
    int size = local->local.size, remote_size = 0;
    int rc = swap_and_broadcast(local, leader, leaders, data_of_bytes(&size, sizeof size),
                                data_of_bytes(&remote_size, sizeof remote_size));
    if (rc == MPI_ERR_NOT_SAME)
        return rc;
    if (rc != MPI_SUCCESS || remote_size < 1 || remote_size > local->engine->procs->count)
        return error_set(MPI_ERR_OTHER, "the other leader is not in the same call");
    struct comm *comm = comm_allocate(
        local->engine, local, match_open_context(&local->engine->matcher), size, remote_size);
    comm_set_rank(comm, local->local.rank);
    if ((rc = exchange_members(local, leader, leaders, comm)) != MPI_SUCCESS)
        object_release(comm);
    else
        *out = comm;
    return rc;
}

int comm_create_inter(struct comm *local, int leader, MPI_Comm bridge_handle, int remote_leader,
                      int tag, struct comm **out)
{
    int rc;
    if ((rc = comm_check_inter(local, false)) || (rc = check_leader(leader, local->local.size)))
        return rc;
    if (local->local.rank != leader)
        return create_inter(local, leader, NULL, out);
    struct comm *bridge = handle_find(bridge_handle, HANDLE_COMM);
    if (!bridge)
        return object_invalid_handle(bridge_handle, HANDLE_COMM, "peer_comm");
    if ((rc = check_leader(remote_leader, bridge->remote.size)) != MPI_SUCCESS)
        return rc;
    struct comm *leaders =
        create_bootstrap(bridge->engine, NULL, bridge->context, 1, 1, (unsigned)tag);
    leaders->remote.members[0] = bridge->remote.members[remote_leader];
    rc = create_inter(local, leader, leaders, out);
    object_release(leaders);
    return rc;
}
