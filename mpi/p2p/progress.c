#include "mpi/p2p/progress.h"

#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "common/cpus.h"
#include "common/settings.h"
#include "common/text.h"
#include "mpi/core/lock.h"
#include "mpi/core/runtime.h"
#include "mpi/gpu/ferry.h"
#include "mpi/p2p/protocol.h"
#include "mpi/p2p/transports.h"

enum {
    POLLS_PER_CLOCK = 16,
    /* Even with CPUs enough, the scheduler may have put the peer behind this rank. */
    YIELD_EVERY_NS = 20000,
    /* Letting the peer run is much cheaper than sleeping and being woken by it. */
    CROWDED_YIELDS = 32,
    POLLS_PER_TEST = 256,
    NAP_NS = 50000,
};

static bool crowded; /* this host has more ranks than usable CPUs */
static int64_t spin_ns;

void progress_configure(const struct pmi_job *job)
{
    int neighbours = 0, cpus;
    for (int rank = 0; rank < job->size; rank++)
        neighbours += job->host_of[rank] == job->host_of[job->rank];
    if (!text_to_int(getenv(HOST_CPUS_VARIABLE), 1, INT_MAX, &cpus))
        cpus = neighbours > 1 ? cpus_usable() : 1;
    crowded = neighbours > cpus;
    spin_ns = setting_number(SETTING_SPIN_US) * 1000;
}

static inline bool poll_once(bool may_run_callbacks)
{
    bool moved = transports_progress();
    if (UNLIKELY(ferries_busy.first))
        moved |= ferries_poll();
    moved |= requests_advance(may_run_callbacks);
    return protocol_flush() || moved;
}

bool progress_poll(void)
{
    return poll_once(true);
}

bool progress_poll_as_helper(void)
{
    return poll_once(false);
}

void progress_nap(long nanoseconds)
{
    lock_leave();
    nanosleep(&(struct timespec){ .tv_nsec = nanoseconds }, NULL); /* a signal may cut it short */
    lock_enter();
}

void progress_sleep(int fd, int milliseconds)
{
    if (UNLIKELY(ferries_busy.first)) { /* a GPU has no descriptor to wake anyone with */
        transports_check_losses();
        progress_nap(NAP_NS);
        return;
    }
    if (lock_is_on() && lock_sleep_behind_watcher(milliseconds))
        return;
    struct pollfd watched[TRANSPORTS_MOST + 2];
    int patience = transports_check_losses();
    if (patience < 0 || (milliseconds >= 0 && milliseconds < patience))
        patience = milliseconds;
    int rc = transports_arm(watched, &patience);
    if (rc >= 0) {
        watched[rc] = (struct pollfd){ .fd = fd, .events = POLLIN };
        if (lock_is_on())
            rc = lock_watch(watched, rc + 1, patience);
        else
            rc = poll(watched, (nfds_t)rc + 1, patience) < 0 ? -errno : 0;
    }
    if (rc == -EAGAIN)
        sched_yield(); /* perhaps to a peer that is halfway through writing a frame */
    else if (rc < 0 && rc != -EINTR)
        message_fatal("cannot wait for messages: %s", strerror(-rc));
}

static void rest(struct idling *idling)
{
    int patience = stall_before_rest(&idling->awaited);
    if (idling->naps) {
        transports_check_losses();
        progress_nap(NAP_NS);
    } else {
        progress_sleep(-1, patience);
    }
}

static void spin(struct idling *idling)
{
    int64_t now = now_ns();
    if (idling->polls == POLLS_PER_CLOCK) {
        idling->sleep_at = now + spin_ns;
        idling->yield_at = now + YIELD_EVERY_NS;
    }
    if (now >= idling->sleep_at) {
        rest(idling);
    } else if (now >= idling->yield_at) {
        sched_yield();
        idling->yield_at = now + YIELD_EVERY_NS;
    }
}

static inline void wait_alone(struct idling *idling)
{
    if (progress_poll()) {
        idling->polls = 0;
        return;
    }
    idling->polls++;
    if (!crowded) {
        if (idling->polls % POLLS_PER_CLOCK == 0)
            spin(idling);
    } else if (idling->polls <= CROWDED_YIELDS) {
        sched_yield();
    } else {
        rest(idling);
    }
}

void progress_wait(struct idling *idling)
{
    const char *call = runtime_call; /* callbacks and other threads make calls of their own */
    if (UNLIKELY(idling->awaited.is_shown))
        stall_show_again();
    wait_alone(idling);
    if (lock_is_on()) {
        if (idling->polls <= 1) /* this thread has just done something */
            lock_wake_sleepers();
        lock_offer(); /* last, so that the caller looks again before it can sleep */
    }
    if (UNLIKELY(idling->awaited.is_shown)) /* only the caller knows whether the wait goes on */
        stall_hide();
    runtime_call = call;
}

void progress_until(const struct request *request, const void *owner)
{
    if (request->done)
        return;
    for (struct idling idling = { .awaited = { .request = request, .owner = owner } };
         !request->done;)
        progress_wait(&idling);
}

bool progress_catch_up(void)
{
    int polls = 0;
    while (polls < POLLS_PER_TEST && progress_poll())
        polls++;
    return polls > 0;
}

void progress_test(void)
{
    if (progress_catch_up())
        return;
    transports_check_losses();
    stall_note_poll();
    if (crowded)
        sched_yield(); /* the program is probably testing in a loop */
    if (lock_is_on())
        lock_offer();
}
