/* am_origin.h - the origin's side of an active-message window. am_protocol.h shows the messages.
 *
 * These functions start an operation. Until it is locally complete, the target's `in_flight` counts
 * it. That is until its buffers may be reused and any data has come back. The target's `unanswered`
 * counts the answers that are awaited. An error from the target goes into the window's `error`. */
#pragma once

#include "mpi/engine/request.h"
#include "mpi/rma/rma_op.h"
#include "mpi/rma/window.h"

/* `out` may be NULL, and is left as it is if the operation is locally complete at once. The call
 * blocks if the target has fallen far behind. */
void am_origin_send_op(struct win *win, int rank, struct rma_op operation,
                       struct request **out) NOINLINE;
/* Sends a control message, such as a flush or an unlock. */
void am_origin_send_control(struct win *win, int rank, enum rma_kind kind) NOINLINE;
/* Sees to it that all operations are remotely complete once both of the counts are 0. */
void am_origin_flush(struct win *win, int rank);
/* Asks for the lock, which is held once `unanswered` is 0. The call blocks for a first answer. */
void am_origin_lock(struct win *win, int rank, bool exclusive);
