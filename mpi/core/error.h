/* error.h - error classes and codes.
 * Code that finds an error records its cause here and returns its class. The entry point then
 * takes the record to the error handler. */
#pragma once

#include <mpi.h>
#include <stdbool.h>

#include "common/util.h"

enum { ERROR_DETAIL_SIZE = 640 };

void error_describe(const char *format, ...) PRINTF_LIKE(1) COLD;
/* Records the cause and yields the class. A macro, so that analysers can see the result. */
#define error_set(class, ...) (error_describe(__VA_ARGS__), (class))
/* The cause that this thread recorded last. */
const char *error_detail(void);
/* Such as "MPI_ERR_RANK". */
const char *error_name(int code);
/* Returns `code`, which one of the program's callbacks returned, and records a failure's cause. */
int error_from_callback(int code, const char *callback);
int error_no_memory(size_t bytes);

/* The value of the attribute MPI_LASTUSEDCODE. */
extern int error_last_class;

int error_class_of(int code, int *class);
int error_string(int code, char *text, int *length);
int error_add_class(int *class);
int error_add_code(int class, int *code);
int error_add_string(int code, const char *text);
int error_remove_class(int class);
int error_remove_code(int code);
int error_remove_string(int code);
