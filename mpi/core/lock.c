#include "mpi/core/lock.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/list.h"
#include "common/message.h"
#include "common/procfs.h"
#include "mpi/core/error.h"

/* A thread spins for the lock this often, and then blocks. It never calls sched_yield, which on a
 * busy machine would give away a whole time slice. */
enum { TRIES_BEFORE_BLOCKING = 200 };
enum { LEADER_NAP_NS = 100000 };

struct follower {
    struct list_node node;
    uintptr_t thread;
    atomic_uint is_woken; /* the futex that it sleeps on */
    bool (*may_have_ended)(const void *wait);
    const void *wait;
};

/* A process has one lock, since it also guards what no engine owns, such as the handles. */

struct lock_bias lock_bias = { .is_shared = true };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
/* It is raised before the mutex is taken and lowered after it is released, so that a signal handler
 * never waits for its own thread. */
static _Thread_local unsigned mutex_depth;
static _Thread_local bool keeps_bias; /* this thread is one of the library's own */
static atomic_int contenders;         /* threads that are waiting for the lock */
static atomic_uint contenders_served; /* rises when one gets it; a futex for lock_yield */
static atomic_int sleeping_yielders;  /* threads that sleep on that futex */
static atomic_bool has_membarrier;
static _Atomic uintptr_t progress_thread;

/* The lock guards the stores to the rest. */
static uintptr_t deserves_bias;  /* the thread that started MPI, until another calls it; or 0 */
static _Atomic uintptr_t poller; /* a thread, or 0 */
static int poller_eventfd = -1, progress_eventfd = -1;
static bool has_woken_poller;
static bool other_has_polled; /* than the leader, since that last slept */
static struct list followers; /* those that nobody has woken yet, the newest last */
static uintptr_t leader;      /* a thread, or 0 */
static atomic_bool progress_thread_sleeps;

/* `rc` is 0, an errno, or -1 with errno set. */
static void must_succeed(int rc, const char *what)
{
    if (rc != 0)
        message_fatal("%s: %s", what, strerror(rc < 0 ? errno : rc));
}

static void futex_wait(atomic_uint *counter, unsigned value, int64_t nanoseconds)
{
    struct timespec limit = { nanoseconds / NS_PER_SECOND, nanoseconds % NS_PER_SECOND };
    if (syscall(SYS_futex, counter, FUTEX_WAIT_PRIVATE, value, nanoseconds < 0 ? NULL : &limit,
                NULL, 0) < 0 &&
        errno != EAGAIN && errno != EINTR && errno != ETIMEDOUT)
        must_succeed(errno, "cannot sleep");
}

static void futex_wake_all(atomic_uint *counter)
{
    if (syscall(SYS_futex, counter, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0) < 0)
        must_succeed(errno, "cannot wake threads");
}

static int membarrier(int command)
{
    return (int)syscall(SYS_membarrier, command, 0, 0);
}

static void wake_follower(struct follower *follower)
{
    list_remove(&followers, &follower->node);
    follower->is_woken = true;
    futex_wake_all(&follower->is_woken);
}

/* The newest follower takes over, so that threads that have long been idle stay asleep. */
static void stop_leading(void)
{
    if (leader && leader != lock_this_thread())
        return;
    struct follower *newest = (struct follower *)followers.last;
    leader = newest ? newest->thread : 0;
    if (newest)
        wake_follower(newest);
}

/* Taking and releasing the lock */

static void stop_contending(void)
{
    contenders--;
    contenders_served++;
    if (sleeping_yielders > 0)
        futex_wake_all(&contenders_served);
}

static void contend(void)
{
    contenders++;
    int tries = 0;
    while (tries < TRIES_BEFORE_BLOCKING && pthread_mutex_trylock(&mutex) != 0)
        tries++;
    if (tries == TRIES_BEFORE_BLOCKING)
        must_succeed(pthread_mutex_lock(&mutex), "cannot take the library's lock");
    stop_contending();
}

static void unlock_mutex(void)
{
    must_succeed(pthread_mutex_unlock(&mutex), "cannot give up the library's lock");
    mutex_depth = 0;
}

/* The caller holds the mutex. This waits until the biased thread is outside the library. */
static void revoke_bias(void)
{
    contenders++;
    lock_bias.is_shared = true;
    must_succeed(membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED), "membarrier");
    for (unsigned depth; (depth = lock_bias.depth) > 0;)
        futex_wait(&lock_bias.depth, depth, -1);
    stop_contending();
}

void lock_wake_revoker(void)
{
    futex_wake_all(&lock_bias.depth);
}

/* The caller holds the mutex, and from now on holds the lock by its bias instead. */
static void take_bias(void)
{
    lock_bias.depth = mutex_depth;
    lock_bias.thread = lock_this_thread();
    lock_bias.is_shared = false;
    unlock_mutex();
}

void lock_resume(unsigned depth)
{
    uintptr_t self = lock_this_thread();
    mutex_depth = depth;
    if (pthread_mutex_trylock(&mutex) != 0)
        contend();
    if (!lock_is_shared() && !lock_is_biased_to_caller())
        revoke_bias();
    if (self == progress_thread)
        return;
    if (progress_thread_sleeps) {
        progress_thread_sleeps = false;
        must_succeed(eventfd_write(progress_eventfd, 1), "cannot wake a thread");
    }
    if (self == deserves_bias && has_membarrier)
        take_bias();
    else if (deserves_bias && self != deserves_bias && !keeps_bias)
        lock_bias.thread = deserves_bias = 0;
}

static unsigned suspend(void)
{
    bool is_biased = lock_is_biased_to_caller();
    unsigned depth = is_biased ? lock_bias.depth : mutex_depth;
    ASSERT(depth > 0);
    if (!is_biased) {
        unlock_mutex();
        return depth;
    }
    lock_bias.depth = 0;
    if (lock_is_shared())
        lock_wake_revoker();
    return depth;
}

unsigned lock_suspend(void)
{
    stop_leading();
    return suspend();
}

/* The biased thread has raised its depth, and found that another thread has or wants the lock. */
void lock_back_off(void)
{
    if (lock_bias.depth > 1) /* it had the lock already */
        return;
    lock_bias.depth = 0;
    lock_wake_revoker();
    if (mutex_depth > 0) /* this is a signal handler, and its thread is in lock_resume */
        lock_bias.depth = 1;
    else
        lock_resume(1);
}

void lock_enter_slowly(void)
{
    if (mutex_depth > 0)
        mutex_depth++;
    else
        lock_resume(1);
}

void lock_leave_slowly(void)
{
    ASSERT(mutex_depth > 0);
    if (mutex_depth > 1) {
        mutex_depth--;
    } else {
        lock_wake_sleepers();
        stop_leading();
        unlock_mutex();
    }
}

void lock_yield(void)
{
    other_has_polled |= leader && leader != lock_this_thread();
    /* In this order, since a contender may be served only while we hold the lock by its bias. */
    unsigned before = contenders_served;
    if (contenders == 0)
        return;
    unsigned depth = suspend();
    for (int tries = 0; tries < TRIES_BEFORE_BLOCKING && contenders_served == before; tries++)
        continue;
    sleeping_yielders++;
    while (contenders_served == before)
        futex_wait(&contenders_served, before, -1);
    sleeping_yielders--;
    lock_resume(depth);
}

/* Starting */

/* A child has only the thread that forked, so no other will ever release the lock or wake up. */
static void reset_in_child(void)
{
    if (mutex_depth == 0)
        mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    if (!lock_is_biased_to_caller())
        lock_bias.depth = 0;
    contenders = sleeping_yielders = 0;
    poller = leader = 0;
    followers = (struct list){ 0 };
    progress_thread_sleeps = false;
}

void lock_allow_bias(void)
{
    if (!has_membarrier)
        has_membarrier = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0;
}

void lock_keep_bias(void)
{
    keeps_bias = true;
}

int lock_prepare(void)
{
    if (poller_eventfd >= 0)
        return MPI_SUCCESS;
    int rc = (poller_eventfd = eventfd(0, EFD_CLOEXEC)) < 0
                 ? errno
                 : pthread_atfork(NULL, NULL, reset_in_child);
    if (rc != 0)
        return error_set(MPI_ERR_OTHER, "cannot prepare for threads: %s", strerror(rc));
    deserves_bias = lock_this_thread();
    if (procfs_own_thread_count() == 1)
        lock_allow_bias();
    return MPI_SUCCESS;
}

/* Sleeping and waking */

static void wake_poller(void)
{
    if (poller && !has_woken_poller)
        must_succeed(eventfd_write(poller_eventfd, 1), "cannot wake a thread");
    has_woken_poller = poller;
}

void lock_wake_sleepers(void)
{
    wake_poller();
    LIST_EACH (node, &followers) {
        struct follower *follower = (struct follower *)node;
        if (follower->may_have_ended(follower->wait))
            wake_follower(follower);
    }
}

bool lock_sleep_as_follower(int milliseconds, bool (*may_have_ended)(const void *wait),
                            const void *wait)
{
    int64_t nanoseconds = milliseconds * NS_PER_MS;
    bool naps = other_has_polled && leader == lock_this_thread() && !poller && milliseconds;
    if (naps) {
        nanoseconds = LEADER_NAP_NS;
        other_has_polled = false;
    } else if (!poller || poller == lock_this_thread()) {
        return false; /* in the second case a signal handler takes its own thread's place */
    }
    /* This thread has polled since the poller armed the transports, which may have disarmed them.
     * The poller must arm them again, or it might sleep through a message. */
    wake_poller();
    struct follower self = { .thread = lock_this_thread(), .may_have_ended = may_have_ended, wait };
    list_append(&followers, &self.node);
    unsigned depth = suspend();
    futex_wait(&self.is_woken, false, nanoseconds);
    lock_resume(depth);
    if (!self.is_woken)
        list_remove(&followers, &self.node);
    return true;
}

int lock_sleep_as_poller(struct pollfd *watched, int count, int milliseconds)
{
    watched[count] = (struct pollfd){ .fd = poller_eventfd, .events = POLLIN };
    poller = leader = lock_this_thread();
    other_has_polled = false;
    unsigned depth = suspend();
    int rc = poll(watched, (nfds_t)count + 1, milliseconds) < 0 ? -errno : 0;
    lock_resume(depth);
    if (has_woken_poller)
        must_succeed(eventfd_read(poller_eventfd, &(eventfd_t){ 0 }), "cannot wake");
    poller = 0;
    has_woken_poller = false;
    return rc;
}

/* The progress thread */

void lock_become_progress_thread(int eventfd)
{
    progress_eventfd = eventfd;
    progress_thread = eventfd < 0 ? 0 : lock_this_thread();
}

bool lock_has_poller(void)
{
    return poller;
}

bool lock_sleep_until_wanted(struct pollfd *watched, int count, const struct timespec *timeout)
{
    progress_thread_sleeps = true;
    unsigned depth = suspend();
    if (ppoll(watched, (nfds_t)count, timeout, NULL) < 0 && errno != EINTR)
        must_succeed(errno, "cannot wait for messages");
    if (!progress_thread_sleeps)
        return false;
    lock_resume(depth);
    progress_thread_sleeps = false;
    return true;
}
