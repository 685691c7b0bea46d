/* external32.h - converts to and from external32, the standard's portable representation.
 * It is packed and big-endian, and fixes each type's size. For example, a long has 4 bytes, and a
 * long double is an IEEE quad. Either buffer may be on a GPU. */
#pragma once

#include "mpi/datatype/data.h"

/* Returns the bytes that the buffer takes in external32. */
static inline size_t external32_size(const struct data *data)
{
    return (size_t)data->count * data->type->external_size;
}

/* Writes external32_size(from) bytes. If a value does not fit, it writes none, and returns
 * MPI_ERR_CONVERSION. */
int external32_encode(const struct data *from, void *into);
/* Decodes the complete basic elements in `*length` bytes, as far as `into` has room, and sets
 * `*length` to their native size. A long double is rounded to the native precision. One that is out
 * of the native range stops the decoding with MPI_ERR_CONVERSION. */
int external32_decode(const struct data *into, const void *from, size_t *length);
