/* rma_op.h - one one-sided operation, and what it does to the target's memory.
 * In a shared-memory window the origin applies it. In an active-message window the target's server
 * rebuilds it from the RMA header, and applies it there. */
#pragma once

#include "mpi/datatype/op.h"

/* The order matters: code compares with RMA_ACCUMULATE, RMA_FLUSH and RMA_LOCK_SHARED. */
enum rma_kind {
    RMA_PUT,
    RMA_GET,
    /* These three are atomic. */
    RMA_ACCUMULATE,
    RMA_GET_ACCUMULATE,
    RMA_COMPARE_AND_SWAP, /* its origin data is the new value, and then the one to compare with */
    /* The rest are the control messages of am_protocol.h. They touch no memory. */
    RMA_FLUSH,
    RMA_UNLOCK,
    RMA_OVERTAKE,
    RMA_LOCK_SHARED,
    RMA_LOCK_EXCLUSIVE,
};

/* The size of the widest type that MPI_Compare_and_swap takes. */
enum { RMA_MAX_SWAP_SIZE = 16 };

/* A buffer that the kind does not use is empty. */
struct rma_op {
    enum rma_kind kind;
    struct data origin; /* what is written, or combined with the target */
    struct data result; /* gets the target's old contents */
    struct data target; /* its base is an offset in the window, until the operation is applied */
    /* These two are for the accumulating kinds. */
    const struct op *reduction;
    struct datatype *basic; /* the predefined type that the target is made of */
};

/* Whether the origin gets data back. */
static inline bool rma_op_fetches(const struct rma_op *op)
{
    return op->kind != RMA_PUT && op->kind != RMA_ACCUMULATE;
}

/* The target's base must be an address by now. The caller provides any atomicity. */
void rma_op_apply(const struct rma_op *op);
