/* representation.h - how data looks in a file: native, external32, or as the program converts it.
 */
#pragma once

#include "mpi/datatype/data.h"

struct representation;

int representation_find(const char *name, const struct representation **out);
const char *representation_name(const struct representation *representation);
bool representation_is_native(const struct representation *representation);
/* Gives the type with the sizes and extents that it has in a file. */
int representation_translate(const struct representation *representation, struct datatype *type,
                             struct datatype **out);
/* These two are not for the native one. `each` is an element's size in the file. Decoding takes
 * the length that was read, and gives the bytes of data that it came to. */
int representation_encode(const struct representation *representation, struct data from, void *into,
                          size_t each);
int representation_decode(const struct representation *representation, struct data into, void *from,
                          size_t each, size_t *length);

int representation_register(const char *name, void (*read)(void), void (*write)(void),
                            MPI_Datarep_extent_function *extent, void *state, bool is_large);
