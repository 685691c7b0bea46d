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

static int convert(const char *representation, const struct data *data, const void *packed,
                   MPI_Count room, MPI_Count *position, bool packs)
{
    MPI_Count size;
    int rc;
    if ((rc = data_check(data, "unpacked")) ||
        (rc = pack_size(representation, data->count, data->type, &size)))
        return rc;
    if (*position < 0 || *position > room)
        return error_set(MPI_ERR_ARG, "position %lld is outside the buffer", (long long)*position);
    if (size > room - *position)
        return error_set(MPI_ERR_TRUNCATE, "the data takes %lld bytes, but only %lld are left",
                         (long long)size, (long long)(room - *position));
    if (size && !packed)
        return error_set(MPI_ERR_BUFFER, "the packed buffer is a null pointer");
    char *start = data_address(packed, *position);
    if (representation)
        rc = packs ? external32_encode(data, start)
                   : external32_decode(data, start, &(size_t){ (size_t)size });
    else if (packs)
        data_pack(data, 0, start, (size_t)size);
    else
        data_unpack(data, 0, start, (size_t)size);
    *position += rc ? 0 : size;
    return rc;
}

int pack_data(const char *representation, struct data from, void *into, MPI_Count room,
              MPI_Count *position)
{
    return convert(representation, &from, into, room, position, true);
}

int pack_unpack_data(const char *representation, const void *from, MPI_Count length,
                     MPI_Count *position, struct data into)
{
    return convert(representation, &into, from, length, position, false);
}
