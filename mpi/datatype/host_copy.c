#include "mpi/datatype/host_copy.h"

#include <stdlib.h>

#include "mpi/datatype/data_gpu.h"

/* Copies between the host and a GPU. Strided data is packed whole first, because data_copy would do
 * it in small pieces, and wait for the GPU after each. */
static void copy_across(const struct data *into, const struct data *from)
{
    if (data_is_contiguous(from)) {
        data_copy(into, from);
        return;
    }
    size_t length = data_size(from);
    void *packed = malloc(length);
    if (!packed)
        message_fatal("out of memory for %zu bytes from a GPU", length);
    data_pack(from, 0, packed, length);
    data_unpack(into, 0, packed, length);
    free(packed);
}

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
    copy_across(&copy.data, &original);
    return copy;
}

void host_copy_close(struct host_copy *copy, bool has_changed)
{
    if (copy->memory && has_changed)
        copy_across(&copy->original, &copy->data);
    free(copy->memory);
}
