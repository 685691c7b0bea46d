/* raise.h - hands the failure of an MPI call to an error handler.
 * Each function returns the error for the call to return, unless the handler ends the job. */
#pragma once

#include "mpi/core/error.h"

/* Runs the error handler of `owner`, or the default one if that is NULL. The caller holds the
 * library's lock, and this releases it. */
int raise_error(const char *call, void *owner, int error) COLD;
/* The body of a call that is not implemented. It names the call on stderr even if errors are set to
 * return, but then only once: `*named` remembers that. If `named` is NULL, the job ends whatever
 * the handler. `comm` may be NULL. */
int raise_unsupported(const char *call, MPI_Comm comm, bool *named) COLD;
