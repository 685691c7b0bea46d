#include "mpi/comm/create_group.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "common/hash.h"
#include "mpi/coll/collectives.h"
#include "mpi/comm/create.h"
#include "mpi/comm/introduce.h"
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

/* Two ranks of one job may each have met the other job's alone, and not know each other's hosts. */
static int share_host_keys(struct comm *comm)
{
    struct proc_table *procs = comm->engine->procs;
    uint64_t *keys = alloc_zeroed((size_t)comm_member_count(comm), sizeof *keys);
    keys[comm->local.rank] = procs->host_keys[procs->self];
    int rc = COLL_RUN(comm, coll_plan_allgather_bytes, keys, sizeof *keys);
    for (int i = 0; i < comm_member_count(comm) && rc == MPI_SUCCESS; i++)
        procs->host_keys[comm_members(comm)[i].peer] = keys[i];
    free(keys);
    return rc;
}

/* Releases the bootstrap communicator. */
static int finish_bootstrap(struct comm *bootstrap, struct comm **out)
{
    comm_hold_members(bootstrap);
    int rc = bootstrap->spans_jobs ? share_host_keys(bootstrap) : MPI_SUCCESS;
    if (rc == MPI_SUCCESS)
        rc = comm_dup_internal(bootstrap, out);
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
        team->members[i] = (struct member){ group->peers[i], comm_self()->context };
}

static int create_from_groups(const struct group *local, const struct group *remote,
                              const char *tag, const struct info *hints, struct errhandler *handler,
                              struct comm **out)
{
    if (local->rank == MPI_UNDEFINED)
        return error_set(MPI_ERR_GROUP, "this process is not in the group");
    struct comm *bootstrap =
        create_bootstrap(local->engine, NULL, comm_self()->context, local->size,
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

static int plan_swap(struct coll *c, struct data ours, struct data theirs)
{
    coll_add_sendrecv(c, &c->comm->remote, ours, theirs);
    return MPI_SUCCESS;
}

static int swap_by_message(void *leaders, void *ours, size_t our_length, void *theirs,
                           size_t their_length)
{
    return COLL_RUN_AS(COLL_INTERCOMM_CREATE, leaders, plan_swap, data_of_bytes(ours, our_length),
                       data_of_bytes(theirs, their_length));
}

int comm_create_inter(struct comm *local, int leader, MPI_Comm bridge_handle, int remote_leader,
                      int tag, struct comm **out)
{
    int rc;
    if ((rc = comm_check_inter(local, false)) || (rc = check_leader(leader, local->local.size)))
        return rc;
    if (local->local.rank != leader)
        return comm_introduce(local, &(struct bridge){ .leader = leader }, MPI_SUCCESS, out);
    struct comm *bridge = handle_find(bridge_handle, HANDLE_COMM);
    if (!bridge)
        return object_invalid_handle(bridge_handle, HANDLE_COMM, "peer_comm");
    if ((rc = check_leader(remote_leader, bridge->remote.size)) != MPI_SUCCESS)
        return rc;
    struct comm *leaders =
        create_bootstrap(bridge->engine, NULL, bridge->context, 1, 1, (unsigned)tag);
    leaders->remote.members[0] = bridge->remote.members[remote_leader];
    rc = comm_introduce(local, &(struct bridge){ leader, swap_by_message, leaders, false },
                        MPI_SUCCESS, out);
    object_release(leaders);
    return rc;
}
