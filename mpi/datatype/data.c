#include "mpi/datatype/data.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "mpi/datatype/data_gpu.h"

enum { COPY_PIECE_SIZE = 64 << 10 };

int data_check_slow(const struct data *data, const char *which)
{
    int64_t bytes;
    if (data->count < 0)
        return error_set(MPI_ERR_COUNT, "the %s count is negative (%lld)", which,
                         (long long)data->count);
    if (!data->type)
        return error_set(MPI_ERR_TYPE, "the %s type is not a datatype", which);
    if (!data->type->committed)
        return error_set(MPI_ERR_TYPE, "the %s type has not been committed", which);
    if (__builtin_mul_overflow(data->count, data->type->size, &bytes))
        return error_set(MPI_ERR_COUNT, "the %s buffer is larger than the address space", which);
    if (data->base == MPI_IN_PLACE)
        return error_set(MPI_ERR_BUFFER, "the %s buffer cannot be MPI_IN_PLACE here", which);
    if (bytes && !data_bytes(data))
        return error_set(MPI_ERR_BUFFER, "the %s buffer is a null pointer", which);
    return MPI_SUCCESS;
}

/* Finds, by binary search, the block that holds this packed offset within a repeat. */
static const struct datatype_block *find_block(const struct datatype *type, size_t offset)
{
    const struct datatype_block *block = type->blocks;
    for (size_t count = type->block_count; count > 1; count -= count / 2)
        block += block[count / 2].offset <= offset ? count / 2 : 0;
    return block;
}

/* How far a range has been split into its blocks. */
struct cursor {
    const struct datatype *type;
    const char *element;
    size_t repeat;
    const struct datatype_block *block;
    size_t skip, length; /* the bytes of that block that are not in the range; and those left */
};

/* Finds the start without visiting what comes before it. All elements have the same packed size,
 * and so have all repeats, so two divisions give the element and the repeat. */
static struct cursor cursor_at(struct data_range range)
{
    const struct datatype *type = range.type;
    size_t repeat_size = type->size / type->repeats, offset = range.offset % type->size;
    const struct datatype_block *block = find_block(type, offset % repeat_size);
    const char *element =
        data_address(range.base, (MPI_Aint)(range.offset / type->size) * type->extent);
    size_t skip = offset % repeat_size - block->offset;
    return (struct cursor){ type, element, offset / repeat_size, block, skip, range.length };
}

static struct data_range take_block(struct cursor *c)
{
    const struct datatype *type = c->type;
    MPI_Aint start = (MPI_Aint)c->repeat * type->stride + c->block->displacement;
    struct data_range range = { c->block->type, data_address(c->element, start), c->skip,
                                min_size(c->length, c->block->bytes - c->skip) };
    c->length -= range.length;
    c->skip = 0;
    if (++c->block == type->blocks + type->block_count) {
        c->block = type->blocks;
        c->repeat = c->repeat + 1 < type->repeats ? c->repeat + 1 : 0;
        c->element = data_address(c->element, c->repeat ? 0 : type->extent);
    }
    return range;
}

void data_split(struct data_range range, bool stops_at_plans, data_range_visitor *visit,
                void *context)
{
    /* The members of a predefined pair take one more level. */
    size_t levels = (size_t)range.type->depth + 1, count = 0;
    struct cursor few[16];
    struct cursor *path = levels <= COUNT_OF(few) ? few : alloc_resize(NULL, levels, sizeof *path);
    while (range.length) {
        if (range.type->block_count && !(stops_at_plans && range.type->plan.exists))
            path[count++] = cursor_at(range);
        else if (!visit(context, &range))
            break;
        while (count && !path[count - 1].length)
            count--;
        range = count ? take_block(&path[count - 1]) : (struct data_range){ 0 };
    }
    if (path != few)
        free(path);
}

FLATTEN NOINLINE static void convert(struct convertor *convertor, const struct data *data,
                                     size_t offset, size_t length)
{
    data_split((struct data_range){ data->type, data->base, offset, length }, true, plan_execute,
               convertor);
}

void data_pack_on_host(const struct data *from, size_t offset, void *packed, size_t length)
{
    convert(&(struct convertor){ packed, true, NULL }, from, offset, length);
}

void data_unpack_on_host(const struct data *into, size_t offset, const void *packed, size_t length)
{
    if (length && into->type->dense)
        memcpy(data_bytes(into) + offset, packed, length);
    else
        convert(&(struct convertor){ (char *)packed, false, NULL }, into, offset, length);
}

void data_pack(const struct data *from, size_t offset, void *packed, size_t length)
{
    if (!UNLIKELY(gpu_has_driver) || !length ||
        !data_gpu_try_copy((struct data_gpu_segment){ from, offset, length, packed }, true))
        data_pack_on_host(from, offset, packed, length);
}

void data_unpack(const struct data *into, size_t offset, const void *packed, size_t length)
{
    if (!UNLIKELY(gpu_has_driver) || !length ||
        !data_gpu_try_copy((struct data_gpu_segment){ into, offset, length, (char *)packed },
                           false))
        data_unpack_on_host(into, offset, packed, length);
}

void data_each_run(const struct data *data, size_t offset, size_t length, data_visitor *visit,
                   void *context)
{
    convert(&(struct convertor){ context, false, visit }, data, offset, length);
}

/* A piece stays in the cache, and yet holds several columns of a matrix to transpose. With a GPU
 * there is only one, since each would wait for the driver. */
NOINLINE static void copy_in_pieces(const struct data *into, const struct data *from, size_t length)
{
    char few[4096];
    size_t most = data_gpu(into) || data_gpu(from) ? length : min_size(length, COPY_PIECE_SIZE);
    char *many = most > sizeof few ? malloc(most) : NULL, *packed = many ? many : few;
    for (size_t offset = 0, part; offset < length; offset += part) {
        part = min_size(many ? most : sizeof few, length - offset);
        data_pack(from, offset, packed, part);
        data_unpack(into, offset, packed, part);
    }
    free(many);
}

void data_copy(const struct data *into, const struct data *from)
{
    size_t length = min_size(data_size(into), data_size(from));
    if (!length || (into->base == from->base && into->type == from->type))
        return;
    if (data_is_contiguous(from))
        data_unpack(into, 0, data_bytes(from), length);
    else if (data_is_contiguous(into))
        data_pack(from, 0, data_bytes(into), length);
    else
        copy_in_pieces(into, from, length);
}

size_t data_footprint(const struct data *shape, MPI_Aint *low)
{
    const struct datatype *type = shape->type;
    MPI_Aint high;
    *low = 0;
    if (type == type->basic)
        return (size_t)(shape->count * type->extent);
    if (!datatype_span(type, shape->count, low, &high))
        return SIZE_MAX;
    /* Include the padding, because a user-defined operation may assign whole structs. */
    MPI_Aint before = type->true_lb - type->lb, after = type->lb + type->extent - type->true_ub;
    *low -= before > 0 && before < type->extent ? before : 0;
    high += after > 0 && after < type->extent ? after : 0;
    /* Keep the base as well aligned as the allocation is. */
    *low &= -(MPI_Aint)alignof(max_align_t);
    return (size_t)high - (size_t)*low;
}
