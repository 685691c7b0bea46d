#include "mpi/comm/meeting.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/hash.h"
#include "mpi/coll/collectives.h"
#include "mpi/comm/create.h"
#include "mpi/core/hints.h"
#include "mpi/core/runtime.h"

/* A venue is a communicator for the meeting alone. It borrows a context's meeting lane, where the
 * program's tag, and not a count of calls, keeps meetings apart. */
static struct comm *venue(const struct comm *parent, uint32_t context, int size, int remote_size,
                          unsigned tag)
{
    struct comm *comm = comm_allocate(runtime_engine, parent, context, size, remote_size);
    comm->subcontext = SUBCONTEXT_BOOTSTRAP;
    comm->next_tag = tag;
    return comm;
}

static int meet(struct comm *place, struct comm **out)
{
    int rc = comm_clone(place, out);
    object_release(place);
    return rc;
}

int meeting_within(struct comm *parent, const struct group *group, int tag, struct comm **out)
{
    int rc = comm_check_inter(parent, false), found = 0;
    if (rc != MPI_SUCCESS || group->rank == MPI_UNDEFINED)
        return rc;
    struct comm *place = venue(parent, parent->context, group->size, 0, (unsigned)tag);
    comm_set_rank(place, group->rank);
    int *places = group_places(group);
    for (int i = 0; i < parent->local.size; i++) {
        struct member member = parent->local.members[i];
        if (places[member.peer] != MPI_UNDEFINED) {
            place->local.members[places[member.peer]] = member;
            found++;
        }
    }
    free(places);
    if (found == group->size)
        return meet(place, out);
    object_release(place);
    return error_set(MPI_ERR_GROUP, "the group has a process that the communicator lacks");
}

static void invite(struct team *team, const struct group *group)
{
    for (int i = 0; i < team->size; i++)
        team->members[i] = (struct member){ group->peers[i], comms_common_context() };
}

static int meet_by_name(const struct group *local, const struct group *remote, const char *tag,
                        const struct info *hints, struct errhandler *handler, struct comm **out)
{
    if (local->rank == MPI_UNDEFINED)
        return error_set(MPI_ERR_GROUP, "this process is not in the group");
    struct comm *place = venue(NULL, comms_common_context(), local->size, remote ? remote->size : 0,
                               hash_fnv1a(tag));
    place->session = object_retain(local->session);
    comm_set_rank(place, local->rank);
    invite(&place->local, local);
    if (remote)
        invite(&place->remote, remote);
    int rc;
    if ((rc = meet(place, out)) || (rc = errhandler_set(*out, handler)))
        return rc;
    return hints_set(*out, hints);
}

int meeting_of_group(const struct group *group, const char *tag, const struct info *hints,
                     struct errhandler *handler, struct comm **out)
{
    handler = handler ? handler : &errhandler_fatal;
    int rc = errhandler_check(handler, HANDLE_COMM);
    if (rc != MPI_SUCCESS || group->size == 0)
        return rc;
    return errhandler_blame_unborn(handler, MPI_COMM_NULL,
                                   meet_by_name(group, NULL, tag, hints, handler, out));
}

static int check_leader(int leader, int size)
{
    if (leader >= 0 && leader < size)
        return MPI_SUCCESS;
    return error_set(MPI_ERR_RANK, "a leader is %d, but its group has %d ranks", leader, size);
}

/* Both groups are known, so the leaders have nothing to pass on. */
int meeting_of_groups(const struct group *local, int leader, const struct group *remote,
                      int remote_leader, const char *tag, const struct info *hints,
                      struct errhandler *handler, struct comm **out)
{
    handler = handler ? handler : &errhandler_fatal;
    int rc = errhandler_check(handler, HANDLE_COMM);
    if (rc != MPI_SUCCESS || local->size == 0 || remote->size == 0)
        return rc;
    if (!(rc = check_leader(leader, local->size)))
        rc = meet_by_name(local, remote, tag, hints, handler, out);
    return errhandler_blame_unborn(handler, MPI_COMM_NULL, rc);
}

static int plan_swap(struct coll *c, struct data ours, struct data theirs)
{
    coll_add_sendrecv(c, &c->comm->remote, ours, theirs);
    return MPI_SUCCESS;
}

/* The leaders swap, and tell their groups. `line` joins them, and is NULL at any other rank. */
static int relay(struct comm *local, int leader, struct comm *line, struct data ours,
                 struct data theirs)
{
    int rc = line ? COLL_RUN(line, plan_swap, ours, theirs) : MPI_SUCCESS;
    return rc ? rc : COLL_RUN(local, coll_plan_bcast, theirs, leader);
}

static struct data members_of(const struct team *team)
{
    return data_of_bytes(team->members, (size_t)team->size * sizeof(struct member));
}

static int introduce(struct comm *local, int leader, struct comm *line, struct comm **out)
{
    int size = local->local.size, remote_size = 0;
    int rc = relay(local, leader, line, data_of_bytes(&size, sizeof size),
                   data_of_bytes(&remote_size, sizeof remote_size));
    if (rc != MPI_SUCCESS || remote_size < 1 || remote_size > runtime_procs->count)
        return error_set(MPI_ERR_OTHER, "the other leader is not in the same call");
    struct comm *comm = comm_allocate(
        local->engine, local, match_open_context(&local->engine->matcher), size, remote_size);
    comm_set_rank(comm, local->local.rank);
    comm->local.members[comm->local.rank] = (struct member){ runtime_procs->self, comm->context };
    if ((rc = COLL_RUN(local, coll_plan_allgather_bytes, comm->local.members,
                       sizeof(struct member))) ||
        (rc = relay(local, leader, line, members_of(&comm->local), members_of(&comm->remote))))
        object_release(comm);
    else
        *out = comm;
    return rc;
}

int meeting_across(struct comm *local, int leader, MPI_Comm bridge_handle, int remote_leader,
                   int tag, struct comm **out)
{
    int rc;
    if ((rc = comm_check_inter(local, false)) || (rc = check_leader(leader, local->local.size)))
        return rc;
    if (local->local.rank != leader)
        return introduce(local, leader, NULL, out);
    struct comm *bridge = handle_find(bridge_handle, HANDLE_COMM);
    if (!bridge)
        return object_refuse(bridge_handle, HANDLE_COMM, "peer_comm");
    if ((rc = check_leader(remote_leader, bridge->remote.size)) != MPI_SUCCESS)
        return rc;
    struct comm *line = venue(NULL, bridge->context, 1, 1, (unsigned)tag);
    line->remote.members[0] = bridge->remote.members[remote_leader];
    rc = introduce(local, leader, line, out);
    object_release(line);
    return rc;
}
