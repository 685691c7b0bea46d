/* lifecycle.h - starting and ending every part of MPI in this process.
 * MPI_Init and each session use the same runtime. If a session is its last user it lasts until the
 * process exits, since another session may follow, and its end has to wait for the whole job. */
#pragma once

/* Call these between lock_enter and lock_leave. */
int lifecycle_init(int required, int *provided);
int lifecycle_finalize(void);
int lifecycle_open_session(int thread_level);
void lifecycle_close_session(void);
