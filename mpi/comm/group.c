#include "mpi/comm/group.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "mpi/core/runtime.h"

static struct group empty = { .object.references = 1, .rank = MPI_UNDEFINED };

void group_predefine(void)
{
    object_predefine(&empty, HANDLE_GROUP, MPI_GROUP_EMPTY, "MPI_GROUP_EMPTY");
}

static void destructor(void *object)
{
    object_release(((struct group *)object)->session);
}

struct group *group_begin(int most, struct session *session)
{
    struct group *group =
        object_create(sizeof *group + (size_t)most * sizeof(int), HANDLE_GROUP, destructor);
    group->session = object_retain(session);
    group->rank = MPI_UNDEFINED;
    return group;
}

void group_add(struct group *group, int peer)
{
    if (peer == runtime_procs->self)
        group->rank = group->size;
    group->peers[group->size++] = peer;
}

int group_finish(struct group *group, struct group **out)
{
    *out = object_retain(group->size ? group : &empty);
    object_release(group);
    return MPI_SUCCESS;
}

int *group_places(const struct group *group)
{
    int *places = alloc_zeroed((size_t)runtime_procs->count, sizeof *places);
    for (int peer = 0; peer < runtime_procs->count; peer++)
        places[peer] = MPI_UNDEFINED;
    for (int i = 0; i < group->size; i++)
        places[group->peers[i]] = i;
    return places;
}

static struct group *group_of_team(const struct team *team, struct session *session)
{
    struct group *group = group_begin(team->size, session);
    for (int i = 0; i < team->size; i++)
        group_add(group, team->members[i].peer);
    return group;
}

int group_of_comm(const struct comm *comm, bool remote, struct group **out)
{
    int rc = remote ? comm_check_inter(comm, true) : MPI_SUCCESS;
    if (rc == MPI_SUCCESS)
        *out = group_of_team(remote ? &comm->remote : &comm->local, comm->session);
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

int group_translate(const struct group *from, int count, const int ranks[], const struct group *to,
                    int out[])
{
    int rc;
    if ((rc = check_list(count, ranks)) || (rc = check_list(count, out)))
        return rc;
    int *places = group_places(to);
    for (int i = 0; i < count && rc == MPI_SUCCESS; i++) {
        if (ranks[i] == MPI_PROC_NULL)
            out[i] = MPI_PROC_NULL;
        else if ((rc = check_member(from, ranks[i])) == MPI_SUCCESS)
            out[i] = places[from->peers[ranks[i]]];
    }
    free(places);
    return rc;
}

static int compare_groups(const struct group *a, const struct group *b)
{
    if (a->size != b->size)
        return MPI_UNEQUAL;
    if (memcmp(a->peers, b->peers, (size_t)a->size * sizeof(int)) == 0)
        return MPI_IDENT;
    int *places = group_places(b), shared = 0;
    for (int i = 0; i < a->size; i++)
        shared += places[a->peers[i]] != MPI_UNDEFINED;
    free(places);
    return shared == a->size ? MPI_SIMILAR : MPI_UNEQUAL;
}

int group_compare(const struct group *a, const struct group *b, int *result)
{
    *result = compare_groups(a, b);
    return MPI_SUCCESS;
}

/* The answers rise as the compare_groups falls, so this gives the worse of the two. */
static int compare_teams(const struct team *a, const struct team *b, int so_far)
{
    struct group *first = group_of_team(a, NULL), *second = group_of_team(b, NULL);
    int found = compare_groups(first, second);
    object_release(first);
    object_release(second);
    return found > so_far ? found : so_far;
}

int group_compare_comms(const struct comm *a, const struct comm *b, int *result)
{
    *result = compare_teams(&a->local, &b->local, a == b ? MPI_IDENT : MPI_CONGRUENT);
    *result = compare_teams(&a->remote, &b->remote, *result);
    return MPI_SUCCESS;
}

static void add_if(struct group *group, const struct group *from, const struct group *other,
                   bool in_other)
{
    int *places = group_places(other);
    for (int i = 0; i < from->size; i++)
        if ((places[from->peers[i]] != MPI_UNDEFINED) == in_other)
            group_add(group, from->peers[i]);
    free(places);
}

int group_combine(const struct group *a, const struct group *b, struct group **out,
                  enum group_operation operation)
{
    struct group *group = group_begin(a->size + b->size, a->session ? a->session : b->session);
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

/* Takes a list of ranks, or else one of ranges. */
static int select_from(const struct group *group, int count, const int ranks[], int ranges[][3],
                       bool includes, struct group **out)
{
    bool *is_chosen = alloc_zeroed((size_t)group->size, sizeof *is_chosen);
    struct group *chosen = group_begin(group->size, group->session);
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
