#include "mpi/engine/progress.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>

#include "common/settings.h"
#include "mpi/core/lock.h"
#include "mpi/core/runtime.h"
#include "mpi/engine/gpu_transfer.h"
#include "mpi/engine/oversubscription.h"
#include "mpi/engine/peer.h"
#include "mpi/engine/protocol.h"
#include "mpi/engine/transport_set.h"

enum {
    POLLS_PER_CLOCK = 16,
    /* Even with CPUs enough, the scheduler may have put the peer behind this rank. */
    YIELD_EVERY_NS = 20000,
    /* A process that keeps the CPU for longer is computing, and is not just answering. */
    SHORT_TURN_NS = 200000,
    /* Letting the peer run is much cheaper than sleeping and being woken by it. */
    CROWDED_YIELDS = 32,
    POLLS_PER_TEST = 256,
    NAP_NS = 50000,
};

static bool takes_turns; /* on one CPU, with a process that is probably the peer */
static int64_t spin_ns;

void progress_configure(void)
{
    spin_ns = setting_number(SETTING_SPIN_US) * 1000;
}

static inline bool poll_once(bool may_run_callbacks)
{
    protocol_end_burst();
    bool moved = transport_set_progress();
    if (UNLIKELY(gpu_transfers_busy.first))
        moved |= gpu_transfers_poll();
    moved |= requests_advance(may_run_callbacks);
    return peers_flush() || moved;
}

bool progress_poll(void)
{
    return poll_once(true);
}

bool progress_poll_without_callbacks(void)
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
    if (UNLIKELY(gpu_transfers_busy.first)) { /* a GPU has no descriptor to wake anyone with */
        transport_set_check_losses();
        progress_nap(NAP_NS);
        return;
    }
    if (lock_is_on() && lock_sleep_behind_watcher(milliseconds))
        return;
    struct pollfd watched[TRANSPORT_SET_MAX + 2];
    int patience = transport_set_check_losses();
    if (patience < 0 || (milliseconds >= 0 && milliseconds < patience))
        patience = milliseconds;
    int rc = transport_set_arm(watched, &patience);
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

NOINLINE static void rest(struct progress_waiter *waiter)
{
    int patience = wait_state_before_rest(&waiter->state);
    if (waiter->naps) {
        transport_set_check_losses();
        progress_nap(NAP_NS);
    } else {
        progress_sleep(-1, patience);
    }
}

static void yield(int64_t now)
{
    static long switches;
    struct rusage usage;
    sched_yield();
    bool has_switched = getrusage(RUSAGE_THREAD, &usage) == 0 && usage.ru_nivcsw != switches;
    switches = has_switched ? usage.ru_nivcsw : switches;
    takes_turns = has_switched && now_ns() - now < SHORT_TURN_NS;
}

NOINLINE static void spin(struct progress_waiter *waiter)
{
    int64_t now = now_ns();
    if (!waiter->sleep_at) {
        waiter->sleep_at = now + spin_ns;
        waiter->yield_at = now + YIELD_EVERY_NS;
    }
    if (now >= waiter->sleep_at) {
        rest(waiter);
    } else if (now >= waiter->yield_at || takes_turns) {
        yield(now);
        waiter->yield_at = now + YIELD_EVERY_NS;
    }
}

static inline void wait_alone(struct progress_waiter *waiter)
{
    if (progress_poll()) {
        waiter->polls = 0;
        waiter->sleep_at = 0;
        return;
    }
    waiter->polls++;
    if (!oversubscription_seen) {
        if (takes_turns || waiter->polls % POLLS_PER_CLOCK == 0)
            spin(waiter);
    } else if (waiter->polls <= CROWDED_YIELDS) {
        sched_yield();
    } else {
        rest(waiter);
    }
}

FLATTEN NOINLINE void progress_wait(struct progress_waiter *waiter)
{
    const char *call = runtime_call; /* callbacks and other threads make calls of their own */
    if (UNLIKELY(waiter->state.is_shown))
        wait_state_show_again();
    wait_alone(waiter);
    if (lock_is_on()) {
        if (waiter->polls <= 1) /* this thread has just done something */
            lock_wake_sleepers();
        lock_offer(); /* last, so that the caller looks again before it can sleep */
    }
    if (UNLIKELY(waiter->state.is_shown)) /* only the caller knows whether the wait goes on */
        wait_state_hide();
    runtime_call = call;
}

void progress_until(const struct request *request, const void *owner)
{
    protocol_end_burst();
    if (request->done)
        return;
    for (struct progress_waiter waiter = { .state = { .request = request, .owner = owner } };
         !request->done;)
        progress_wait(&waiter);
}

bool progress_catch_up(void)
{
    int polls = 0;
    while (polls < POLLS_PER_TEST && progress_poll())
        polls++;
    return polls > 0;
}

NOINLINE void progress_test(void)
{
    if (progress_catch_up())
        return;
    transport_set_check_losses();
    wait_state_note_poll();
    if (oversubscription_seen)
        sched_yield(); /* the program is probably testing in a loop */
    if (lock_is_on())
        lock_offer();
}
