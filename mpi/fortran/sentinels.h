/* sentinels.h - Fortran's MPI_IN_PLACE, MPI_STATUS_IGNORE and the like, which are variables in
 * common blocks and are recognised by their addresses.
 *
 * Every object that is compiled with mpif.h or the module declares the blocks. GNU ld binds those
 * declarations to this library's definition, but other linkers give each program and each shared
 * library a copy. The dynamic linker merges the copies if one is in the global scope, as a
 * program's is. Plugins that are loaded with RTLD_LOCAL keep theirs, so those must be looked up. */
#pragma once

#include <mpi.h>
#include <stdbool.h>

#include "common/util.h"
#include "mpi/fortran/entry.h"

enum sentinel {
    SENTINEL_BOTTOM,
    SENTINEL_IN_PLACE,
    SENTINEL_BUFFER_AUTOMATIC,
    SENTINEL_UNWEIGHTED,
    SENTINEL_WEIGHTS_EMPTY,
    SENTINEL_STATUS_IGNORE,
    SENTINEL_STATUSES_IGNORE,
    SENTINEL_ERRCODES_IGNORE,
    SENTINEL_ARGV_NULL,
    SENTINEL_ARGVS_NULL,
    SENTINEL_NONE,
};

/* Each block with its size, and each sentinel with its block and its offset, all in bytes. These
 * must match what mpi/api/fortran_header.py declares. A front has lists of its own. */
#ifndef SENTINEL_BLOCKS
#define SENTINEL_BLOCKS(X) X(muster_special_, 88) X(muster_special_text_, 2)
#define SENTINEL_PLACES(X)                                                                         \
    X(BOTTOM, muster_special_, 0)                                                                  \
    X(IN_PLACE, muster_special_, 4)                                                                \
    X(BUFFER_AUTOMATIC, muster_special_, 8)                                                        \
    X(UNWEIGHTED, muster_special_, 12)                                                             \
    X(WEIGHTS_EMPTY, muster_special_, 16)                                                          \
    X(STATUS_IGNORE, muster_special_, 20)                                                          \
    X(STATUSES_IGNORE, muster_special_, 52)                                                        \
    X(ERRCODES_IGNORE, muster_special_, 84)                                                        \
    X(ARGV_NULL, muster_special_text_, 0)                                                          \
    X(ARGVS_NULL, muster_special_text_, 1)
#define SENTINEL_OF_STATUS (muster_special_ + 20)
#define SENTINEL_OF_STATUSES (muster_special_ + 52)
#endif

/* The copies that the dynamic linker has chosen for this library. */
#define SENTINEL_DECLARE(block, size) EXPORTED extern char(block)[size];
SENTINEL_BLOCKS(SENTINEL_DECLARE)
/* Whether those are in the global scope, and so are every object's. */
extern bool sentinels_are_global;

/* The rest of sentinels_at. */
enum sentinel sentinels_search(const void *address);

#define SENTINEL_RETURN_IF_OWN(name, block, offset)                                                \
    if (address == (block) + (offset))                                                             \
        return SENTINEL_##name;

/* Returns the sentinel that has this address in any copy of the blocks. */
static inline enum sentinel sentinels_at(const void *address)
{
    SENTINEL_PLACES(SENTINEL_RETURN_IF_OWN)
    return UNLIKELY(!sentinels_are_global) ? sentinels_search(address) : SENTINEL_NONE;
}
