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

/* Waiting never yields, which on a busy machine gives away a whole time slice. */
enum { TRIES_BEFORE_BLOCKING = 200 };

atomic_bool lock_is_needed;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool is_held; /* a call may have begun before the lock came on */
static atomic_int contenders, offerers;
static atomic_uint handovers, wakings;

/* Under the mutex */
static int needs;
static const bool *last_holder;
static unsigned changes_of_hands;
static int bell = -1;
static bool has_watcher, has_rung, has_sleepers;

static void must(int rc, const char *what)
{
    if (rc != 0)
        message_fatal("%s: %s", what, strerror(rc < 0 ? errno : rc));
}

static void sleep_while(atomic_uint *counter, unsigned value, int milliseconds)
{
    struct timespec limit = { milliseconds / 1000, milliseconds % 1000 * NS_PER_MS };
    if (syscall(SYS_futex, counter, FUTEX_WAIT_PRIVATE, value, milliseconds < 0 ? NULL : &limit,
                NULL, 0) < 0)
        must(errno == EAGAIN || errno == EINTR || errno == ETIMEDOUT ? 0 : errno, "cannot sleep");
}

static void wake_all(atomic_uint *counter)
{
    must(syscall(SYS_futex, counter, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0) < 0 ? -1 : 0,
         "cannot wake threads");
}

static void contend(void)
{
    contenders++;
    int tries = 0;
    while (tries < TRIES_BEFORE_BLOCKING && pthread_mutex_trylock(&mutex) != 0)
        tries++;
    if (tries == TRIES_BEFORE_BLOCKING)
        must(pthread_mutex_lock(&mutex), "cannot take the library's lock");
    contenders--;
    handovers++;
    if (offerers > 0)
        wake_all(&handovers);
}

static void take(void)
{
    if (pthread_mutex_trylock(&mutex) != 0)
        contend();
    is_held = true;
    changes_of_hands += last_holder != &is_held;
    last_holder = &is_held;
}

unsigned lock_handovers(void)
{
    return changes_of_hands;
}

static void unlock(void)
{
    is_held = false;
    must(pthread_mutex_unlock(&mutex), "cannot give up the library's lock");
}

/* Any thread may call the likes of MPI_Initialized, and the need can end while it waits here. */
void lock_take(void)
{
    take();
    if (!lock_is_needed)
        unlock();
}

static void ring_for_watcher(void)
{
    if (has_watcher && !has_rung)
        must(eventfd_write(bell, 1), "cannot wake a thread");
    has_rung = has_watcher;
}

void lock_wake_sleepers(void)
{
    ring_for_watcher();
    if (!has_sleepers)
        return;
    has_sleepers = false;
    wakings++;
    wake_all(&wakings);
}

void lock_give(void)
{
    if (!is_held)
        return;
    lock_wake_sleepers();
    unlock();
}

int lock_add_user(void)
{
    if (needs == 0) {
        if ((bell = eventfd(0, EFD_CLOEXEC)) < 0)
            return error_set(MPI_ERR_OTHER, "cannot prepare for threads: %s", strerror(errno));
        take();
        lock_is_needed = true;
    }
    needs++;
    return MPI_SUCCESS;
}

void lock_remove_user(void)
{
    if (--needs > 0)
        return;
    close(bell);
    lock_is_needed = false;
    unlock();
}

void lock_yield(void)
{
    if (contenders == 0)
        return;
    unsigned before = handovers;
    unlock();
    for (int tries = 0; tries < TRIES_BEFORE_BLOCKING && handovers == before; tries++)
        continue;
    offerers++;
    while (handovers == before) /* a mutex alone is not fair */
        sleep_while(&handovers, before, -1);
    offerers--;
    take();
}

bool lock_sleep_as_follower(int milliseconds)
{
    if (!has_watcher)
        return false;
    ring_for_watcher(); /* this thread's polling has undone the watcher's preparations */
    has_sleepers = true;
    unsigned before = wakings;
    unlock();
    sleep_while(&wakings, before, milliseconds);
    take();
    return true;
}

int lock_sleep_as_poller(struct pollfd *watched, int count, int milliseconds)
{
    watched[count] = (struct pollfd){ .fd = bell, .events = POLLIN };
    has_watcher = true;
    unlock();
    int rc = poll(watched, (nfds_t)count + 1, milliseconds) < 0 ? -errno : 0;
    take();
    if (has_rung)
        must(eventfd_read(bell, &(eventfd_t){ 0 }), "cannot wake");
    has_watcher = has_rung = false;
    return rc;
}
