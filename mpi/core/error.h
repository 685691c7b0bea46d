/* error.h - error classes and handlers.
 * Code that finds an error records its cause here and returns its class. The entry point then
 * takes the record to the error handler. */
#pragma once

#include <mpi.h>
#include <stdbool.h>

#include "common/util.h"

struct errhandler {
    MPI_Errhandler handle;
    bool fatal;
};

struct error_report {
    const char *detail;
    const struct errhandler *handler; /* NULL unless error_blame was called */
};

void error_describe(const char *format, ...) PRINTF_LIKE(1) COLD;
/* Records the cause and yields the class. A macro, so that analysers can see the result. */
#define error_set(class, ...) (error_describe(__VA_ARGS__), (class))
/* Chooses the handler, in a call whose arguments do not name the communicator. */
void error_blame(const struct errhandler *handler);
struct error_report error_take(void);
const char *error_name(int error);

void errhandlers_predefine(void);

int errhandler_free(struct errhandler *handler);
int error_class_of(int code, int *class);
int error_string(int code, char *text, int *length);
