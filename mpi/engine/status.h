/* status.h - what MPI_Status holds beyond its public fields: the bytes received, and whether
 * the operation was cancelled. */
#pragma once

#include <string.h>

#include "mpi/datatype/datatype.h"

/* Leaves MPI_ERROR alone, as the standard asks. */
static inline void status_set(MPI_Status *status, int source, int tag, uint64_t bytes)
{
    if (status == MPI_STATUS_IGNORE)
        return;
    status->MPI_SOURCE = source;
    status->MPI_TAG = tag;
    memset(status->MPI_internal, 0, sizeof status->MPI_internal);
    memcpy(status->MPI_internal, &bytes, sizeof bytes);
}

static inline void status_set_empty(MPI_Status *status)
{
    status_set(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
}

/* For MPI_Status_set_source and the like, which store one field. */
static inline int status_put(int *field, int value)
{
    *field = value;
    return MPI_SUCCESS;
}

int status_count(const MPI_Status *status, const struct datatype *type, MPI_Count *count);
int status_elements(const MPI_Status *status, const struct datatype *type, MPI_Count *count);
int status_set_elements(MPI_Status *status, const struct datatype *type, MPI_Count count);
int status_cancelled(const MPI_Status *status, int *flag);
int status_set_cancelled(MPI_Status *status, int flag);
