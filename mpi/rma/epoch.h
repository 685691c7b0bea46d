/* epoch.h - the calls that synchronise a window. Assertions other than MPI_MODE_NOCHECK on a lock,
 * and MPI_MODE_NOSUCCEED, change nothing. */
#pragma once

#include "mpi/rma/window.h"

/* Returns an error unless the rank may be accessed now. It may wait for a lock. */
int epoch_check_access(struct win *win, int rank);
/* Collective: leaves the window ready to be freed. */
int epoch_close(struct win *win);

int epoch_fence(int assertion, struct win *win);

int epoch_post(struct group *group, struct win *win);
int epoch_start(struct group *group, struct win *win);
int epoch_complete(struct win *win);
/* Waits if `flag` is NULL. */
int epoch_wait(struct win *win, int *flag);

int epoch_lock(int type, int rank, int assertion, struct win *win);
int epoch_unlock(int rank, struct win *win);
int epoch_lock_all(int assertion, struct win *win);
int epoch_unlock_all(struct win *win);
int epoch_flush(int rank, struct win *win, bool remotely);
int epoch_flush_all(struct win *win, bool remotely);
int epoch_sync(struct win *win);
