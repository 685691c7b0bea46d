/* object.h - what communicators, datatypes, windows and the like have in common.
 * Each starts with a `struct object`, so the functions here take any of them. A function that
 * outputs an object gives its caller a reference. The program's handles hold references too. */
#pragma once

#include "common/list.h"
#include "mpi/core/error.h"
#include "mpi/core/handle.h"

struct object {
    void *handle; /* NULL until the program is given one */
    enum handle_kind kind;
    int references;
    int program_references;           /* how many of those are handles that the program holds */
    void (*destructor)(void *object); /* frees what it owns, but not itself; or NULL */

    /* Not every kind of object uses these. */
    bool is_fortran;        /* its function is; only a front needs to say so */
    int abandoned_requests; /* that it owns, and that were freed before they were complete */
    struct errhandler *errhandler;
    const char *name;
    char *given_name; /* the memory of `name`, if the program set that */
    struct info *hints;
    struct list attributes;
};

/* Returns `size` bytes of zeros that start with an object, which has one reference. */
void *object_create(size_t size, enum handle_kind kind, void (*destructor)(void *object));
/* Binds one of the ABI's constant handles to the object. The handle holds no reference, so the
 * caller keeps one. */
void object_predefine(void *any, enum handle_kind kind, const void *handle, const char *name);
void object_destroy(struct object *object) COLD;

/* These two accept NULL. */
static inline void *object_retain(void *any)
{
    struct object *object = any;
    if (object)
        object->references++;
    return object;
}

static inline void object_release(void *any)
{
    struct object *object = any;
    if (object && --object->references == 0)
        object_destroy(object);
}

/* object_publish turns the caller's reference into a handle for the program. object_withdraw takes
 * a handle back, and drops its reference. */
void *object_publish(void *any);
void object_withdraw(void *any);
/* MPI_Comm_free and its like. */
int object_free(void *any);
/* Takes back every handle when MPI ends, and runs no callback. */
void object_discard(void *any);

/* Takes a handle, since a null one has a name too. */
int object_get_name(const void *handle, enum handle_kind kind, char *name, int *length);
int object_set_name(void *any, const char *name);

/* Records why a handle is not valid, and returns the error class for its kind. */
int object_invalid_handle(const void *handle, enum handle_kind kind, const char *parameter) COLD;
