#include "mpi/comm/topology.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "mpi/comm/create.h"

static void destructor(void *object)
{
    struct topology *t = object;
    int *arrays[] = { t->sources.ranks,
                      t->sources.weights,
                      t->destinations.ranks,
                      t->destinations.weights,
                      t->sizes,
                      t->periods,
                      t->index,
                      t->edges };
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        free(arrays[i]);
}

struct topology *topology_create(int kind)
{
    struct topology *topology = object_create(sizeof *topology, HANDLE_HIDDEN, destructor);
    topology->kind = kind;
    return topology;
}

int *topology_array(const int values[], int count)
{
    int *array = alloc_zeroed((size_t)count, sizeof *array);
    if (values && count)
        memcpy(array, values, (size_t)count * sizeof *array);
    return array;
}

int topology_split(struct comm *parent, int size, struct comm **out)
{
    int rc = comm_check_inter(parent, false), rank = parent->local.rank;
    return rc ? rc : comm_split(parent, rank < size ? 0 : MPI_UNDEFINED, rank, out);
}

int topology_copy_out(const int values[], int count, int capacity, int out[])
{
    if (capacity < 0 || (capacity && count && !out))
        return error_set(MPI_ERR_ARG, "an array is a null pointer, or its length is negative");
    for (int i = 0; i < count && i < capacity; i++)
        out[i] = values[i];
    return MPI_SUCCESS;
}

int topology_kind(const struct comm *comm, int *kind)
{
    *kind = comm->topology ? comm->topology->kind : MPI_UNDEFINED;
    return MPI_SUCCESS;
}
