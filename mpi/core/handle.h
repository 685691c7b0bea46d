/* handle.h - the one table from a program's handles to the library's objects.
 * A handle is a number and is never dereferenced, so a freed or wrong one is an error and not a
 * crash. */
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

extern struct idmap handle_table;

/* Returns NULL unless the handle names a live object of this kind. */
static inline void *handle_find(const void *handle, enum handle_kind kind)
{
    return idmap_find(&handle_table, (uintptr_t)handle, kind);
}

/* Binds one of the ABI's constant handles to its object. */
void handle_predefine(const void *handle, enum handle_kind kind, void *object);
void *handle_create(enum handle_kind kind, void *object);
void handle_set_kind(const void *handle, enum handle_kind kind);
void handle_destroy(const void *handle);
/* Visits every object of a kind. The visitor may destroy handles. */
void handle_each(enum handle_kind kind, void (*visit)(void *object));

bool handle_is_predefined(const void *handle);
int handle_toint(const void *handle);
void *handle_fromint(int number);
