/* data.h - a program's buffer, seen as the stream of bytes that its datatype selects.
 * Any part of the stream can be next_offset directly, so a message moves piece by piece. */
#pragma once

#include "mpi/datatype/datatype.h"

struct data {
    void *base;
    MPI_Count count;
    struct datatype *type;
};

/* Reading and writing share one struct; what is only sent is never written to. */
static inline struct data data_of(const void *base, MPI_Count count, struct datatype *type)
{
    return (struct data){ (void *)base, count, type };
}

/* A program's arguments, not yet checked. Other MPIs let it send nothing with MPI_DATATYPE_NULL. */
static inline struct data data_from_args(const void *base, MPI_Count count, struct datatype *type)
{
    return data_of(base, count, type || count ? type : datatype_byte);
}

static inline struct data data_of_bytes(const void *base, size_t length)
{
    return data_of(base, (MPI_Count)length, datatype_byte);
}

static inline struct data data_none(void)
{
    return data_of_bytes(NULL, 0);
}

int data_check_slow(const struct data *data, const char *which) COLD;

/* Returns an error class. `which` names the buffer, as in "send". */
static inline int data_check(const struct data *data, const char *which)
{
    int64_t bytes;
    if (data->type && data->type->committed && data->count >= 0 && data->base &&
        data->base != MPI_IN_PLACE &&
        !__builtin_mul_overflow(data->count, data->type->size, &bytes))
        return MPI_SUCCESS;
    int rc = data_check_slow(data, which);
    return rc || data->type ? rc : MPI_ERR_TYPE; /* says to analysers what data_check_slow does */
}

static inline size_t data_size(const struct data *data)
{
    return (size_t)data->count * data->type->size;
}

/* With MPI_BOTTOM the base is null and the offset is the address. */
static inline char *data_address(const void *base, MPI_Aint offset)
{
    return (char *)((uintptr_t)base + (uintptr_t)offset);
}

static inline bool data_is_contiguous(const struct data *data)
{
    return data->type->dense || (data->count == 1 && data->type->contiguous);
}

/* Where the bytes of contiguous data are. */
static inline char *data_bytes(const struct data *data)
{
    return data_address(data->base, data->type->first_byte);
}

/* `count` elements, from element `first` on. */
static inline struct data data_part(const struct data *data, MPI_Count first, MPI_Count count)
{
    return data_of(data_address(data->base, first * data->type->extent), count, data->type);
}

/* These move bytes `offset` to `offset + length` of the stream. Either end may be on a GPU. */
void data_pack(const struct data *from, size_t offset, void *packed, size_t length);
void data_unpack(const struct data *into, size_t offset, const void *packed, size_t length);
/* The same, where both are known not to be. */
void data_pack_on_host(const struct data *from, size_t offset, void *packed, size_t length);
void data_unpack_on_host(const struct data *into, size_t offset, const void *packed, size_t length);
typedef void data_visitor(void *context, char *address, size_t length);
/* Shows where those bytes lie, in order. */
void data_each_run(const struct data *data, size_t offset, size_t length, data_visitor *visit,
                   void *context);
/* Copies as much as both hold. */
void data_copy(const struct data *into, const struct data *from);
/* The bytes that a buffer of this shape needs, from `*low` after its base; or SIZE_MAX. */
size_t data_footprint(const struct data *shape, MPI_Aint *low);
