/* shm_window.h - a window in memory that all its ranks map, and its locks. */
#pragma once

#include "mpi/rma/window.h"

/* Whether the window's ranks reach one another through shared memory. */
bool shm_window_is_possible(const struct win *win);
/* Collective. If it fails, it does at every rank. */
int shm_window_map(struct win *win);

void shm_window_lock(struct engine *engine, struct shm_lock *lock, bool exclusive);
void shm_window_unlock(struct shm_lock *lock);
/* Accumulations are atomic because they take turns. */
void shm_window_begin_atomic(struct shm_lock *lock);
void shm_window_end_atomic(struct shm_lock *lock);
