/* completion.h - completing requests. These take handles, which may be null or inactive. */
#pragma once

#include <mpi.h>

enum completion {
    COMPLETE_WAIT,
    COMPLETE_TEST,
    COMPLETE_PEEK, /* tests, and leaves the requests and handles as they are */
};

/* `index` and `flag` may be NULL. */
int complete_any(enum completion how, int count, const MPI_Request handles[], int *index, int *flag,
                 MPI_Status *status);
int complete_all(enum completion how, int count, const MPI_Request handles[], int *flag,
                 MPI_Status statuses[]);
int complete_some(enum completion how, int count, const MPI_Request handles[], int *done,
                  int indices[], MPI_Status statuses[]);
