/* lock.h - the one lock on all of the library's state.
 *
 * Every MPI call but the simplest queries holds the lock, at every thread level, except while it
 * sleeps and while it runs one of the program's callbacks, which may call MPI or take locks of
 * their own. The lock is recursive, so that a signal handler can make an MPI call while the
 * interrupted one holds it.
 *
 * Most programs call MPI from one thread, so the lock is biased to the thread that started MPI.
 * That thread takes it with plain loads and stores: it raises `depth`, and then checks `is_shared`.
 * Any other thread takes a mutex, sets `is_shared`, and waits until `depth` is 0. Its membarrier
 * call in between stands in for the fence that the first thread leaves out. After the progress
 * thread has had the lock, the biased thread takes the mutex once and gets its bias back. After any
 * other thread has had it, all use the mutex for good.
 *
 * Any thread that waits makes progress for all, so it may complete another thread's request. Five
 * rules keep that from starving a thread or losing a wake-up:
 *
 * 1. A thread that spins in a wait calls lock_yield after each poll. A mutex is not fair, so
 *    lock_yield does not take the lock back until another thread has had it.
 * 2. Only one thread, the poller, sleeps in poll() on the transports, because arming a transport
 *    promises a wake-up to only one. Any others are followers, and each sleeps on its own futex.
 * 3. A thread that may have completed something wakes the poller, through an eventfd, and those
 *    followers whose waits may have ended. Leaving an MPI call does this too.
 * 4. The last poller is the leader, on whom the followers rely while it is awake too. When it
 * leaves its call, it wakes one follower, which becomes the leader.
 * 5. While another thread keeps polling, the leader only naps, as a follower. As the poller it
 * would be woken for each of that thread's messages.
 *
 *      transports ---> poll() <--- eventfd ---+
 *                      poller                 |  lock_wake_sleepers,
 *                                             |  from whichever thread holds the lock
 *                      follower <--- futex ---+
 *
 * The progress thread is neither of these. Whichever thread next takes the lock ends its sleep, so
 * the program never has to wait for a message to be passed on by it. */
#pragma once

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "common/util.h"

/* These are only for the inline functions below. */
extern struct lock_bias {
    _Atomic uintptr_t thread; /* 0 while the lock has no bias */
    atomic_uint depth;        /* only that thread stores it */
    atomic_bool is_shared;
} lock_bias;
void lock_enter_slowly(void) NOINLINE;
void lock_leave_slowly(void) NOINLINE;
void lock_back_off(void) COLD;
void lock_wake_revoker(void) COLD;

/* In a shared library, pthread_self or a thread-local variable would cost a function call. */
static inline uintptr_t lock_this_thread(void)
{
#ifdef __x86_64__
    uintptr_t pointer;
    __asm__("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
#elif defined __aarch64__
    return (uintptr_t)__builtin_thread_pointer();
#else
    return (uintptr_t)pthread_self();
#endif
}

static inline bool lock_is_biased_to_caller(void)
{
    return atomic_load_explicit(&lock_bias.thread, memory_order_relaxed) == lock_this_thread();
}

/* Whether another thread may want the lock, or be asleep until the holder wakes it. */
static inline bool lock_is_shared(void)
{
    atomic_signal_fence(memory_order_seq_cst);
    return UNLIKELY(atomic_load_explicit(&lock_bias.is_shared, memory_order_acquire));
}

static inline void lock_add_to_depth(int change)
{
    unsigned depth = atomic_load_explicit(&lock_bias.depth, memory_order_relaxed);
    atomic_store_explicit(&lock_bias.depth, depth + (unsigned)change, memory_order_release);
}

static inline void lock_enter(void)
{
    if (UNLIKELY(!lock_is_biased_to_caller())) {
        lock_enter_slowly();
        return;
    }
    lock_add_to_depth(1);
    if (lock_is_shared())
        lock_back_off();
}

/* Wakes the sleepers too, since what they wait for may have happened. */
static inline void lock_leave(void)
{
    if (UNLIKELY(!lock_is_biased_to_caller())) {
        lock_leave_slowly();
        return;
    }
    lock_add_to_depth(-1);
    if (lock_is_shared())
        lock_wake_revoker();
}

/* For the thread that starts MPI, which holds the lock. Returns an error class. */
int lock_prepare(void);
/* Lets the lock become biased, if the kernel has membarrier. This takes microseconds in a process
 * with one thread, and lock_prepare does it there. In any other it blocks for some milliseconds. */
void lock_allow_bias(void);
/* For an I/O thread, after each of whose turns the biased thread gets its bias back. */
void lock_keep_bias(void);

/* The rest are for a waiting thread, which holds the lock. */

/* Gives up the lock, however often the caller has taken it, and returns that depth. */
unsigned lock_suspend(void);
void lock_resume(unsigned depth);
void lock_wake_sleepers(void) NOINLINE;
/* If another thread wants the lock, lets it have it first. */
void lock_yield(void) NOINLINE;
/* If another thread polls, sleeps as a follower and returns true. The sleep lasts until a wake-up,
 * or for `milliseconds` unless that is -1. Other threads ask `may_have_ended` whether to wake it.
 */
bool lock_sleep_as_follower(int milliseconds, bool (*may_have_ended)(const void *wait),
                            const void *wait);
/* Calls poll() as the poller. `watched` must have room for one more. Returns 0 or -errno. */
int lock_sleep_as_poller(struct pollfd *watched, int count, int milliseconds);

/* For the progress thread */

/* Call it first. The eventfd is the one that ends the thread's sleeps. */
void lock_become_progress_thread(int eventfd);
/* Whether one of the program's threads is asleep on the transports. It needs no lock. */
bool lock_has_poller(void);
/* Gives up the lock, and sleeps until an event, for `timeout` unless that is NULL, or until another
 * thread takes the lock. If one has, this returns false. Otherwise it takes the lock again. */
bool lock_sleep_until_wanted(struct pollfd *watched, int count, const struct timespec *timeout);
