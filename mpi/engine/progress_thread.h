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
 * Each wake-up takes some microseconds from a busy CPU. So a nap lasts about a millisecond only if
 * the thread has lately been needed. It grows to a few while the program starts operations and
 * waits for them itself, and further while it starts none. Once the program has been asleep inside
 * MPI for a while, the thread sleeps until it wakes.
 *
 * The thread never spins, takes no signals but its own faults, and runs none of the program's
 * callbacks. So a nonblocking reduction with the program's own operation advances only inside MPI
 * calls. */
#pragma once

#include "mpi/engine/engine.h"
#include "mpi/engine/fp_mode.h"

/* Starts the thread, unless it is running already or the setting progress_thread is off. If it
 * cannot, this says so, and messages then move only inside MPI calls. */
void progress_thread_start(struct engine *engine);
/* Starts another thread with the same stack and signal mask as this one has. Returns an errno. */
int progress_thread_create(pthread_t *id, void *(*body)(void *), void *argument);
/* After this the thread, if there is one, does no more work. */
void progress_thread_stop(struct engine *engine);
/* Waits until it has ended, and gives up the library's lock meanwhile. */
void progress_thread_join(struct engine *engine);

/* For a window that other ranks access by messages. The thread then runs whatever the setting, and
 * its naps stay short. The first returns an error class. */
int progress_thread_acquire(struct engine *engine);
void progress_thread_release(struct engine *engine);

void progress_thread_shorten_nap(struct engine *engine, enum progress_notice notice) COLD;

static inline void progress_thread_tell(struct engine *engine, enum progress_notice notice)
{
    if (UNLIKELY(atomic_load_explicit(&engine->progress_thread.notice, memory_order_relaxed) >
                 notice))
        progress_thread_shorten_nap(engine, notice);
}

/* Call it when the program starts something that may outlast the call. */
static inline void progress_thread_notify(struct engine *engine)
{
    progress_thread_tell(engine, PROGRESS_STARTED);
}

/* The transports' `holding` upcall. It sets a timer, at which the thread takes over if the burst
 * has not ended. Each call puts that off, so a program that keeps sending never wakes the thread.
 */
void progress_thread_watch_burst(struct transport_user *user);

/* Call it when the program starts something that the thread may reduce for it. Otherwise a result
 * would depend on which thread had computed it, and could differ between ranks. */
static inline void progress_thread_note_fp_mode(struct engine *engine)
{
    engine->progress_thread.fp_mode = fp_mode_get();
}

/* Call it each time that one of the program's threads polls. */
static inline void progress_thread_note_poll(struct engine *engine)
{
    atomic_store_explicit(&engine->progress_thread.program_has_polled, true, memory_order_relaxed);
}

/* Whether the program has polled during the thread's current nap. It is cheaper than a clock. */
static inline bool progress_thread_saw_poll(const struct engine *engine)
{
    return engine->progress_thread.is_running &&
           atomic_load_explicit(&engine->progress_thread.program_has_polled, memory_order_relaxed);
}
