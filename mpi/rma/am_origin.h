/* am_origin.h - the origin's side of an active-message window. am_protocol.h shows the messages.
 *
 * These functions start an operation. Until it is locally complete, the target's `in_flight` counts
 * it. That is until its buffers may be reused and any answer has come. An error from the target
 * goes into the window's `error`. */
#pragma once

#include "mpi/engine/request.h"
#include "mpi/rma/rma_op.h"
#include "mpi/rma/window.h"

/* `out` may be NULL, and is left as it is if the operation is locally complete at once. The call
 * blocks if the target has fallen far behind. */
void am_origin_send_op(struct win *win, int rank, const struct rma_op *op, struct request **out);
/* Sends a control message, such as a flush or an unlock. */
void am_origin_send_control(struct win *win, int rank, enum rma_kind kind);
/* Asks for the lock, which is held once `in_flight` is 0. The call blocks for a first answer. */
void am_origin_lock(struct win *win, int rank, bool exclusive);
