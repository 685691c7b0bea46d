#include "mpi/datatype/host_copy.h"

#include <stdlib.h>

#include "mpi/datatype/data_gpu.h"

struct host_copy host_copy_open(struct data original)
{
    struct host_copy copy = { original, original, NULL };
    if (!data_gpu(&original))
        return copy;
    MPI_Aint low;
    size_t size = data_footprint(&original, &low);
    if (size > PTRDIFF_MAX || !(copy.memory = malloc(size)))
        message_fatal("out of memory for %zu bytes from a GPU", size);
    copy.data.base = data_address(copy.memory, -low);
    data_copy(&copy.data, &original);
    return copy;
}

void host_copy_close(struct host_copy *copy, bool has_changed)
{
    if (copy->memory && has_changed)
        data_copy(&copy->original, &copy->data);
    free(copy->memory);
}
