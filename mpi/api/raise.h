/* raise.h - how a failed call ends: at an error handler. Each returns the call's result. */
#pragma once

#include "mpi/core/error.h"

/* `owner` is the object whose handler applies, or NULL. It leaves the library's lock. */
int raise_error(const char *call, void *owner, int error) COLD;
/* Names the call on stderr, once, even if errors return. `comm` may be NULL. */
int raise_unsupported(const char *call, MPI_Comm comm, bool *named) COLD;
