#include "mpi/core/memory.h"

#include <limits.h>
#include <stdlib.h>

enum { CACHE_LINE = 64 };

int memory_allocate(MPI_Aint size, const struct info *hints, void *out)
{
    long alignment;
    if (size < 0)
        return error_set(MPI_ERR_SIZE, "the size is negative (%lld)", (long long)size);
    if (!text_to_long(info_value(hints, "mpi_minimum_memory_alignment"), CACHE_LINE, LONG_MAX,
                      &alignment) ||
        (alignment & (alignment - 1)))
        alignment = CACHE_LINE;
    if (posix_memalign(out, (size_t)alignment, size ? (size_t)size : 1) != 0)
        return error_no_memory((size_t)size);
    return MPI_SUCCESS;
}

int memory_free(void *memory)
{
    free(memory);
    return MPI_SUCCESS;
}
