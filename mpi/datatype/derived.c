#include "mpi/datatype/derived.h"

#include <stdlib.h>

#include "common/alloc.h"

/* Collects a type's blocks. The first error sticks, and `finish` reports it. */
struct builder {
    struct datatype *type;
    int error;
    bool bounded;
    MPI_Aint lb, ub;
    MPI_Aint run_end; /* where the next block must start if the data is to have no gap */
};

static void overflow(struct builder *b)
{
    b->error = error_set(MPI_ERR_ARG, "the datatype is larger than the address space");
}

static MPI_Aint sum(struct builder *b, MPI_Aint x, MPI_Aint y)
{
    MPI_Aint result;
    if (!__builtin_add_overflow(x, y, &result))
        return result;
    overflow(b);
    return 0;
}

static MPI_Aint product(struct builder *b, MPI_Count x, MPI_Count y)
{
    MPI_Aint result;
    if (!__builtin_mul_overflow(x, y, &result))
        return result;
    overflow(b);
    return 0;
}

static struct builder begin(MPI_Count blocks)
{
    struct builder b = { .type = alloc_zeroed(1, sizeof(struct datatype)) };
    *b.type = (struct datatype){ .gapless = true, .references = 1, .alignment = 1, .name = "" };
    if (!(b.type->blocks = calloc(blocks ? (size_t)blocks : 1, sizeof(struct block))))
        b.error = error_set(MPI_ERR_NO_MEM, "no memory for %lld blocks", (long long)blocks);
    return b;
}

/* Widens bounds to hold `count` copies of what they hold, `step` bytes apart. */
static void stretch(struct builder *b, MPI_Aint *lb, MPI_Aint *ub, MPI_Count count, MPI_Aint step)
{
    MPI_Aint *moved = step < 0 ? lb : ub;
    *moved = sum(b, *moved, product(b, count - 1, step));
}

static void widen(struct builder *b, MPI_Aint displacement, MPI_Count length,
                  const struct datatype *old)
{
    /* Bounds that were set outrank those that come from data. */
    if (!old->resized && (b->type->resized || !old->size))
        return;
    bool first = !b->bounded || old->resized != b->type->resized;
    MPI_Aint lb = sum(b, displacement, old->lb), ub = sum(b, lb, old->extent);
    stretch(b, &lb, &ub, length, old->extent);
    b->lb = first || lb < b->lb ? lb : b->lb;
    b->ub = first || ub > b->ub ? ub : b->ub;
    b->bounded = true;
    b->type->resized = old->resized;
}

static void add_block(struct builder *b, MPI_Aint displacement, MPI_Count length,
                      struct datatype *old)
{
    if (length < 0)
        b->error = error_set(MPI_ERR_COUNT, "a block length is negative (%lld)", (long long)length);
    if (b->error || length == 0)
        return;
    widen(b, displacement, length, old);
    if (!old->size)
        return;
    struct datatype *type = b->type;
    MPI_Aint bytes = product(b, length, (MPI_Count)old->size);
    MPI_Aint start = sum(b, displacement, old->first_byte);
    if (type->block_count == 0)
        type->first_byte = b->run_end = start;
    type->gapless &= start == b->run_end && (length == 1 ? old->gapless : old->dense);
    b->run_end = sum(b, start, bytes);
    type->blocks[type->block_count++] =
        (struct block){ displacement, (size_t)bytes, type->size, datatype_retain(old) };
    type->size = (size_t)sum(b, (MPI_Aint)type->size, bytes);
    type->alignment = old->alignment > type->alignment ? old->alignment : type->alignment;
}

static int finish(struct builder *b, MPI_Count repeats, MPI_Aint stride, struct datatype **out)
{
    struct datatype *type = b->type;
    type->repeats = (size_t)repeats;
    type->stride = stride;
    type->gapless &= repeats == 1 || stride == (MPI_Aint)type->size;
    type->size = (size_t)product(b, (MPI_Count)type->size, repeats);
    if (b->bounded)
        stretch(b, &b->lb, &b->ub, repeats, stride);
    type->lb = b->lb;
    type->extent = sum(b, b->ub, product(b, b->lb, -1));
    type->dense = !type->size || (type->gapless && type->extent == (MPI_Aint)type->size);
    if (b->error) {
        datatype_release(type);
        return b->error;
    }
    type->handle = handle_create(HANDLE_DATATYPE, type);
    *out = type;
    return MPI_SUCCESS;
}

static int repeat(struct builder *b, MPI_Count count, MPI_Count length, MPI_Aint stride,
                  struct datatype *old, struct datatype **out)
{
    add_block(b, 0, count ? length : 0, old);
    return finish(b, count, stride, out);
}

int datatype_contiguous(MPI_Count count, struct datatype *old, struct datatype **out)
{
    return datatype_hvector(1, count, 0, old, out);
}

int datatype_vector(MPI_Count count, MPI_Count length, MPI_Count stride, struct datatype *old,
                    struct datatype **out)
{
    struct builder b = begin(1);
    return repeat(&b, count, length, product(&b, stride, old->extent), old, out);
}

int datatype_hvector(MPI_Count count, MPI_Count length, MPI_Count stride, struct datatype *old,
                     struct datatype **out)
{
    struct builder b = begin(1);
    return repeat(&b, count, length, stride, old, out);
}

int datatype_indexed(MPI_Count count, struct numbers lengths, struct numbers displacements,
                     struct datatype *old, struct datatype **out)
{
    if (count && (!lengths.values || !displacements.values))
        return error_set(MPI_ERR_ARG, "an array is a null pointer");
    struct builder b = begin(count);
    for (MPI_Count i = 0; i < count && !b.error; i++)
        add_block(&b, product(&b, numbers_at(displacements, i), old->extent),
                  numbers_at(lengths, i), old);
    return finish(&b, 1, 0, out);
}

int datatype_struct(MPI_Count count, struct numbers lengths, struct numbers displacements,
                    const MPI_Datatype types[], struct datatype **out)
{
    if (count && (!lengths.values || !displacements.values || !types))
        return error_set(MPI_ERR_ARG, "an array is a null pointer");
    struct builder b = begin(count);
    for (MPI_Count i = 0; i < count && !b.error; i++) {
        struct datatype *old = handle_find(types[i], HANDLE_DATATYPE);
        if (old)
            add_block(&b, numbers_at(displacements, i), numbers_at(lengths, i), old);
        else
            b.error = error_set(MPI_ERR_TYPE, "types[%lld] is not a datatype", (long long)i);
    }
    if (!b.type->resized) { /* pad it as the C compiler would */
        size_t extent = (size_t)b.ub - (size_t)b.lb;
        b.ub = sum(&b, b.ub, (MPI_Aint)(round_up(extent, b.type->alignment) - extent));
    }
    return finish(&b, 1, 0, out);
}

int datatype_resized(struct datatype *old, MPI_Count lb, MPI_Count extent, struct datatype **out)
{
    struct builder b = begin(1);
    add_block(&b, 0, 1, old);
    b.type->resized = true;
    b.lb = lb;
    b.ub = sum(&b, lb, extent);
    return finish(&b, 1, 0, out);
}
