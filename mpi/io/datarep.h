/* datarep.h - data representations, which say how values are stored in a file.
 * "native" and "internal" store the bytes as they are in memory, and "external32" is the standard's
 * portable form. A program may register more. Its callbacks run without the library's lock. */
#pragma once

#include "mpi/datatype/data.h"

struct datarep;

int datarep_find(const char *name, const struct datarep **out);
const char *datarep_name(const struct datarep *datarep);
bool datarep_is_native(const struct datarep *datarep);
/* Outputs the type with the sizes and extents that it has in a file. */
int datarep_translate(const struct datarep *datarep, struct datatype *type, struct datatype **out);
/* These two convert between a buffer and packed bytes, for a representation that is not native.
 * `stored_size` is the size in the file of one element of the buffer. For decoding, `*length` is
 * the number of bytes that were read, and becomes the number that they make in memory. */
int datarep_encode(const struct datarep *datarep, struct data from, void *into, size_t stored_size);
int datarep_decode(const struct datarep *datarep, struct data into, void *from, size_t stored_size,
                   size_t *length);

/* `read` and `write` may be NULL, for no conversion. They take large counts if `is_large`. */
int datarep_register(const char *name, void (*read)(void), void (*write)(void),
                     MPI_Datarep_extent_function *extent, void *state, bool is_large);
