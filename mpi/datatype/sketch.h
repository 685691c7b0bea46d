/* sketch.h - where a datatype's bytes lie, in a form that another rank can rebuild. */
#pragma once

#include "common/buffer.h"
#include "mpi/datatype/datatype.h"

/* Appends to `out`. Returns an error class. */
int sketch_write(const struct datatype *type, struct buffer *out);
/* Returns NULL if the sketch is malformed. The type is made of bytes. */
struct datatype *sketch_read(const void *sketch, size_t length);
