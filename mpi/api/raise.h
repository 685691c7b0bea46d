/* raise.h - hands the failure of an MPI call to an error handler.
 * Each function returns the error for the call to return, unless the handler ends the job. */
#pragma once

#include "mpi/core/error.h"

/* Runs the error handler of `owner`, or the default one if that is NULL. The caller holds the
 * library's lock, and this releases it. */
int raise_error(const char *call, void *owner, int error) COLD;
/* The body of another MPI's extension in a front. It names the call on stderr even if errors are
 * set to return, but then only once: `*named` remembers that. If `named` is NULL, the job ends
 * whatever the handler. */
int raise_unsupported(const char *call, bool *named) COLD;
