/* wait.h - completing requests. These take handles, which may be null, and which they reset. */
#pragma once

#include <mpi.h>

int wait_one(MPI_Request *handle, MPI_Status *status);
int test_one(MPI_Request *handle, int *flag, MPI_Status *status);
int wait_any(int count, MPI_Request handles[], int *index, MPI_Status *status);
int test_any(int count, MPI_Request handles[], int *index, int *flag, MPI_Status *status);
int wait_all(int count, MPI_Request handles[], MPI_Status statuses[]);
int test_all(int count, MPI_Request handles[], int *flag, MPI_Status statuses[]);
