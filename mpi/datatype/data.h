/* data.h - a buffer with its count and datatype, and packing and unpacking it.
 *
 * The packed form of a buffer is the bytes that its datatype selects, in the order of the type map,
 * with no gaps and no header. Offsets and lengths here refer to that form.
 *
 * Packing keeps no state between calls. Each call finds its starting point from the offset alone
 * (see plan.h), so a message can be packed fragment by fragment, straight into a transport's
 * buffers, and a fragment can be packed again.
 *
 * Packing does not look at the count. The caller keeps offsets within the buffer, or, as a file
 * view does, goes on into further elements on purpose. */
#pragma once

#include "mpi/datatype/datatype.h"

struct data {
    void *base; /* may be MPI_BOTTOM */
    MPI_Count count;
    struct datatype *type;
};

/* Casts away const, since send and receive buffers share the struct. Nothing writes to a send
 * buffer. */
static inline struct data data_of(const void *base, MPI_Count count, struct datatype *type)
{
    return (struct data){ (void *)base, count, type };
}

/* Wraps the arguments of an MPI call, which still need data_check. An empty buffer may have no
 * type, because other MPIs allow MPI_DATATYPE_NULL there. */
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

/* The rest of data_check. It records why the buffer is invalid, or accepts an unusual one, such as
 * MPI_BOTTOM. */
int data_check_slow(const struct data *data, const char *which) COLD;

/* Checks a buffer that the program passed, and returns an error class. `which` names the buffer in
 * the message, for example "send". */
static inline int data_check(const struct data *data, const char *which)
{
    int64_t bytes;
    if (data->type && data->type->committed && data->count >= 0 && data->base &&
        data->base != MPI_IN_PLACE &&
        !__builtin_mul_overflow(data->count, data->type->size, &bytes))
        return MPI_SUCCESS;
    int rc = data_check_slow(data, which);
    /* A null type has failed already. Saying so again is for static analysers. */
    return rc || data->type ? rc : MPI_ERR_TYPE;
}

/* Returns the packed size in bytes. */
static inline size_t data_size(const struct data *data)
{
    return (size_t)data->count * data->type->size;
}

/* Returns base + offset. It adds them as integers, because with MPI_BOTTOM the base is null, and
 * arithmetic on a null pointer is undefined. */
static inline char *data_address(const void *base, MPI_Aint offset)
{
    return (char *)((uintptr_t)base + (uintptr_t)offset);
}

/* Returns true if the buffer is already in packed form, starting at data_bytes. */
static inline bool data_is_contiguous(const struct data *data)
{
    return data->type->dense || (data->count == 1 && data->type->contiguous);
}

/* Returns the address of the first byte of data. */
static inline char *data_bytes(const struct data *data)
{
    return data_address(data->base, data->type->first_byte);
}

/* Returns the `count` elements that start at element number `first`. */
static inline struct data data_part(const struct data *data, MPI_Count first, MPI_Count count)
{
    return data_of(data_address(data->base, first * data->type->extent), count, data->type);
}

/* These copy `length` bytes of the packed form, starting at `offset`, to or from `packed`. Either
 * side may be on a GPU; they then wait for the default stream and for the copy. */
void data_pack(const struct data *from, size_t offset, void *packed, size_t length);
void data_unpack(const struct data *into, size_t offset, const void *packed, size_t length);
/* These do the same when both sides are known to be in host memory, and spare the query to CUDA. */
void data_pack_on_host(const struct data *from, size_t offset, void *packed, size_t length);
void data_unpack_on_host(const struct data *into, size_t offset, const void *packed, size_t length);

typedef void data_visitor(void *context, char *address, size_t length);
/* Calls `visit` for each run of adjacent bytes in that part of the packed form, in order. One run
 * may begin where the last one ended. The memory is not touched. */
void data_each_run(const struct data *data, size_t offset, size_t length, data_visitor *visit,
                   void *context);

/* `length` packed bytes, starting at `offset`, of an array of `type` at `base`. */
struct data_range {
    const struct datatype *type;
    const char *base;
    size_t offset, length;
};

/* Returns false to stop. */
typedef bool data_range_visitor(void *context, const struct data_range *range);

/* Splits a range along its blocks, and theirs, until the parts' types have no blocks or, if asked,
 * have a plan. It calls `visit` for each part in order. */
void data_split(struct data_range range, bool stops_at_plans, data_range_visitor *visit,
                void *context);

/* Copies between two layouts, as a message would, until the shorter buffer ends. Does nothing if
 * both have the same base and type. */
void data_copy(const struct data *into, const struct data *from);
/* Returns how many bytes to allocate for a temporary buffer with this count and type, or SIZE_MAX
 * on overflow. The buffer's base is then the allocation's address minus `*low`. */
size_t data_footprint(const struct data *shape, MPI_Aint *low);
