#include "mpi/rma/rma_op.h"

#include <string.h>

void rma_op_apply(const struct rma_op *op)
{
    ASSERT(op->kind < RMA_FLUSH);
    data_copy(&op->result, &op->target);
    if (op->kind == RMA_PUT) {
        data_copy(&op->target, &op->origin);
    } else if (op->kind == RMA_COMPARE_AND_SWAP) {
        size_t size = data_size(&op->target);
        const char *values = op->origin.base;
        ASSERT(size <= RMA_MAX_SWAP_SIZE && data_size(&op->origin) == 2 * size);
        char present[RMA_MAX_SWAP_SIZE];
        data_pack(&op->target, 0, present, size);
        if (memcmp(present, values + size, size) == 0)
            data_unpack(&op->target, 0, values, size);
    } else if (op->kind != RMA_GET) {
        op_accumulate(op->reduction, op->basic, &op->origin, &op->target);
    }
}
