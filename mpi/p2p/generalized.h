/* generalized.h - generalized requests, which the program completes itself. */
#pragma once

#include "mpi/engine/request.h"

int generalized_start(MPI_Grequest_query_function *query, MPI_Grequest_free_function *free_state,
                      MPI_Grequest_cancel_function *cancel, void *state, struct request **out);
int generalized_complete(MPI_Request handle);
