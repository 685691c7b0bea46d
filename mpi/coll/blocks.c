#include "mpi/coll/blocks.h"

struct blocks blocks_split(struct data whole, int count)
{
    ASSERT(count > 0);
    MPI_Count each = whole.count / count;
    return (struct blocks){ data_part(&whole, 0, each), each, whole.count % count, NULL };
}

size_t blocks_size(const struct blocks *blocks, int count)
{
    if (!blocks->each)
        return (size_t)(blocks->first.count * count + blocks->longer) * blocks->first.type->size;
    size_t size = 0;
    for (int i = 0; i < count; i++)
        size += data_size(&blocks->each[i]);
    return size;
}
