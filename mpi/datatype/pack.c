#include "mpi/datatype/pack.h"

#include <string.h>

#include "mpi/datatype/external32.h"

int pack_size(const char *representation, MPI_Count count, const struct datatype *type,
              MPI_Count *size)
{
    if (representation && strcasecmp(representation, "external32") != 0)
        return error_set(MPI_ERR_UNSUPPORTED_DATAREP, "the representation is '%s', not external32",
                         representation);
    if (__builtin_mul_overflow(count, representation ? type->external_size : type->size, size))
        return error_set(MPI_ERR_COUNT, "the data is larger than the address space");
    return MPI_SUCCESS;
}

/* Checks both buffers, and outputs how many packed bytes the call will move. */
static int check(const char *representation, const struct data *data, const void *packed,
                 MPI_Count room, MPI_Count position, MPI_Count *size)
{
    int rc;
    if ((rc = data_check(data, "unpacked")) ||
        (rc = pack_size(representation, data->count, data->type, size)))
        return rc;
    if (position < 0 || position > room)
        return error_set(MPI_ERR_ARG, "position %lld is outside the buffer", (long long)position);
    if (*size > room - position)
        return error_set(MPI_ERR_TRUNCATE, "the data takes %lld bytes, but only %lld are left",
                         (long long)*size, (long long)(room - position));
    if (*size && !packed)
        return error_set(MPI_ERR_BUFFER, "the packed buffer is a null pointer");
    return MPI_SUCCESS;
}

int pack_data(const char *representation, struct data from, void *into, MPI_Count room,
              MPI_Count *position)
{
    MPI_Count size;
    int rc = check(representation, &from, into, room, *position, &size);
    if (rc != MPI_SUCCESS)
        return rc;
    if (representation)
        rc = external32_encode(&from, data_address(into, *position));
    else
        data_pack(&from, 0, data_address(into, *position), (size_t)size);
    *position += rc ? 0 : size;
    return rc;
}

int pack_unpack_data(const char *representation, const void *from, MPI_Count length,
                     MPI_Count *position, struct data into)
{
    MPI_Count size;
    int rc = check(representation, &into, from, length, *position, &size);
    if (rc != MPI_SUCCESS)
        return rc;
    if (representation)
        rc = external32_decode(&into, data_address(from, *position), &(size_t){ (size_t)size });
    else
        data_unpack(&into, 0, data_address(from, *position), (size_t)size);
    *position += rc ? 0 : size;
    return rc;
}
