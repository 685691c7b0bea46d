/* epoch.h - the calls that synchronise a window. An origin may access a target only inside an
 * epoch, and the call that ends the epoch completes its operations. There are three sorts.
 *
 * Fence. MPI_Win_fence flushes every target that needs it, and then enters a barrier. Any rank may
 * be accessed after it, unless it was given MPI_MODE_NOSUCCEED.
 *
 * Post, start, complete and wait (PSCW). Two empty messages join each origin and target.
 *
 *     origin                               target
 *       MPI_Win_start <------- POST ------- MPI_Win_post     The start blocks until all have come.
 *       operations
 *       MPI_Win_complete ---- COMPLETE ---> MPI_Win_wait     The wait does too.
 *
 * MPI_Win_complete does not flush, unless the target may have an error to report. Instead, the wait
 * lasts until the target's server has applied all that came before the notifications.
 *
 * Passive target. MPI_Win_lock blocks until it has the lock, which is a word in shared memory or is
 * granted by the target's server. MPI_Win_lock_all takes at once only the locks of memory that this
 * rank can load and store. It defers each other lock until the first operation on that rank, so a
 * rank that is never accessed costs no message. With MPI_MODE_NOCHECK no lock is taken at all.
 * Neither shared nor exclusive requests can starve the other sort (lock_fairness.h).
 *
 * An operation is locally complete when its buffers may be reused, and remotely complete when the
 * target has applied it. In a shared-memory window both happen inside its call, so a flush is only
 * a memory barrier. Assertions other than the two named here are ignored. */
#pragma once

#include "mpi/rma/window.h"

/* Returns an error class unless an open epoch covers the rank. It takes the lock if that was
 * deferred, and so may block. */
int epoch_check_access(struct win *win, int rank);
/* Collective. Completes every operation, so that the window can be freed. */
int epoch_close(struct win *win);

int epoch_fence(int assertion, struct win *win);

int epoch_post(struct group *group, struct win *win);
int epoch_start(struct group *group, struct win *win);
int epoch_complete(struct win *win);
/* MPI_Win_wait if `flag` is NULL, and otherwise MPI_Win_test. */
int epoch_wait(struct win *win, int *flag);

int epoch_lock(int type, int rank, int assertion, struct win *win);
int epoch_unlock(int rank, struct win *win);
int epoch_lock_all(int assertion, struct win *win);
int epoch_unlock_all(struct win *win);
/* These two wait for remote completion if `remotely`, and otherwise only for local completion. */
int epoch_flush(int rank, struct win *win, bool remotely);
int epoch_flush_all(struct win *win, bool remotely);
int epoch_sync(struct win *win);
