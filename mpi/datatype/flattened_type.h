/* flattened_type.h - serializes a datatype's layout, so that another process can rebuild it.
 * One-sided operations use it to send the target datatype to the target. Only the positions of the
 * bytes and the extent are kept, and not the predefined types. The encoding follows the tree of
 * blocks, so a vector takes the same few bytes however long it is. */
#pragma once

#include "common/buffer.h"
#include "mpi/datatype/datatype.h"

/* Appends the encoding to `out`. */
void flattened_type_write(const struct datatype *type, struct buffer *out);
/* Returns a new type that is made of MPI_BYTE, or NULL if the encoding is malformed. */
struct datatype *flattened_type_read(const void *flattened, size_t length);
