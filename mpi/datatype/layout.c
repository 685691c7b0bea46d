#include "mpi/datatype/layout.h"

#include <stdlib.h>

#include "mpi/datatype/recipe.h"

static void overflow(struct layout *b)
{
    b->error = error_set(MPI_ERR_ARG, "the datatype is larger than the address space");
}

static MPI_Aint sum(struct layout *b, MPI_Aint x, MPI_Aint y)
{
    MPI_Aint result;
    if (!__builtin_add_overflow(x, y, &result))
        return result;
    overflow(b);
    return 0;
}

MPI_Aint layout_product(struct layout *b, MPI_Count x, MPI_Count y)
{
    MPI_Aint result;
    if (!__builtin_mul_overflow(x, y, &result))
        return result;
    overflow(b);
    return 0;
}

static void destructor(void *object)
{
    struct datatype *type = object;
    for (size_t i = 0; i < type->block_count; i++)
        object_release(type->blocks[i].type);
    free(type->blocks);
    recipe_free(type->recipe);
}

struct layout layout_begin(MPI_Count most_blocks)
{
    struct layout b = { .type = object_create(sizeof *b.type, HANDLE_DATATYPE, destructor) };
    b.type->gapless = true;
    b.type->alignment = b.type->repeats = 1;
    if (!(b.type->blocks = calloc(most_blocks ? (size_t)most_blocks : 1, sizeof(struct block))))
        b.error = error_set(MPI_ERR_NO_MEM, "no memory for %lld blocks", (long long)most_blocks);
    return b;
}

/* Widens bounds to hold `count` copies of what they hold, `step` bytes apart. */
static void stretch(struct layout *b, MPI_Aint *lb, MPI_Aint *ub, MPI_Count count, MPI_Aint step)
{
    MPI_Aint *moved = step < 0 ? lb : ub;
    *moved = sum(b, *moved, layout_product(b, count - 1, step));
}

static void widen(struct layout *b, MPI_Aint displacement, MPI_Count length,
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

static void widen_true_bounds(struct layout *b, MPI_Aint displacement, MPI_Count length,
                              const struct datatype *old)
{
    struct datatype *type = b->type;
    MPI_Aint lb = sum(b, displacement, old->true_lb), ub = sum(b, displacement, old->true_ub);
    stretch(b, &lb, &ub, length, old->extent);
    type->true_lb = type->block_count == 0 || lb < type->true_lb ? lb : type->true_lb;
    type->true_ub = type->block_count == 0 || ub > type->true_ub ? ub : type->true_ub;
}

void layout_add(struct layout *b, MPI_Aint displacement, MPI_Count length, struct datatype *old)
{
    if (length < 0)
        b->error = error_set(MPI_ERR_COUNT, "a block length is negative (%lld)", (long long)length);
    if (b->error || length == 0)
        return;
    widen(b, displacement, length, old);
    if (!old->size)
        return;
    widen_true_bounds(b, displacement, length, old);
    struct datatype *type = b->type;
    MPI_Aint bytes = layout_product(b, length, (MPI_Count)old->size);
    MPI_Aint start = sum(b, displacement, old->first_byte);
    if (type->block_count == 0)
        type->first_byte = b->run_end = start;
    type->basic = type->block_count == 0 || type->basic == old->basic ? old->basic : NULL;
    type->gapless &= start == b->run_end && (length == 1 ? old->gapless : old->dense);
    b->run_end = sum(b, start, bytes);
    type->blocks[type->block_count++] =
        (struct block){ displacement, (size_t)bytes, type->size, object_retain(old) };
    type->size = (size_t)sum(b, (MPI_Aint)type->size, bytes);
    type->leaves += (size_t)length * old->leaves;
    type->external_size += (size_t)length * old->external_size;
    type->alignment = old->alignment > type->alignment ? old->alignment : type->alignment;
}

void layout_repeat(struct layout *b, MPI_Count repeats, MPI_Aint stride)
{
    struct datatype *type = b->type;
    type->repeats = (size_t)repeats;
    type->stride = stride;
    type->gapless &= repeats == 1 || stride == (MPI_Aint)type->size;
    type->size = (size_t)layout_product(b, (MPI_Count)type->size, repeats);
    type->leaves *= (size_t)repeats;
    type->external_size *= (size_t)repeats;
    if (b->bounded)
        stretch(b, &b->lb, &b->ub, repeats, stride);
    if (type->size)
        stretch(b, &type->true_lb, &type->true_ub, repeats, stride);
}

void layout_pad(struct layout *b)
{
    size_t extent = (size_t)b->ub - (size_t)b->lb;
    if (!b->type->resized)
        b->ub = sum(b, b->ub, (MPI_Aint)(round_up(extent, b->type->alignment) - extent));
}

void layout_set_bounds(struct layout *b, MPI_Aint lb, MPI_Aint extent)
{
    b->type->resized = true;
    b->lb = lb;
    b->ub = sum(b, lb, extent);
}

int layout_finish(struct layout *b, struct datatype **out)
{
    struct datatype *type = b->type;
    type->lb = b->lb;
    type->extent = sum(b, b->ub, layout_product(b, b->lb, -1));
    (void)sum(b, type->true_ub,
              layout_product(b, type->true_lb, -1)); /* the true extent must fit too */
    type->dense = !type->size || (type->gapless && type->extent == (MPI_Aint)type->size);
    if (b->error)
        object_release(type);
    else
        *out = type;
    return b->error;
}
