/* status.h - what MPI_Status holds beyond its public fields: the bytes received. */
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

static inline int status_count(const MPI_Status *status, const struct datatype *type,
                               MPI_Count *count)
{
    uint64_t bytes;
    memcpy(&bytes, status->MPI_internal, sizeof bytes);
    if (type->size == 0)
        *count = 0;
    else
        *count = bytes % type->size ? MPI_UNDEFINED : (MPI_Count)(bytes / type->size);
    return MPI_SUCCESS;
}
