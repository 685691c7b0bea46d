/* lifecycle.h - starting and ending every part of MPI in this process.
 *
 * MPI_Init and all sessions share one runtime. The first of them connects to the launcher, makes
 * the engine, opens the transports and exchanges their addresses in a fence of the whole job.
 *
 * MPI_Finalize ends the runtime, unless a session is open. MPI_Session_finalize never does, since
 * ending it waits for the whole job and another session may follow. An exit handler ends it then.
 */
#pragma once

/* Call these between lock_enter and lock_leave. */
int lifecycle_init(int required, int *provided);
int lifecycle_finalize(void);
int lifecycle_open_session(int thread_level);
void lifecycle_close_session(void);
