/* dynamic.h - libraries that are loaded only when a job needs them. None is ever unloaded, since
 * they leave threads and exit handlers behind. */
#pragma once

#include "common/message.h"

/* muster-info looks for these too. Each is the soname of every version that Muster can use. */
#define HWLOC_SONAME "libhwloc.so.15"
#define OPENPMIX_SONAME "libpmix.so.2"

struct dynamic_symbol {
    const char *name;
    void **address; /* where to store the symbol's address */
};

/* Loads a library and looks up its symbols in order. Returns 0, or -ENOENT if the library or a
 * symbol is missing. */
int dynamic_load(const char *path, const struct dynamic_symbol *symbols, size_t count,
                 struct cause *cause);
