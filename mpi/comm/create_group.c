#include "mpi/comm/create_group.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/hash.h"
#include "mpi/coll/collectives.h"
#include "mpi/comm/create.h"
#include "mpi/core/hints.h"
#include "mpi/core/runtime.h"

/* A create_bootstrap is a communicator for the meeting alone. It borrows a context's meeting lane,
 * where the program's tag, and not a count of calls, keeps meetings apart. */
static struct comm *create_bootstrap(const struct comm *parent, uint32_t context, int size,
                                     int remote_size, unsigned tag)
{
    struct comm *comm = comm_allocate(runtime_engine, parent, context, size, remote_size);
    comm->subcontext = SUBCONTEXT_BOOTSTRAP;
    comm->next_tag = tag;
    return comm;
}

static int finish_bootstrap(struct comm *bootstrap, struct comm **out)
{
    int rc = comm_dup_internal(bootstrap, out);
    object_release(bootstrap);
    return rc;
}

int comm_create_group(struct comm *parent, const struct group *group, int tag, struct comm **out)
{
    int rc = comm_check_inter(parent, false), found = 0;
    if (rc != MPI_SUCCESS || group->rank == MPI_UNDEFINED)
        return rc;
    struct comm *bootstrap =
        create_bootstrap(parent, parent->context, group->size, 0, (unsigned)tag);
    comm_set_rank(bootstrap, group->rank);
    int *places = group_places(group);
    for (int i = 0; i < parent->local.size; i++) {
        struct member member = parent->local.members[i];
        if (places[member.peer] != MPI_UNDEFINED) {
            bootstrap->local.members[places[member.peer]] = member;
            found++;
        }
    }
    free(places);
    if (found == group->size)
        return finish_bootstrap(bootstrap, out);
    object_release(bootstrap);
    return error_set(MPI_ERR_GROUP, "the group has a process that the communicator lacks");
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
    struct comm *bootstrap = create_bootstrap(NULL, comm_bootstrap_context(), local->size,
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
    return errhandler_use_given(handler, MPI_COMM_NULL,
                                create_from_groups(group, NULL, tag, hints, handler, out));
}

static int check_leader(int leader, int size)
{
    if (leader >= 0 && leader < size)
        return MPI_SUCCESS;
    return error_set(MPI_ERR_RANK, "a leader is %d, but its group has %d ranks", leader, size);
}

/* Both groups are known, so the leaders have nothing to pass on. */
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
    return errhandler_use_given(handler, MPI_COMM_NULL, rc);
}

static int plan_swap(struct coll *c, struct data ours, struct data theirs)
{
    coll_add_sendrecv(c, &c->comm->remote, ours, theirs);
    return MPI_SUCCESS;
}

/* The leaders swap, and tell their groups. `leaders` joins them, and is NULL at any other rank. */
static int swap_and_broadcast(struct comm *local, int leader, struct comm *leaders,
                              struct data ours, struct data theirs)
{
    int rc = leaders ? COLL_RUN(leaders, plan_swap, ours, theirs) : MPI_SUCCESS;
    return rc ? rc : COLL_RUN(local, coll_plan_bcast, theirs, leader);
}

static struct data members_of(const struct team *team)
{
    return data_of_bytes(team->members, (size_t)team->size * sizeof(struct member));
}

static int create_inter(struct comm *local, int leader, struct comm *leaders, struct comm **out)
{
    int size = local->local.size, remote_size = 0;
    int rc = swap_and_broadcast(local, leader, leaders, data_of_bytes(&size, sizeof size),
                                data_of_bytes(&remote_size, sizeof remote_size));
    if (rc != MPI_SUCCESS || remote_size < 1 || remote_size > runtime_procs->count)
        return error_set(MPI_ERR_OTHER, "the other leader is not in the same call");
    struct comm *comm = comm_allocate(
        local->engine, local, match_open_context(&local->engine->matcher), size, remote_size);
    comm_set_rank(comm, local->local.rank);
    comm->local.members[comm->local.rank] = (struct member){ runtime_procs->self, comm->context };
    if ((rc = COLL_RUN(local, coll_plan_allgather_bytes, comm->local.members,
                       sizeof(struct member))) ||
        (rc = swap_and_broadcast(local, leader, leaders, members_of(&comm->local),
                                 members_of(&comm->remote))))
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
    struct comm *leaders = create_bootstrap(NULL, bridge->context, 1, 1, (unsigned)tag);
    leaders->remote.members[0] = bridge->remote.members[remote_leader];
    rc = create_inter(local, leader, leaders, out);
    object_release(leaders);
    return rc;
}
