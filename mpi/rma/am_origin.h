/* am_origin.h - what an origin asks of a target's server, and the asking.
 * A command is followed by its datatype's sketch, if it has one, and then by data that is too long
 * to go inline_length it. A server takes commands one at a time, so it replies in order. */
#pragma once

#include "mpi/datatype/op.h"
#include "mpi/engine/request.h"
#include "mpi/rma/window.h"

enum rma_kind {
    RMA_PUT,
    RMA_GET,
    RMA_ACCUMULATE,
    RMA_GET_ACCUMULATE,   /* and accumulate */
    RMA_COMPARE_AND_SWAP, /* its data is the new value, and then the one to compare with */
    RMA_FLUSH,            /* this and the rest have no data, and are answered with an error class */
    RMA_UNLOCK,
    RMA_LOCK_SHARED,
    RMA_LOCK_EXCLUSIVE,
};

enum { RMA_MAX_INLINE = 4096, RMA_MAX_SWAP_SIZE = 16 };

struct rma_header {
    uint16_t kind, reduction, basic; /* the last two are predefined handles */
    uint16_t unused;
    uint64_t length; /* of the origin's data */
    uint64_t sketch_length;
    int64_t offset;
    int64_t count; /* of the sketched type, or else of bytes */
};

struct rma_message {
    struct rma_header header;
    char data[RMA_MAX_INLINE];
};

/* One access, checked. The target's base is an offset in its window. */
struct rma_op {
    enum rma_kind kind;
    struct data origin, result, target; /* those that it has no use for are empty */
    const struct op *reduction;
    struct datatype *basic;
};

/* Does it, now that the target's base is an address. */
void rma_op_apply(const struct rma_op *op);

/* `out` may be NULL. Either way, the target's `in_flight` counts it until it is locally complete.
 */
int am_origin_send_op(struct win *win, int rank, const struct rma_op *op, struct request **out);
void am_origin_send_control(struct win *win, int rank, enum rma_kind kind);
