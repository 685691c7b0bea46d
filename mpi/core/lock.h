/* lock.h - the one lock on the library's state.
 * It is taken only under MPI_THREAD_MULTIPLE or while the helper thread runs; otherwise each of
 * these functions is one test of a flag. A thread gives it up while it waits, and around the
 * program's callbacks, which may call MPI or want locks of their own. */
#pragma once

#include <poll.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "common/util.h"

extern atomic_bool lock_is_needed;

void lock_take(void) NOINLINE;
void lock_give(void) NOINLINE;

static inline bool lock_is_on(void)
{
    return UNLIKELY(atomic_load_explicit(&lock_is_needed, memory_order_relaxed));
}

static inline void lock_enter(void)
{
    if (lock_is_on())
        lock_take();
}

/* Wakes the sleepers too, since what they wait for may have happened. */
static inline void lock_leave(void)
{
    if (lock_is_on())
        lock_give();
}

/* Counts the reasons for locking. Call them between lock_enter and lock_leave. */
int lock_add_user(void);
void lock_remove_user(void);

/* The rest are for a waiting thread, while the lock is on. */

/* Counts how often the lock has gone to another thread. */
unsigned lock_handovers(void);
void lock_wake_sleepers(void) NOINLINE;
/* Lets a thread that wants the lock have it first. */
void lock_yield(void) NOINLINE;
/* Only one thread may watch the transports. If another does, sleeps until woken, or for that
 * long unless it is -1, and returns true. */
bool lock_sleep_as_follower(int milliseconds);
/* poll(), as the watcher, which other threads can interrupt. `watched` has room for one more. */
int lock_sleep_as_poller(struct pollfd *watched, int count, int milliseconds);
