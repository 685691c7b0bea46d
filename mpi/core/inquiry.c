#include "mpi/core/inquiry.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "config.h"
#include "mpi/core/error.h"

int inquiry_version(int *version, int *subversion)
{
    *version = MPI_VERSION;
    *subversion = MPI_SUBVERSION;
    return MPI_SUCCESS;
}

int inquiry_abi_version(int *major, int *minor)
{
    *major = MPI_ABI_VERSION;
    *minor = MPI_ABI_SUBVERSION;
    return MPI_SUCCESS;
}

int inquiry_library_version(char *text, int *length)
{
    *length = snprintf(text, MPI_MAX_LIBRARY_VERSION_STRING, "%s", PACKAGE_STRING);
    return MPI_SUCCESS;
}

int inquiry_processor_name(char *name, int *length)
{
    if (gethostname(name, MPI_MAX_PROCESSOR_NAME) < 0)
        return error_set(MPI_ERR_OTHER, "gethostname: %s", strerror(errno));
    *length = (int)strlen(name);
    return MPI_SUCCESS;
}

double inquiry_time(void)
{
    return (double)now_ns() * 1e-9;
}

double inquiry_tick(void)
{
    struct timespec tick = { .tv_nsec = 1 };
    clock_getres(CLOCK_MONOTONIC, &tick); /* cannot fail for this clock */
    return (double)tick.tv_sec + (double)tick.tv_nsec * 1e-9;
}
