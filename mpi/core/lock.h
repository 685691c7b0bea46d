/* lock.h - the one lock on all of the library's state.
 *
 * The lock is on only while it has a user: MPI_THREAD_MULTIPLE, or the progress thread. Otherwise
 * lock_enter and lock_leave are each one test of a flag. Every MPI call holds the lock throughout,
 * except while it sleeps and while it runs one of the program's callbacks, which may call MPI or
 * take locks of their own.
 *
 * Any thread that waits makes progress for all, so it may complete another thread's request. Three
 * rules keep that from starving a thread or losing a wake-up:
 *
 * 1. A thread that spins in a wait calls lock_yield after each poll. A mutex is not fair, so
 *    lock_yield does not take the lock back until another thread has had it.
 * 2. Only one thread, the poller, sleeps in poll() on the transports, because arming a transport
 *    promises a wake-up to only one. Any others are followers, and sleep on a futex.
 * 3. A thread that may have completed something wakes the poller, through an eventfd, and all the
 *    followers. Each then looks at its own request again. Leaving an MPI call does this too, so a
 *    follower takes over when the poller's call returns.
 *
 *      transports ---> poll() <--- eventfd ---+
 *                      poller                 |  lock_wake_sleepers,
 *                                             |  from whichever thread holds the lock
 *                      followers <-- futex ---+
 */
#pragma once

#include <poll.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "common/util.h"

/* These three are only for the inline functions below. */
extern atomic_bool lock_has_users;
void lock_enter_slowly(void) NOINLINE;
void lock_leave_slowly(void) NOINLINE;

static inline bool lock_is_on(void)
{
    return UNLIKELY(atomic_load_explicit(&lock_has_users, memory_order_relaxed));
}

static inline void lock_enter(void)
{
    if (lock_is_on())
        lock_enter_slowly();
}

/* Wakes the sleepers too, since what they wait for may have happened. */
static inline void lock_leave(void)
{
    if (lock_is_on())
        lock_leave_slowly();
}

/* Call these between lock_enter and lock_leave. The first user turns the lock on, and its caller
 * then holds it. The last turns it off. lock_add_user returns an error class. */
int lock_add_user(void);
void lock_remove_user(void);

/* The rest are for a waiting thread, which holds the lock. */

/* Counts how often the lock has passed from one thread to another. */
unsigned lock_handovers(void);
void lock_wake_sleepers(void) NOINLINE;
/* If another thread wants the lock, lets it have it first. */
void lock_yield(void) NOINLINE;
/* If there is a poller, sleeps as a follower and returns true. The sleep lasts until a wake-up, or
 * for `milliseconds` unless that is -1. */
bool lock_sleep_as_follower(int milliseconds);
/* Calls poll() as the poller. `watched` must have room for one more. Returns 0 or -errno. */
int lock_sleep_as_poller(struct pollfd *watched, int count, int milliseconds);
