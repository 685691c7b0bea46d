#include "mpi/datatype/type_builder.h"

#include <stdlib.h>

#include "mpi/datatype/type_contents.h"

static void overflow(struct type_builder *b)
{
    b->error = error_set(MPI_ERR_ARG, "the datatype is larger than the address space");
}

static MPI_Aint checked_sum(struct type_builder *b, MPI_Aint x, MPI_Aint y)
{
    MPI_Aint result;
    if (!__builtin_add_overflow(x, y, &result))
        return result;
    overflow(b);
    return 0;
}

MPI_Aint type_builder_product(struct type_builder *b, MPI_Count x, MPI_Count y)
{
    MPI_Aint result;
    if (!__builtin_mul_overflow(x, y, &result))
        return result;
    overflow(b);
    return 0;
}

/* Drops a reference, unless it is the last one to a derived type. That goes on the list instead. */
static void release_later(struct datatype *type, struct datatype **unused)
{
    if (type && type->depth && type->object.references == 1) {
        type->next_unused = *unused;
        *unused = type;
    } else {
        object_release(type);
    }
}

static void drop_old_types(struct datatype *type, struct datatype **unused)
{
    while (type->block_count)
        release_later(type->blocks[--type->block_count].type, unused);
    while (type->contents && type->contents->type_count)
        release_later(type->contents->types[--type->contents->type_count], unused);
}

/* Each old type is emptied before it is released, so that its own destructor goes no deeper. */
static void destructor(void *object)
{
    struct datatype *type = object, *unused = NULL;
    drop_old_types(type, &unused);
    while (unused) {
        struct datatype *old = unused;
        unused = old->next_unused;
        drop_old_types(old, &unused);
        object_release(old);
    }
    free(type->blocks);
    free(type->plan.own_memory);
    type_contents_free(type->contents);
}

struct type_builder type_builder_begin(MPI_Count max_blocks)
{
    struct type_builder b = { .type = object_create(sizeof *b.type, HANDLE_DATATYPE, destructor) };
    b.type->contiguous = true;
    b.type->depth = 1;
    b.type->alignment = b.type->repeats = 1;
    if (!(b.type->blocks = calloc(max_blocks ? (size_t)max_blocks : 1, sizeof *b.type->blocks)))
        b.error = error_set(MPI_ERR_NO_MEM, "no memory for %lld blocks", (long long)max_blocks);
    return b;
}

/* Widens the bounds of one item to cover `count` copies of it, `step` bytes apart. */
static void repeat_bounds(struct type_builder *b, MPI_Aint *lb, MPI_Aint *ub, MPI_Count count,
                          MPI_Aint step)
{
    MPI_Aint *moved = step < 0 ? lb : ub;
    *moved = checked_sum(b, *moved, type_builder_product(b, count - 1, step));
}

/* Widens the type's bounds to cover a new block. */
static void widen_bounds(struct type_builder *b, MPI_Aint displacement, MPI_Count length,
                         const struct datatype *old)
{
    if (!old->size && !old->has_marker[BOUND_LOWER] && !old->has_marker[BOUND_UPPER])
        return;
    MPI_Aint lb = checked_sum(b, displacement, old->lb), ub = checked_sum(b, lb, old->extent);
    repeat_bounds(b, &lb, &ub, length, old->extent);
    for (enum bound_side side = BOUND_LOWER; side <= BOUND_UPPER; side++) {
        enum bound_origin origin = !old->has_marker[side] ? BOUND_OF_DATA
                                   : old->depth           ? BOUND_INHERITED
                                                          : BOUND_MARKED;
        bool is_beyond = side == BOUND_LOWER ? lb < b->bounds[side] : ub > b->bounds[side];
        if (origin > b->origins[side] || (origin == b->origins[side] && is_beyond)) {
            b->bounds[side] = side == BOUND_LOWER ? lb : ub;
            b->origins[side] = origin;
        }
        b->type->has_marker[side] |= old->has_marker[side];
    }
}

static void widen_true_bounds(struct type_builder *b, MPI_Aint displacement, MPI_Count length,
                              const struct datatype *old)
{
    struct datatype *type = b->type;
    MPI_Aint lb = checked_sum(b, displacement, old->true_lb),
             ub = checked_sum(b, displacement, old->true_ub);
    repeat_bounds(b, &lb, &ub, length, old->extent);
    type->true_lb = type->block_count == 0 || lb < type->true_lb ? lb : type->true_lb;
    type->true_ub = type->block_count == 0 || ub > type->true_ub ? ub : type->true_ub;
}

/* Notes that a run starts at `next`, after runs of which the last starts at `last`, and the highest
 * ends at `end`. */
static void note_order(struct datatype *type, MPI_Aint next, MPI_Aint last, MPI_Aint end)
{
    type->goes_backwards |= next < last;
    type->overlaps |= next < end;
}

/* Call it before the block has widened the true bounds. */
static void order_block(struct type_builder *b, MPI_Aint displacement, MPI_Count length,
                        const struct datatype *old)
{
    struct datatype *type = b->type;
    type->goes_backwards |= old->goes_backwards;
    type->overlaps |= old->overlaps;
    if (type->block_count)
        note_order(type, checked_sum(b, displacement, old->first_byte), type->last_run,
                   type->true_ub);
    type->last_run = checked_sum(b, displacement, old->last_run);
    if (length == 1 || old->dense)
        return;
    note_order(type, checked_sum(b, old->first_byte, old->extent), old->last_run, old->true_ub);
    type->last_run =
        checked_sum(b, type->last_run, type_builder_product(b, length - 1, old->extent));
}

void type_builder_nest(struct datatype *type, const struct datatype *old)
{
    if (type->depth <= old->depth)
        type->depth = old->depth + 1;
}

void type_builder_add(struct type_builder *b, MPI_Aint displacement, MPI_Count length,
                      struct datatype *old)
{
    ASSERT(b->type->repeats == 1);
    if (length < 0)
        b->error = error_set(MPI_ERR_COUNT, "a block length is negative (%lld)", (long long)length);
    if (b->error || length == 0)
        return;
    widen_bounds(b, displacement, length, old);
    if (!old->size)
        return;
    order_block(b, displacement, length, old);
    widen_true_bounds(b, displacement, length, old);
    struct datatype *type = b->type;
    type_builder_nest(type, old);
    MPI_Aint bytes = type_builder_product(b, length, (MPI_Count)old->size);
    MPI_Aint start = checked_sum(b, displacement, old->first_byte);
    if (type->block_count == 0)
        type->first_byte = b->run_end = start;
    type->basic = type->block_count == 0 || type->basic == old->basic ? old->basic : NULL;
    type->contiguous &= start == b->run_end && (length == 1 ? old->contiguous : old->dense);
    b->run_end = checked_sum(b, start, bytes);
    type->blocks[type->block_count++] =
        (struct datatype_block){ displacement, (size_t)bytes, type->size, object_retain(old) };
    type->size = (size_t)checked_sum(b, (MPI_Aint)type->size, bytes);
    type->basic_elements += (size_t)length * old->basic_elements;
    type->external_size += (size_t)length * old->external_size;
    type->alignment = old->alignment > type->alignment ? old->alignment : type->alignment;
}

void type_builder_repeat(struct type_builder *b, MPI_Count repeats, MPI_Aint stride)
{
    struct datatype *type = b->type;
    ASSERT(type->repeats == 1 && repeats >= 0);
    type->repeats = (size_t)repeats;
    type->stride = stride;
    type->contiguous &= repeats == 1 || stride == (MPI_Aint)type->size;
    type->size = (size_t)type_builder_product(b, (MPI_Count)type->size, repeats);
    type->basic_elements *= (size_t)repeats;
    type->external_size *= (size_t)repeats;
    if (b->origins[BOUND_LOWER] != BOUND_UNSET)
        repeat_bounds(b, &b->bounds[BOUND_LOWER], &b->bounds[BOUND_UPPER], repeats, stride);
    if (!type->size || repeats == 1)
        return;
    note_order(type, checked_sum(b, type->first_byte, stride), type->last_run, type->true_ub);
    type->last_run = checked_sum(b, type->last_run, type_builder_product(b, repeats - 1, stride));
    repeat_bounds(b, &type->true_lb, &type->true_ub, repeats, stride);
}

void type_builder_pad(struct type_builder *b)
{
    MPI_Aint *ub = &b->bounds[BOUND_UPPER];
    size_t extent = (size_t)*ub - (size_t)b->bounds[BOUND_LOWER];
    if (!b->type->has_marker[BOUND_UPPER])
        *ub = checked_sum(b, *ub, (MPI_Aint)(round_up(extent, b->type->alignment) - extent));
}

void type_builder_set_bounds(struct type_builder *b, MPI_Aint lb, MPI_Aint extent)
{
    b->type->has_marker[BOUND_LOWER] = b->type->has_marker[BOUND_UPPER] = true;
    b->bounds[BOUND_LOWER] = lb;
    b->bounds[BOUND_UPPER] = checked_sum(b, lb, extent);
}

int type_builder_finish(struct type_builder *b, struct datatype **out)
{
    struct datatype *type = b->type;
    type->lb = b->bounds[BOUND_LOWER];
    type->extent = checked_sum(b, b->bounds[BOUND_UPPER], type_builder_product(b, type->lb, -1));
    /* The true extent is not stored, but it must not overflow either. */
    (void)checked_sum(b, type->true_ub, type_builder_product(b, type->true_lb, -1));
    ASSERT(b->error || (type->size == 0) == (type->block_count == 0));
    type->last_run = type->contiguous ? type->first_byte : type->last_run;
    type->dense = !type->size || (type->contiguous && type->extent == (MPI_Aint)type->size);
    if (b->error) {
        object_release(type);
        return b->error;
    }
    plan_compile(*out = type);
    return MPI_SUCCESS;
}
