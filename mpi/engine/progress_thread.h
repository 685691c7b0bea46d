/* progress_thread.h - the thread that moves messages while the program is away from MPI.
 *
 * A program that polls makes its own progress, and a second thread on the transports would only
 * slow it. So the thread naps, without the lock, and after each nap looks whether the program has
 * polled. If it has not, the thread takes over: it polls while there is work, and otherwise sleeps
 * on the transports for as long as it takes. The program's next MPI call sends it back to napping.
 *
 *                 the program has not polled              nothing to do
 *       napping  ---------------------------->  polling  --------------->  asleep on the
 *          ^                                            <---------------   transports
 *          |                                                a frame            |
 *          +------------------- the program calls MPI -------------------------+
 *
 * A nap lasts about a millisecond after the program has started something that it does not wait
 * for, and grows longer while it starts nothing. Once the program has been asleep inside MPI for a
 * while, the thread sleeps until it wakes.
 *
 * The thread never spins, blocks all signals, and runs none of the program's callbacks. So a
 * nonblocking reduction with the program's own operation advances only inside MPI calls. */
#pragma once

#include "mpi/engine/engine.h"

/* Starts the thread, unless it is running already or the setting progress_thread is off. If it
 * cannot, this says so, and messages then move only inside MPI calls. */
void progress_thread_start(struct engine *engine);
/* Ends the thread if there is one, and gives up the library's lock while it waits for that. */
void progress_thread_stop(struct engine *engine);

/* For a window that other ranks access by messages. The thread then runs whatever the setting, and
 * its naps stay short. The first returns an error class. */
int progress_thread_acquire(struct engine *engine);
void progress_thread_release(struct engine *engine);

void progress_thread_shorten_nap(struct progress_thread *thread) COLD;

/* Call it when the program starts something that may outlast the call. */
static inline void progress_thread_notify(struct engine *engine)
{
    if (UNLIKELY(atomic_load_explicit(&engine->progress_thread.nap, memory_order_relaxed)))
        progress_thread_shorten_nap(&engine->progress_thread);
}

/* Call it each time that one of the program's threads polls. */
static inline void progress_thread_note_poll(struct engine *engine)
{
    atomic_store_explicit(&engine->progress_thread.program_has_polled, true, memory_order_relaxed);
}
