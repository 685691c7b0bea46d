/* errhandler.h - error handlers, and running them. */
#pragma once

#include "mpi/core/object.h"

/* The callbacks of all kinds differ only in the type of the handle. */
typedef void errhandler_function(void **owner, int *code, ...);

struct errhandler {
    struct object object;
    bool is_fatal;
    enum handle_kind owner_kind; /* these two are set only in a handler that the program made */
    errhandler_function *function;
};

extern struct errhandler errhandler_fatal;
/* MPI_FILE_NULL, whose handler new files get, and which takes the errors of calls with no file. */
extern struct object errhandler_null_file;

/* Sends this thread's next error to the owner's handler. It is for calls, such as MPI_Wait, whose
 * arguments do not name the object that the error belongs to. The first choice in a call stands. */
void errhandler_use_owner(void *owner);
/* For a call that is given the handler of the object that it creates. Returns an owner that has
 * that handler and the handle `null`, or NULL unless the handler suits that kind of object. */
struct object *errhandler_given(MPI_Errhandler given, enum handle_kind kind, const void *null);
/* Returns the object whose handler gets an error that has no owner. That is MPI_COMM_SELF, but
 * while it has the default handler it is MPI_COMM_WORLD, as programs from before MPI 4 expect.
 * Returns NULL before MPI_Init and after MPI_Finalize. */
struct object *errhandler_default_owner(void);
/* Hands the error that was recorded last to a handler. `owner` may be NULL. */
void errhandler_run(const char *call, struct object *owner, int error) COLD;

/* Returns an error class unless the handler may be set on this kind of object. */
int errhandler_check(const struct errhandler *handler, enum handle_kind owner_kind);

int errhandler_create(enum handle_kind owner_kind, void (*function)(void), struct errhandler **out);
int errhandler_set(void *owner, struct errhandler *handler);
int errhandler_get(void *owner, struct errhandler **out);
int errhandler_call(void *owner, int error);
