#include "mpi/engine/status.h"

#include "mpi/core/abi_values.h"

enum { CANCELLED = 2 }; /* its index in MPI_internal, after the count of bytes */

_Static_assert(sizeof(struct abi_status) == sizeof(MPI_Status) &&
                   offsetof(struct abi_status, is_cancelled) ==
                       offsetof(MPI_Status, MPI_internal[CANCELLED]),
               "the fronts know this layout");

static MPI_Count bytes_of(const MPI_Status *status)
{
    MPI_Count bytes;
    memcpy(&bytes, status->MPI_internal, sizeof bytes);
    return bytes;
}

int status_count(const MPI_Status *status, const struct datatype *type, MPI_Count *count)
{
    MPI_Count bytes = bytes_of(status), size = (MPI_Count)type->size;
    *count = size == 0 ? 0 : bytes % size ? MPI_UNDEFINED : bytes / size;
    return MPI_SUCCESS;
}

int status_elements(const MPI_Status *status, const struct datatype *type, MPI_Count *count)
{
    *count = datatype_basic_elements_in(type, bytes_of(status));
    return MPI_SUCCESS;
}

int status_set_elements(MPI_Status *status, const struct datatype *type, MPI_Count count)
{
    if (count < 0)
        return error_set(MPI_ERR_COUNT, "the count is negative (%lld)", (long long)count);
    MPI_Count bytes = datatype_bytes_in(type, count);
    memcpy(status->MPI_internal, &bytes, sizeof bytes);
    return MPI_SUCCESS;
}

int status_cancelled(const MPI_Status *status, int *flag)
{
    *flag = status->MPI_internal[CANCELLED] != 0;
    return MPI_SUCCESS;
}

int status_set_cancelled(MPI_Status *status, int flag)
{
    status->MPI_internal[CANCELLED] = flag != 0;
    return MPI_SUCCESS;
}
