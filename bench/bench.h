/* bench.h - what the benchmark's MPI programs share. They check their results, and a wrong one ends
 * the job. Rank 0 prints "measured NAME VALUE" for each measure. */
#pragma once

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define WORLD MPI_COMM_WORLD

static int rank, size;

static inline void require(int condition, const char *what)
{
    if (condition)
        return;
    fprintf(stderr, "bench: rank %d: %s\n", rank, what);
    MPI_Abort(WORLD, 1);
    exit(1);
}

static inline void join_job(int *argc, char ***argv)
{
    MPI_Init(argc, argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    require(size > 1, "the ranks are not one job");
}

static inline double seconds_on(clockid_t clock)
{
    struct timespec now;
    require(clock_gettime(clock, &now) == 0, "cannot read a clock");
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline void sleep_ms(long milliseconds)
{
    nanosleep(&(struct timespec){ milliseconds / 1000, milliseconds % 1000 * 1000000 }, NULL);
}

static inline void report(const char *name, double value)
{
    if (rank == 0)
        printf("measured %s %.4f\n", name, value);
}

static inline int compare_values(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static inline double median(double *values, int count)
{
    qsort(values, (size_t)count, sizeof *values, compare_values);
    return values[count / 2];
}
