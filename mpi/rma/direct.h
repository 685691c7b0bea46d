/* direct.h - a window in memory that all its ranks map, and its locks. */
#pragma once

#include "mpi/rma/window.h"

/* Whether the window's ranks reach one another through shared memory. */
bool direct_suits(const struct win *win);
/* Collective. If it fails, it does at every rank. */
int direct_map(struct win *win);

void direct_lock(struct engine *engine, struct guard *guard, bool exclusive);
void direct_unlock(struct guard *guard);
/* Accumulations are atomic because they take turns. */
void direct_begin_atomic(struct guard *guard);
void direct_end_atomic(struct guard *guard);
