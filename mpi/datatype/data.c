#include "mpi/datatype/data.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "mpi/datatype/data_gpu.h"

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
    size_t low = 0, high = type->block_count - 1;
    while (low < high) {
        size_t middle = high - (high - low) / 2;
        if (type->blocks[middle].offset <= offset)
            low = middle;
        else
            high = middle - 1;
    }
    return &type->blocks[low];
}

/* Cuts off the start of a range, up to the end of the block that it starts in. */
static struct data_range take_block(struct data_range *range)
{
    const struct datatype *type = range->type;
    size_t offset = range->offset, repeat_size = type->size / type->repeats;
    const struct datatype_block *block = find_block(type, offset % repeat_size);
    size_t skip = offset % repeat_size - block->offset;
    size_t length = min_size(range->length, block->bytes - skip);
    const char *element = data_address(range->base, (MPI_Aint)(offset / type->size) * type->extent);
    MPI_Aint repeat = (MPI_Aint)(offset % type->size / repeat_size);
    range->offset += length;
    range->length -= length;
    return (struct data_range){ block->type,
                                data_address(element, repeat * type->stride + block->displacement),
                                skip, length };
}

void data_split(struct data_range range, data_range_visitor *visit, void *context)
{
    /* What is left at each level. */
    struct data_range *path = alloc_resize(NULL, (size_t)range.type->depth + 1, sizeof *path);
    path[0] = range;
    for (int level = 0; level >= 0;) {
        struct data_range *rest = &path[level];
        if (!rest->length)
            level--;
        else if (rest->type->depth > DATA_SHALLOW_DEPTH)
            path[++level] = take_block(rest);
        else
            level = visit(context, rest) ? level - 1 : -1;
    }
    free(path);
}

static data_range_visitor walk_range;

/* Handles `length` packed bytes, starting at `offset`, of an array of `type` at `base`.
 *
 * The start is found without visiting what comes before it. All elements have the same packed
 * size, and so have all repeats, so two divisions give the element and the repeat. A binary search
 * gives the block, and a recursive call does the same inside it, until a type has a plan. */
NOINLINE static void walk(struct convertor *convertor, const struct datatype *type,
                          const char *base, size_t offset, size_t length)
{
    if (type->plan.exists) {
        plan_execute(&type->plan, convertor, base, offset, length);
        return;
    }
    if (UNLIKELY(type->depth > DATA_SHALLOW_DEPTH)) {
        data_split((struct data_range){ type, base, offset, length }, walk_range, convertor);
        return;
    }
    ASSERT(type->size && type->block_count);
    size_t repeat_size = type->size / type->repeats;
    size_t repeat = offset % type->size / repeat_size;
    const struct datatype_block *block = find_block(type, offset % repeat_size);
    size_t skip = offset % repeat_size - block->offset;
    ASSERT(skip < block->bytes);
    base = data_address(base, (MPI_Aint)(offset / type->size) * type->extent);
    while (length) {
        size_t part = min_size(length, block->bytes - skip);
        char *start = data_address(base, (MPI_Aint)repeat * type->stride + block->displacement);
        walk(convertor, block->type, start, skip, part);
        length -= part;
        skip = 0;
        if (++block < type->blocks + type->block_count)
            continue;
        block = type->blocks;
        if (++repeat < type->repeats)
            continue;
        repeat = 0;
        base = data_address(base, type->extent);
    }
}

static bool walk_range(void *convertor, const struct data_range *range)
{
    walk(convertor, range->type, range->base, range->offset, range->length);
    return true;
}

void data_pack_on_host(const struct data *from, size_t offset, void *packed, size_t length)
{
    if (length)
        walk(&(struct convertor){ packed, true, NULL }, from->type, from->base, offset, length);
}

void data_unpack_on_host(const struct data *into, size_t offset, const void *packed, size_t length)
{
    if (!length)
        return;
    if (into->type->dense)
        memcpy(data_bytes(into) + offset, packed, length);
    else
        walk(&(struct convertor){ (char *)packed, false, NULL }, into->type, into->base, offset,
             length);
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
    if (length)
        walk(&(struct convertor){ context, false, visit }, data->type, data->base, offset, length);
}

void data_copy(const struct data *into, const struct data *from)
{
    size_t length = min_size(data_size(into), data_size(from));
    if (!length || (into->base == from->base && into->type == from->type))
        return;
    if (data_is_contiguous(from)) {
        data_unpack(into, 0, data_bytes(from), length);
    } else if (data_is_contiguous(into)) {
        data_pack(from, 0, data_bytes(into), length);
    } else {
        char packed[4096];
        for (size_t offset = 0; offset < length; offset += sizeof packed) {
            size_t part = min_size(sizeof packed, length - offset);
            data_pack(from, offset, packed, part);
            data_unpack(into, offset, packed, part);
        }
    }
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
