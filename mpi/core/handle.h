/* handle.h - the one table from a program's handles to the library's objects.
 * A handle is a number and is never dereferenced, so a freed or wrong one is an error and not a
 * crash.
 *
 * Its low 32 bits are an id of the table. A rank that does nothing but make requests can go round
 * all the ids in a minute, so the bits above have the table's lap, which makes every handle unique.
 * An integer, such as a Fortran handle or an attribute key, has only the id. A handle that was cast
 * from one has lap 0, as a predefined handle does, and that matches any lap. */
#pragma once

#include <mpi.h>
#include <stdbool.h>

#include "common/idmap.h"

enum handle_kind {
    /* These exist without MPI_Init */
    HANDLE_ERRHANDLER = 1,
    HANDLE_INFO,
    HANDLE_SESSION,
    /* These are discarded when MPI ends, in this order, so that each goes before what it uses */
    HANDLE_REQUEST,
    HANDLE_MESSAGE,
    HANDLE_FILE,
    HANDLE_WIN,
    HANDLE_COMM,
    HANDLE_DATATYPE,
    HANDLE_GROUP,
    HANDLE_OP,
    HANDLE_KEYVAL,
    /* The program has freed the handle, but the library still uses the object */
    HANDLE_HIDDEN,
};

/* An object's kind in this table is its lap, with its handle_kind in the bits from here up. */
enum { HANDLE_KIND_SHIFT = 27, HANDLE_LAP_MASK = (1 << HANDLE_KIND_SHIFT) - 1 };

extern struct idmap handle_table;

/* Returns NULL unless the handle names a live object of this kind. One comparison checks the id,
 * the lap and the kind. A second is for a handle that was cast from an integer. */
static inline void *handle_find_in(const struct idmap *table, const void *handle,
                                   enum handle_kind kind)
{
    uint64_t wanted = (uintptr_t)handle | (uint64_t)kind << (32 + HANDLE_KIND_SHIFT);
    const struct idmap_slot *slot = idmap_slot_for(table, (uint32_t)wanted);
    if (UNLIKELY(!slot))
        return NULL;
    uint64_t found = (uint64_t)(uint32_t)slot->kind << 32 | slot->id;
    if (UNLIKELY(found != wanted) &&
        UNLIKELY((found & ~((uint64_t)HANDLE_LAP_MASK << 32)) != wanted))
        return NULL;
    return slot->object;
}

static inline void *handle_find(const void *handle, enum handle_kind kind)
{
    return handle_find_in(&handle_table, handle, kind);
}

/* The same, for a caller that does not hold the library's lock. It may then read only what never
 * changes in the object. */
static inline void *handle_find_unlocked(const void *handle, enum handle_kind kind)
{
    const struct idmap *snapshot = handle_table.snapshot;
    return snapshot ? handle_find_in(snapshot, handle, kind) : NULL;
}

/* Binds one of the ABI's constant handles to its object. */
void handle_predefine(const void *handle, enum handle_kind kind, void *object);
void *handle_create(enum handle_kind kind, void *object);
/* These two take an object's own handle. */
void handle_set_kind(const void *handle, enum handle_kind kind);
void handle_destroy(const void *handle);
/* Visits every object of a kind. The visitor may destroy handles. */
void handle_each(enum handle_kind kind, void (*visit)(void *object));

/* Whether a handle that the program has given, which may have lap 0, stands for `own`. */
static inline bool handle_is_same(const void *own, const void *given)
{
    return given == own || (uintptr_t)given == (uint32_t)(uintptr_t)own;
}

bool handle_is_predefined(const void *handle);
int handle_toint(const void *handle);
/* Returns a handle with lap 0. It finds the object, but is not equal to the object's own handle. */
void *handle_fromint(int number);
/* MPI_Comm_fromint and its like, which return the object's own handle. It needs no lock. */
void *handle_restore(int number);
