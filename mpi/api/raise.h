/* raise.h - where a failed call goes: to the error handler. Each returns the call's result. */
#pragma once

#include "mpi/core/comm.h"

/* `comm` is the communicator that the call was given, or NULL. */
int raise_error(const char *call, const struct comm *comm, int error) COLD;
/* Names the call on stderr, once, even if errors return. */
int raise_unsupported(const char *call, const struct comm *comm, bool *named) COLD;
/* Records why a handle was refused. `null_name` is given if it was the null handle. */
void explain_bad_handle(const char *parameter, const char *null_name) COLD;
