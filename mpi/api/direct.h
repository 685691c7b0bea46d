/* direct.h - the conversions that a call makes for a front if it is @direct in api.txt.
 * They let the front end with a jump to the library. completion.c writes the statuses. */
#pragma once

#include "mpi/core/abi_values.h"
#include "mpi/datatype/datatype.h"

/* A predefined datatype never changes, so it is cached by the program's handle. */
static inline struct datatype *direct_datatype_of(MPI_Datatype given)
{
    static struct cached_type {
        MPI_Datatype given;
        struct datatype *type;
    } cache[256];
    struct cached_type *slot = &cache[(uint32_t)(uintptr_t)given * 0x9e3779b1 >> 24];
    if (UNLIKELY(slot->given != given)) {
        MPI_Datatype handle = abi_values.datatype_from_program((uintptr_t)given);
        if (!handle_is_predefined(handle))
            return datatype_of(handle);
        *slot = (struct cached_type){ given, datatype_of(handle) };
    }
    return slot->type;
}

/* The request must not be null. */
static inline void direct_store_request(void *into, MPI_Request handle)
{
    uintptr_t value = (uintptr_t)handle * abi_values.handle_scale + abi_values.handle_offset;
    if (abi_values.has_short_handles)
        *(uint32_t *)into = (uint32_t)value;
    else
        *(void **)into = (void *)value;
}
