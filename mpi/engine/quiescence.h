/* quiescence.h - a rank's part in detecting a deadlock (launcher/head/report/deadlock.h).
 *
 * A rank is quiescent while it stays in one wait, nothing moves, and only another rank of its job
 * could change that. A long wait checks this twice a second, and records it in the wait table with
 * the counts of frames sent and received. A rank that is stopped, or has left its wait, no longer
 * renews that record, so no fast path has to clear it. */
#pragma once

#include "mpi/engine/wait_state.h"

#define QUIESCENCE_CHECK_NS (500 * NS_PER_MS)

/* Call these around opening the transports. If the program's other threads are all idle, those
 * that start in between are the transports' libraries', and never act for the program. */
void quiescence_begin_opening(void);
void quiescence_end_opening(void);
/* Call it regularly during a long wait, with a sleep and a poll between any two calls. */
void quiescence_check(struct engine *engine, struct wait_state *wait, int64_t now);
