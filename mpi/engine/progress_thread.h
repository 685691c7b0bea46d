/* progress_thread.h - the thread that makes progress while the program computes.
 * It runs only while it has users. Today those are the windows that serve one-sided calls by
 * messages. While it runs, every MPI call takes the library's lock. */
#pragma once

#include "mpi/engine/engine.h"

/* Starts the thread for its first user. Returns an error class. */
int progress_thread_acquire(struct engine *engine);
/* Ends the thread after its last user, and gives up the library's lock while it waits for that. */
void progress_thread_release(struct engine *engine);
