#include "mpi/core/comm_create.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "mpi/coll/collectives.h"
#include "mpi/p2p/match.h"

struct candidate {
    int color, key, parent_rank;
    uint32_t context;
};

static int compare_candidates(const void *first, const void *second)
{
    const struct candidate *a = first, *b = second;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return a->parent_rank - b->parent_rank;
}

static struct comm *build(const struct comm *parent, const struct candidate *own,
                          struct candidate *all)
{
    int size = 0;
    for (int i = 0; i < parent->size; i++)
        if (all[i].color == own->color)
            all[size++] = (struct candidate){ own->color, all[i].key, i, all[i].context };
    qsort(all, (size_t)size, sizeof *all, compare_candidates);
    struct comm *comm = comm_allocate(size, 0, own->context, parent->errhandler);
    for (int i = 0; i < size; i++) {
        comm->members[i] =
            (struct member){ parent->members[all[i].parent_rank].peer, all[i].context };
        if (all[i].parent_rank == parent->rank)
            comm->rank = i;
    }
    comm->handle = handle_create(HANDLE_COMM, comm);
    return comm;
}

int comm_split(struct comm *parent, int color, int key, struct comm **out)
{
    if (color < 0 && color != MPI_UNDEFINED)
        return error_set(MPI_ERR_ARG, "the color is negative (%d)", color);
    /* The context opens first, since a faster rank may send on it before this one returns. */
    struct candidate own = { color, key, parent->rank, match_open() };
    struct candidate *all = alloc_zeroed((size_t)parent->size, sizeof *all);
    int rc =
        coll_allgather(&own, sizeof own, datatype_byte, all, sizeof own, datatype_byte, parent);
    *out = rc == MPI_SUCCESS && color != MPI_UNDEFINED ? build(parent, &own, all) : NULL;
    if (!*out)
        match_close(own.context);
    free(all);
    return rc;
}

int comm_dup(struct comm *parent, struct comm **out)
{
    return comm_split(parent, 0, parent->rank, out);
}

int comm_split_type(struct comm *parent, int type, int key, MPI_Info hints, struct comm **out)
{
    switch (type) {
    case MPI_COMM_TYPE_SHARED:
        return comm_split(parent, comm_own_host(), key, out);
    case MPI_UNDEFINED:
    /* The standard's answer where no such division is known is no communicator. */
    case MPI_COMM_TYPE_HW_GUIDED:
    case MPI_COMM_TYPE_HW_UNGUIDED:
    case MPI_COMM_TYPE_RESOURCE_GUIDED:
        return comm_split(parent, MPI_UNDEFINED, key, out);
    default:
        return error_set(MPI_ERR_ARG, "%d is not a split type", type);
    }
}
