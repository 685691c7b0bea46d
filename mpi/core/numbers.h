/* numbers.h - a view of an array of int or of a 64-bit type, so that a call and its _c twin
 * share one body without a copy. */
#pragma once

#include <mpi.h>
#include <stddef.h>

struct numbers {
    const void *values;
    size_t width;
};

#define NUMBERS(array) ((struct numbers){ (array), sizeof *(array) })

static inline MPI_Count numbers_at(struct numbers numbers, MPI_Count index)
{
    if (numbers.width == sizeof(int))
        return ((const int *)numbers.values)[index];
    return ((const MPI_Count *)numbers.values)[index];
}
