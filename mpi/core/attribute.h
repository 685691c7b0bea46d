/* attribute.h - the values that programs attach to communicators, datatypes and windows.
 * A key is a handle as an integer. Predefined keys, such as MPI_TAG_UB, are answered by the module
 * of the object that has them, and never reach this one. */
#pragma once

#include "mpi/core/object.h"

/* `copy` and `delete` have the types that the standard gives for that kind of owner. */
int attribute_create_keyval(enum handle_kind owner_kind, void (*copy)(void), void (*delete)(void),
                            int *key, void *state);
int attribute_free_keyval(enum handle_kind owner_kind, int *key);

int attribute_set(void *owner, int key, void *value);
/* `value` points to a pointer. */
int attribute_get(void *owner, int key, void *value, int *found);
int attribute_delete(void *owner, int key);

/* These two run the program's callbacks, and stop at the first that fails. */
int attribute_copy_all(struct object *from, struct object *into);
int attribute_delete_all(struct object *owner);
/* Runs no callback. */
void attribute_drop_all(struct object *owner);
