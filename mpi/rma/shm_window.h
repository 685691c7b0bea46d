/* shm_window.h - a window in one segment of shared memory, which all its ranks map.
 *
 *     | a struct shm_lock for each rank | rank 0's memory | rank 1's memory | ...
 *
 * Rank 0 creates the segment as a memfd, and passes the descriptor to the others over Unix sockets.
 * MPI_Win_allocate_shared needs the ranks' memory to be contiguous. For MPI_Win_allocate, each
 * rank's starts on a new page. The target of an operation or a lock takes no part in it. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "mpi/rma/window.h"

/* The locks on one rank's memory. Each rank's are in cache lines of their own. */
struct shm_lock {
    /* MPI_Win_lock's: the number of shared holders, or -1 while it is held exclusively. */
    alignas(128) atomic_int holders;
    /* When the waiter that has claimed the next turn began to wait, or 0 if none has. */
    _Atomic int64_t claim;
    atomic_bool is_accumulating; /* a spin lock, held for one atomic operation */
};

/* Whether this rank reaches all the others by the shm transport. All ranks get the same answer. */
bool shm_window_is_possible(const struct win *win);
/* Collective. Maps the segment and sets every rank's `base`. It fails at all ranks or at none. */
int shm_window_map(struct win *win);

/* Makes progress while it waits. Whoever finds the lock free takes it, which is much faster than
 * handing it to a waiter that may be asleep. But a reader or writer that has waited for long claims
 * the next turn, unless an older waiter has. Younger ones then leave the lock alone, except that a
 * reader may join other readers when lock_fairness.h allows. */
void shm_window_lock(struct comm *comm, int rank, struct shm_lock *lock, bool exclusive);
void shm_window_unlock(struct shm_lock *lock);
/* These two bracket an accumulate or a compare-and-swap, to make it atomic. */
void shm_window_begin_atomic(struct shm_lock *lock);
void shm_window_end_atomic(struct shm_lock *lock);
