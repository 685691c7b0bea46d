/* external32.h - the portable representation, external32: big-endian, with sizes of its own. */
#pragma once

#include "mpi/datatype/data.h"

static inline size_t external32_size(const struct data *data)
{
    return (size_t)data->count * data->type->external_size;
}

void external32_encode(const struct data *from, void *into);
/* Stops at the last whole value in `length` bytes. Returns the bytes of data that it gave. */
size_t external32_decode(const struct data *into, const void *from, size_t length);
