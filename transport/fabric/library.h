/* library.h - finds and loads libfabric or UCX. */
#pragma once

#include "common/dynamic.h"

/* Loads the library at the path `named`, unless that is empty. Otherwise it looks for `soname`
 * under `prefix`, which may be empty too, and then leaves the search to the dynamic linker. Returns
 * 0 or -ENOENT. */
int library_load(const char *named, const char *prefix, const char *soname,
                 const struct dynamic_symbol *symbols, size_t count, struct cause *cause);
