/* datarep.h - how data looks in a file: native, external32, or as the program converts it.
 */
#pragma once

#include "mpi/datatype/data.h"

struct datarep;

int datarep_find(const char *name, const struct datarep **out);
const char *datarep_name(const struct datarep *datarep);
bool datarep_is_native(const struct datarep *datarep);
/* Gives the type with the sizes and extents that it has in a file. */
int datarep_translate(const struct datarep *datarep, struct datatype *type, struct datatype **out);
/* These two are not for the native one. `stored_size` is an element's size in the file. Decoding
 * takes the length that was read, and gives the bytes of data that it came to. */
int datarep_encode(const struct datarep *datarep, struct data from, void *into, size_t stored_size);
int datarep_decode(const struct datarep *datarep, struct data into, void *from, size_t stored_size,
                   size_t *length);

int datarep_register(const char *name, void (*read)(void), void (*write)(void),
                     MPI_Datarep_extent_function *extent, void *state, bool is_large);
