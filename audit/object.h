/* object.h - reads the dynamic section of an ELF object, whether it is loaded or still a file. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stddef.h>

/* Each of these two returns the first name that `matches` accepts, or NULL. */

/* Searches the libraries that the object names in DT_NEEDED. */
const char *object_find_needed(const struct link_map *object, bool (*matches)(const char *name));
/* Searches the symbols that the object must get from others, including those that an executable
 * holds a copy of. Weak symbols are left out, since it can do without them. */
const char *object_find_import(const struct link_map *object, bool (*matches)(const char *name));

/* Reads a file's soname, and cuts it short if need be. Returns false if it has none, or is not a
 * library that this process could load. */
bool object_read_soname(const char *path, char *out, size_t size);
