/* errhandler.h - error handlers, and running them. */
#pragma once

#include "mpi/core/object.h"

/* The callbacks of all kinds differ only in the type of the handle. */
typedef void errhandler_function(void **owner, int *code, ...);

struct errhandler {
    struct object object;
    bool is_fatal;
    enum handle_kind owner_kind; /* for one of the program's */
    errhandler_function *function;
};

extern struct errhandler errhandler_fatal;
/* MPI_FILE_NULL, whose handler new files get, and which takes the errors of calls with no file. */
extern struct object errhandler_null_file;

/* Chooses whose handler gets this thread's error, in a call whose arguments do not say. */
void errhandler_use_owner(void *owner);
/* The same for a call that is given the handler of an object that it has failed to create. */
int errhandler_use_given(struct errhandler *handler, const void *null_handle, int error);
/* Who gets an error that has no owner: MPI_COMM_SELF; or, while its handler is the default one,
 * MPI_COMM_WORLD, as programs from before MPI 4 expect. NULL if they do not exist. */
struct object *errhandler_default_owner(void);
/* Hands the error that was recorded last to a handler. `owner` may be NULL. */
void errhandler_run(const char *call, struct object *owner, int error) COLD;

int errhandler_check(const struct errhandler *handler, enum handle_kind owner_kind);

int errhandler_create(enum handle_kind owner_kind, void (*function)(void), struct errhandler **out);
int errhandler_set(void *owner, struct errhandler *handler);
int errhandler_get(void *owner, struct errhandler **out);
int errhandler_call(void *owner, int error);
