/* sentinels.h - Fortran's MPI_IN_PLACE, MPI_STATUS_IGNORE and the like, which are variables in the
 * common block /muster_special/ and are recognised by their addresses.
 *
 * Every object that is compiled with mpif.h or the module declares the block. GNU ld binds those
 * declarations to this library's definition, but other linkers give each program and each shared
 * library a copy. The dynamic linker merges the copies if one is in the global scope, as a
 * program's is. Plugins that are loaded with RTLD_LOCAL keep theirs, so those must be looked up. */
#pragma once

#include <mpi.h>
#include <stdbool.h>

#include "common/util.h"
#include "mpi/fortran/entry.h"

/* The members must be in the order that mpi/api/fortran_header.py declares. */
struct sentinels {
    int bottom, in_place, buffer_automatic;
    int unweighted, weights_empty;
    int status_ignore[MPI_F_STATUS_SIZE], statuses_ignore[MPI_F_STATUS_SIZE];
    int errcodes_ignore;
};

/* The copy that the dynamic linker has chosen for this library. */
EXPORTED extern struct sentinels muster_special_;
/* Whether that is in the global scope, and so is every object's. */
extern bool sentinels_are_global;

/* The rest of sentinels_around. */
const struct sentinels *sentinels_search(const void *address);

/* Returns the copy of the block that holds this address. If none does, it returns any copy. */
static inline const struct sentinels *sentinels_around(const void *address)
{
    return UNLIKELY(!sentinels_are_global) ? sentinels_search(address) : &muster_special_;
}
