/* am_server.h - the target's side of an active-message window. am_protocol.h shows the messages.
 *
 * The server applies the operations that arrive for this rank's memory, and grants its lock. It is
 * a request that never completes, so any thread that polls advances it: the program's, in any MPI
 * call, or the progress thread. It never blocks. It always waits for exactly one thing, and its
 * state is the function that runs when that comes. An operation goes down this table and then back
 * to the top, skipping each wait that it does not need. A control message ends in the first row.
 *
 *   state               waits for                 needed
 *   on_header           a header from any origin  always
 *   on_flattened_type   the target's datatype     if it is too long to be inline
 *   on_data             the origin's data         if it is too long to be inline
 *   apply               the GPU's default stream  if the target buffer is on a GPU
 *
 * An operation that fails, for instance by being out of range, still goes through these states, so
 * that its messages are consumed. A malformed message ends the process. */
#pragma once

#include "mpi/rma/window.h"

/* Starts serving at once, so the window's memory must be ready. */
struct am_server *am_server_create(struct win *win);
/* Whether it has applied every operation whose header has arrived. */
bool am_server_is_idle(const struct am_server *server);
/* Accepts NULL. */
void am_server_destroy(struct am_server *server);
