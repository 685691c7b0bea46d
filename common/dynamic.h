/* dynamic.h - libraries that are loaded only when a job needs them. One that has been used is never
 * unloaded, since it leaves threads and exit handlers behind. One that is too old is unloaded at
 * once, or the loader would give it again in place of any other with that soname. */
#pragma once

#include "common/message.h"

/* muster-info looks for these too. Each is the soname of every version that Muster can use. */
#define HWLOC_SONAME "libhwloc.so.15"
#define LIBDW_SONAME "libdw.so.1"
#define OPENPMIX_SONAME "libpmix.so.2"

struct dynamic_symbol {
    const char *name;
    void **address; /* where to store the symbol's address */
};

/* Looks up symbols in a library that is open. Returns 0, or -ENOENT if one is missing. */
int dynamic_find(void *library, const struct dynamic_symbol *symbols, size_t count,
                 struct cause *cause);
/* Loads a library and looks up its symbols in order. Returns 0, or -ENOENT if the library or a
 * symbol is missing. */
int dynamic_load(const char *path, const struct dynamic_symbol *symbols, size_t count,
                 struct cause *cause);
