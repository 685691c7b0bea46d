/* handles.h - the one table from a program's handles to the library's objects.
 * A handle is a number and is never dereferenced, so a freed or wrong one is an error and not a
 * crash. The table is empty before MPI_Init and after MPI_Finalize. */
#pragma once

#include <mpi.h>
#include <stdbool.h>

#include "common/idmap.h"

enum handle_kind { HANDLE_COMM = 1, HANDLE_DATATYPE, HANDLE_ERRHANDLER, HANDLE_OP, HANDLE_REQUEST };

extern struct idmap handle_table;

/* Returns NULL unless the handle names a live object of this kind. */
static inline void *handle_find(const void *handle, enum handle_kind kind)
{
    return idmap_find(&handle_table, (uintptr_t)handle, kind);
}

/* All predefined handles must be given their objects before any handle is created. */
void handle_predefine(const void *handle, enum handle_kind kind, void *object);
void *handle_create(enum handle_kind kind, void *object);
void handle_destroy(const void *handle);
/* Calls `release` on every object of a kind whose handle was created and not destroyed. */
void handles_release_all(enum handle_kind kind, void (*release)(void *object));
void handles_close(void);

bool handle_is_predefined(const void *handle);
int handle_toint(const void *handle);
void *handle_fromint(int number);
