#include "mpi/comm/group.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "mpi/engine/engine.h"

static struct group empty = { .object.references = 1, .rank = MPI_UNDEFINED };

void group_predefine(void)
{
    object_predefine(&empty, HANDLE_GROUP, MPI_GROUP_EMPTY, "MPI_GROUP_EMPTY");
}

static void destructor(void *object)
{
    struct group *group = object;
    for (int i = 0; i < group->size; i++)
        foreign_release(group->engine, group->peers[i], false);
    object_release(group->session);
    free(group->map.ranks);
}

struct group *group_begin(struct engine *engine, int capacity, struct session *session)
{
    struct group *group =
        object_create(sizeof *group + (size_t)capacity * sizeof(int), HANDLE_GROUP, destructor);
    group->engine = engine;
    group->session = object_retain(session);
    group->rank = MPI_UNDEFINED;
    return group;
}

void group_add(struct group *group, int peer)
{
    ASSERT(peer >= 0 && peer < group->engine->procs->count);
    if (peer == engine_self(group->engine))
        group->rank = group->size;
    group->peers[group->size++] = peer;
    foreign_hold(group->engine, peer, false);
}

int group_finish(struct group *group, struct group **out)
{
    *out = object_retain(group->size ? group : &empty);
    object_release(group);
    return MPI_SUCCESS;
}

/* The caller frees the map's `ranks`. */
static struct rank_map map_ranks(const struct group *group)
{
    struct rank_map map = { 0 };
    for (int rank = 0; rank < group->size; rank++)
        if (group->peers[rank] >= map.limit)
            map.limit = group->peers[rank] + 1;
    map.ranks = alloc_zeroed((size_t)map.limit, sizeof *map.ranks);
    for (int peer = 0; peer < map.limit; peer++)
        map.ranks[peer] = MPI_UNDEFINED;
    for (int rank = 0; rank < group->size; rank++)
        map.ranks[group->peers[rank]] = rank;
    return map;
}

static int rank_of(const struct rank_map *map, int peer)
{
    return peer < map->limit ? map->ranks[peer] : MPI_UNDEFINED;
}

int group_ranks_in(const struct group *group, const struct comm *comm, const char *what, int **out)
{
    struct rank_map map = map_ranks(group);
    int *ranks = alloc_zeroed((size_t)group->size, sizeof *ranks), found = 0;
    for (int rank = 0; rank < comm->local.size; rank++) {
        int in_group = rank_of(&map, comm->local.members[rank].peer);
        if (in_group != MPI_UNDEFINED) {
            ranks[in_group] = rank;
            found++;
        }
    }
    free(map.ranks);
    if (found < group->size) {
        free(ranks);
        return error_set(MPI_ERR_GROUP, "the group has a process that the %s lacks", what);
    }
    *out = ranks;
    return MPI_SUCCESS;
}

static struct group *group_of_team(const struct comm *comm, bool remote)
{
    const struct team *team = remote ? &comm->remote : &comm->local;
    struct group *group = group_begin(comm->engine, team->size, comm->session);
    for (int i = 0; i < team->size; i++)
        group_add(group, team->members[i].peer);
    return group;
}

int group_of_comm(const struct comm *comm, bool remote, struct group **out)
{
    int rc = remote ? comm_check_inter(comm, true) : MPI_SUCCESS;
    if (rc == MPI_SUCCESS)
        *out = group_of_team(comm, remote);
    return rc;
}

int group_size(const struct group *group, int *size)
{
    *size = group->size;
    return MPI_SUCCESS;
}

int group_rank(const struct group *group, int *rank)
{
    *rank = group->rank;
    return MPI_SUCCESS;
}

static int check_member(const struct group *group, int64_t rank)
{
    if (rank >= 0 && rank < group->size)
        return MPI_SUCCESS;
    return error_set(MPI_ERR_RANK, "there is no rank %lld in a group of %d", (long long)rank,
                     group->size);
}

static int check_list(int count, const void *list)
{
    if (count < 0)
        return error_set(MPI_ERR_ARG, "n is negative (%d)", count);
    return count && !list ? error_set(MPI_ERR_ARG, "an array is a null pointer") : MPI_SUCCESS;
}

int group_translate(const struct group *from, int count, const int ranks[], struct group *to,
                    int out[])
{
    int rc;
    if ((rc = check_list(count, ranks)) || (rc = check_list(count, out)))
        return rc;
    if (!to->map.ranks) /* it is kept, because programs translate one rank at a time */
        to->map = map_ranks(to);
    for (int i = 0; i < count && rc == MPI_SUCCESS; i++) {
        if (ranks[i] == MPI_PROC_NULL)
            out[i] = MPI_PROC_NULL;
        else if ((rc = check_member(from, ranks[i])) == MPI_SUCCESS)
            out[i] = rank_of(&to->map, from->peers[ranks[i]]);
    }
    return rc;
}

static int compare_groups(const struct group *a, const struct group *b)
{
    if (a->size != b->size)
        return MPI_UNEQUAL;
    if (memcmp(a->peers, b->peers, (size_t)a->size * sizeof(int)) == 0)
        return MPI_IDENT;
    struct rank_map map = map_ranks(b);
    int shared = 0;
    for (int i = 0; i < a->size; i++)
        shared += rank_of(&map, a->peers[i]) != MPI_UNDEFINED;
    free(map.ranks);
    return shared == a->size ? MPI_SIMILAR : MPI_UNEQUAL;
}

int group_compare(const struct group *a, const struct group *b, int *result)
{
    *result = compare_groups(a, b);
    return MPI_SUCCESS;
}

/* Returns the weaker of the two teams' result and `so_far`. */
static int compare_teams(const struct comm *a, const struct comm *b, bool remote, int so_far)
{
    _Static_assert(MPI_IDENT < MPI_CONGRUENT && MPI_CONGRUENT < MPI_SIMILAR &&
                       MPI_SIMILAR < MPI_UNEQUAL,
                   "a weaker result is a greater number");
    struct group *first = group_of_team(a, remote), *second = group_of_team(b, remote);
    int found = compare_groups(first, second);
    object_release(first);
    object_release(second);
    return found > so_far ? found : so_far;
}

int group_compare_comms(const struct comm *a, const struct comm *b, int *result)
{
    *result = compare_teams(a, b, false, a == b ? MPI_IDENT : MPI_CONGRUENT);
    *result = compare_teams(a, b, true, *result);
    return MPI_SUCCESS;
}

/* Adds the members of `from` that are in `other`, or those that are not. */
static void add_if(struct group *group, const struct group *from, const struct group *other,
                   bool in_other)
{
    struct rank_map map = map_ranks(other);
    for (int i = 0; i < from->size; i++)
        if ((rank_of(&map, from->peers[i]) != MPI_UNDEFINED) == in_other)
            group_add(group, from->peers[i]);
    free(map.ranks);
}

int group_combine(const struct group *a, const struct group *b, struct group **out,
                  enum group_operation operation)
{
    struct group *group = group_begin(a->size ? a->engine : b->engine, a->size + b->size,
                                      a->session ? a->session : b->session);
    add_if(group, a, operation == GROUP_UNION ? &empty : b, operation == GROUP_INTERSECTION);
    if (operation == GROUP_UNION)
        add_if(group, b, a, false);
    return group_finish(group, out);
}

static int add_chosen(const struct group *group, int64_t rank, bool is_chosen[],
                      struct group *chosen)
{
    int rc = check_member(group, rank);
    if (rc != MPI_SUCCESS)
        return rc;
    if (is_chosen[rank])
        return error_set(MPI_ERR_RANK, "rank %lld is named twice", (long long)rank);
    is_chosen[rank] = true;
    group_add(chosen, group->peers[rank]);
    return MPI_SUCCESS;
}

/* One of `ranks` and `ranges` is NULL. A rank counts as a range of one. */
static int select_from(const struct group *group, int count, const int ranks[], int ranges[][3],
                       bool includes, struct group **out)
{
    bool *is_chosen = alloc_zeroed((size_t)group->size, sizeof *is_chosen);
    struct group *chosen = group_begin(group->engine, group->size, group->session);
    int rc = MPI_SUCCESS;
    for (int i = 0; i < count && rc == MPI_SUCCESS; i++) {
        const int *range = ranks ? (const int[]){ ranks[i], ranks[i], 1 } : ranges[i];
        int64_t last = range[1], stride = range[2];
        if (stride == 0)
            rc = error_set(MPI_ERR_ARG, "a range's stride is 0");
        for (int64_t rank = range[0]; !rc && (stride > 0 ? rank <= last : rank >= last);
             rank += stride)
            rc = add_chosen(group, rank, is_chosen, chosen);
    }
    if (rc == MPI_SUCCESS)
        rc = includes ? group_finish(object_retain(chosen), out)
                      : group_combine(group, chosen, out, GROUP_DIFFERENCE);
    object_release(chosen);
    free(is_chosen);
    return rc;
}

int group_select(const struct group *group, int count, const int ranks[], struct group **out,
                 bool includes)
{
    int rc = check_list(count, ranks);
    return rc ? rc : select_from(group, count, ranks, NULL, includes, out);
}

int group_select_ranges(const struct group *group, int count, int ranges[][3], struct group **out,
                        bool includes)
{
    int rc = check_list(count, ranges);
    return rc ? rc : select_from(group, count, NULL, ranges, includes, out);
}
