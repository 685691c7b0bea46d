#include "mpi/core/lock.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/message.h"
#include "mpi/core/error.h"

/* A thread spins for the lock this often, and then blocks. It never calls sched_yield, which on a
 * busy machine would give away a whole time slice. */
enum { TRIES_BEFORE_BLOCKING = 200 };

/* A process has one lock, since it also guards what no engine owns, such as the handles. */

atomic_bool lock_has_users;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool is_held;    /* false in a call that began before the lock came on */
static atomic_int contenders;         /* threads that are waiting for the mutex */
static atomic_uint contenders_served; /* rises when one gets it; a futex for lock_yield */
static atomic_int sleeping_yielders;  /* threads that sleep on that futex */
static atomic_uint follower_wakeups;  /* the futex that followers sleep on */

/* The mutex guards the rest. */
static int users;
static const bool *last_holder; /* the address of its is_held, which identifies a thread */
static unsigned handovers;
static int poller_eventfd = -1;
static bool has_poller, has_woken_poller, has_followers;

/* `rc` is 0, an errno, or -1 with errno set. */
static void must_succeed(int rc, const char *what)
{
    if (rc != 0)
        message_fatal("%s: %s", what, strerror(rc < 0 ? errno : rc));
}

static void futex_wait(atomic_uint *counter, unsigned value, int milliseconds)
{
    struct timespec limit = { milliseconds / 1000, milliseconds % 1000 * NS_PER_MS };
    if (syscall(SYS_futex, counter, FUTEX_WAIT_PRIVATE, value, milliseconds < 0 ? NULL : &limit,
                NULL, 0) < 0 &&
        errno != EAGAIN && errno != EINTR && errno != ETIMEDOUT)
        must_succeed(errno, "cannot sleep");
}

static void futex_wake_all(atomic_uint *counter)
{
    if (syscall(SYS_futex, counter, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0) < 0)
        must_succeed(errno, "cannot wake threads");
}

/* Taking and releasing the mutex */

static void contend(void)
{
    contenders++;
    int tries = 0;
    while (tries < TRIES_BEFORE_BLOCKING && pthread_mutex_trylock(&mutex) != 0)
        tries++;
    if (tries == TRIES_BEFORE_BLOCKING)
        must_succeed(pthread_mutex_lock(&mutex), "cannot take the library's lock");
    contenders--;
    contenders_served++;
    if (sleeping_yielders > 0)
        futex_wake_all(&contenders_served);
}

static void acquire(void)
{
    ASSERT(!is_held);
    if (pthread_mutex_trylock(&mutex) != 0)
        contend();
    is_held = true;
    handovers += last_holder != &is_held;
    last_holder = &is_held;
}

static void release(void)
{
    ASSERT(is_held);
    is_held = false;
    must_succeed(pthread_mutex_unlock(&mutex), "cannot give up the library's lock");
}

/* Any thread may make a call such as MPI_Initialized, and the last user may go while that thread
 * waits here. Its lock_leave would then do nothing, so it must not keep the mutex. */
void lock_enter_slowly(void)
{
    acquire();
    if (!lock_has_users)
        release();
}

void lock_leave_slowly(void)
{
    if (!is_held)
        return;
    lock_wake_sleepers();
    release();
}

int lock_add_user(void)
{
    if (users == 0) {
        if ((poller_eventfd = eventfd(0, EFD_CLOEXEC)) < 0)
            return error_set(MPI_ERR_OTHER, "cannot prepare for threads: %s", strerror(errno));
        acquire();
        lock_has_users = true;
    }
    users++;
    return MPI_SUCCESS;
}

void lock_remove_user(void)
{
    ASSERT(users > 0);
    if (--users > 0)
        return;
    close(poller_eventfd);
    lock_has_users = false;
    release();
}

unsigned lock_handovers(void)
{
    return handovers;
}

void lock_yield(void)
{
    if (contenders == 0)
        return;
    unsigned before = contenders_served;
    release();
    for (int tries = 0; tries < TRIES_BEFORE_BLOCKING && contenders_served == before; tries++)
        continue;
    sleeping_yielders++;
    while (contenders_served == before)
        futex_wait(&contenders_served, before, -1);
    sleeping_yielders--;
    acquire();
}

/* Sleeping and waking */

static void wake_poller(void)
{
    if (has_poller && !has_woken_poller)
        must_succeed(eventfd_write(poller_eventfd, 1), "cannot wake a thread");
    has_woken_poller = has_poller;
}

void lock_wake_sleepers(void)
{
    ASSERT(is_held);
    wake_poller();
    if (!has_followers)
        return;
    has_followers = false;
    follower_wakeups++;
    futex_wake_all(&follower_wakeups);
}

bool lock_sleep_as_follower(int milliseconds)
{
    if (!has_poller)
        return false;
    /* This thread has polled since the poller armed the transports, which may have disarmed them.
     * The poller must arm them again, or it might sleep through a message. */
    wake_poller();
    has_followers = true;
    unsigned before = follower_wakeups;
    release();
    futex_wait(&follower_wakeups, before, milliseconds);
    acquire();
    return true;
}

int lock_sleep_as_poller(struct pollfd *watched, int count, int milliseconds)
{
    ASSERT(!has_poller);
    watched[count] = (struct pollfd){ .fd = poller_eventfd, .events = POLLIN };
    has_poller = true;
    release();
    int rc = poll(watched, (nfds_t)count + 1, milliseconds) < 0 ? -errno : 0;
    acquire();
    if (has_woken_poller)
        must_succeed(eventfd_read(poller_eventfd, &(eventfd_t){ 0 }), "cannot wake");
    has_poller = has_woken_poller = false;
    return rc;
}
