/* completion.h - MPI_Wait, MPI_Test and MPI_Request_get_status, for one request, any, all or some.
 * They take handles, which may be null or inactive. */
#pragma once

#include "mpi/engine/request.h"

enum completion {
    COMPLETION_WAIT,
    COMPLETION_TEST,
    COMPLETION_PEEK, /* tests, and leaves the requests and handles as they are */
};

/* `index` and `flag` may be NULL. With `is_direct`, the statuses are a front's (abi_values.h). */
int completion_any(enum completion how, int count, const MPI_Request handles[], int *index,
                   int *flag, MPI_Status *status);
int completion_all(enum completion how, int count, const MPI_Request handles[], int *flag,
                   MPI_Status statuses[], bool is_direct);
int completion_some(enum completion how, int count, const MPI_Request handles[], int *done,
                    int indices[], MPI_Status statuses[]);

/* MPI_Request_free. A program that frees sends faster than they complete is slowed down here, so
 * that they do not fill its memory. */
int completion_free(struct request *request);
