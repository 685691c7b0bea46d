/* flattened_type.h - where a datatype's bytes lie, in a form that another rank can rebuild. */
#pragma once

#include "common/buffer.h"
#include "mpi/datatype/datatype.h"

/* Appends to `out`. Returns an error class. */
int flattened_type_write(const struct datatype *type, struct buffer *out);
/* Returns NULL if the flattened is malformed. The type is made of bytes. */
struct datatype *flattened_type_read(const void *flattened, size_t length);
