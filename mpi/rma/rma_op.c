#include "mpi/rma/rma_op.h"

#include <string.h>

#include "mpi/datatype/data_gpu.h"

/* The two NOINLINE functions take values, so that an entry point's operation stays in registers. */
NOINLINE static void copy_any_layout(struct data into, struct data from)
{
    data_copy(&into, &from);
}

NOINLINE static void accumulate_any_layout(const struct op *reduction, struct datatype *basic,
                                           struct data from, struct data into)
{
    op_accumulate(reduction, basic, &from, &into);
}

/* Whether the CPU can treat both buffers as plain bytes. Asking CUDA is left to the slow path. */
static bool are_plain(const struct data *a, const struct data *b)
{
    return a->type->dense && b->type->dense && !UNLIKELY(gpu_has_driver);
}

/* A word is copied by one load and one store, which also keeps a flag from being written twice. */
static void copy(struct data into, struct data from)
{
    size_t length = min_size(data_size(&into), data_size(&from));
    if (UNLIKELY(!are_plain(&into, &from)))
        copy_any_layout(into, from);
    else if (length == sizeof(int64_t))
        memmove(data_bytes(&into), data_bytes(&from), sizeof(int64_t));
    else if (length == sizeof(int32_t))
        memmove(data_bytes(&into), data_bytes(&from), sizeof(int32_t));
    else if (length)
        memmove(data_bytes(&into), data_bytes(&from), length);
}

/* Aligned arrays go straight to their kernel. One element, as in MPI_Fetch_and_op, is also spared
 * the division. */
static void accumulate(const struct rma_op *op)
{
    const struct datatype *basic = op->basic;
    char *from = data_bytes(&op->origin), *into = data_bytes(&op->target);
    size_t length = min_size(data_size(&op->origin), data_size(&op->target));
    if (op->reduction->commutes && basic->dense && are_plain(&op->origin, &op->target) &&
        !(((uintptr_t)from | (uintptr_t)into) & (basic->alignment - 1)))
        op->reduction->kernels->by_element[basic->element](
            into, from, into, length <= basic->size ? length == basic->size : length / basic->size);
    else
        accumulate_any_layout(op->reduction, op->basic, op->origin, op->target);
}

static void compare_and_swap(struct data target, const char *values)
{
    char present[RMA_MAX_SWAP_SIZE];
    size_t size = data_size(&target);
    ASSERT(size <= sizeof present);
    copy(data_of_bytes(present, size), target);
    if (memcmp(present, values + size, size) == 0)
        copy(target, data_of_bytes(values, size));
}

void rma_op_apply(const struct rma_op *op)
{
    ASSERT(op->kind < RMA_FLUSH);
    if (rma_op_fetches(op))
        copy(op->result, op->target);
    if (op->kind == RMA_PUT)
        copy(op->target, op->origin);
    else if (op->kind == RMA_COMPARE_AND_SWAP)
        compare_and_swap(op->target, op->origin.base);
    else if (op->kind != RMA_GET)
        accumulate(op);
}
