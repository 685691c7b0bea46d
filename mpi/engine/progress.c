#include "mpi/engine/progress.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>

#include "mpi/core/lock.h"
#include "mpi/core/runtime.h"
#include "mpi/engine/address_wait.h"
#include "mpi/engine/gpu_transfer.h"
#include "mpi/engine/progress_thread.h"
#include "mpi/engine/protocol.h"
#include "mpi/engine/rendezvous.h"
#include "mpi/engine/unexpected.h"

enum {
    POLLS_PER_CLOCK_READING = 16,
    /* Even on a host with enough CPUs, the scheduler may have put the peer on this rank's CPU. */
    YIELD_EVERY_NS = 20000,
    /* A process that gives the CPU back within this time was answering us, and not computing. */
    SHORT_TURN_NS = 200000,
    /* On an oversubscribed host, letting the peer run is much cheaper than being woken by it. */
    YIELDS_BEFORE_SLEEP = 32,
    POLLS_PER_TEST = 256,
    NAP_NS = 50000,
    BESIDE_POLLER_MS = 10,
};

/* The last yield let another process run briefly, which was probably the peer. While that is so,
 * spinning only delays it. This describes the process's CPU, so it is not part of an engine. */
static bool shares_cpu;

static inline bool poll_once(struct engine *engine, bool is_program)
{
    protocol_end_burst(engine);
    bool moved = transport_set_poll(&engine->transports);
    if (UNLIKELY(engine->gpu_transfers.first))
        moved |= gpu_transfer_poll_all(engine);
    if (UNLIKELY(engine->pulls.first)) {
        rendezvous_pull(engine, is_program && !engine->is_oversubscribed);
        moved = true;
    }
    if (UNLIKELY(engine->unexpected.to_prefetch.first))
        moved |= unexpected_start_prefetches(engine);
    if (UNLIKELY(engine->transports.awaiting_address.first))
        moved |= address_wait_poll(engine);
    moved |= request_advance_ready(engine, is_program);
    return peer_flush_all(engine) || moved;
}

bool progress_poll(struct engine *engine)
{
    bool moved = poll_once(engine, true);
    progress_thread_note_poll(engine); /* afterwards, since a poll may outlast the thread's nap */
    return moved;
}

bool progress_poll_in_background(struct engine *engine)
{
    return poll_once(engine, false);
}

bool progress_catch_up(struct engine *engine)
{
    int polls = 0;
    while (polls < POLLS_PER_TEST && progress_poll(engine))
        polls++;
    return polls > 0;
}

NOINLINE void progress_test(struct engine *engine)
{
    if (progress_catch_up(engine))
        return;
    transport_set_check_loss(&engine->transports);
    wait_state_note_test(engine);
    if (engine->is_oversubscribed)
        sched_yield(); /* the program is probably testing in a loop */
    if (lock_is_shared())
        lock_yield();
}

/* Sleeping */

void progress_nap(long nanoseconds)
{
    lock_leave();
    nanosleep(&(struct timespec){ .tv_nsec = nanoseconds }, NULL); /* a signal may cut it short */
    lock_enter();
}

/* Returns false if a transport has kept the thread awake. */
static bool sleep_for(struct engine *engine, const struct wait_state *wait, int fd,
                      int milliseconds)
{
    if (UNLIKELY(engine->gpu_transfers.first)) { /* a GPU has no descriptor to wake us with */
        transport_set_check_loss(&engine->transports);
        progress_nap(NAP_NS);
        return true;
    }
    if (lock_sleep_as_follower(milliseconds, wait_state_may_have_ended, wait))
        return true;
    struct pollfd watched[TRANSPORT_SET_MAX + 2]; /* with `fd`, and one for the lock */
    int timeout = transport_set_check_loss(&engine->transports);
    if (timeout < 0 || (milliseconds >= 0 && milliseconds < timeout))
        timeout = milliseconds;
    int rc = transport_set_arm(&engine->transports, watched, &timeout);
    if (rc >= 0) {
        watched[rc] = (struct pollfd){ .fd = fd, .events = POLLIN };
        rc = lock_sleep_as_poller(watched, rc + 1, timeout);
    }
    if (rc == -EAGAIN)
        sched_yield(); /* the work may be a frame that a peer on this CPU is still writing */
    else if (rc < 0 && rc != -EINTR)
        message_fatal("cannot wait for messages: %s", strerror(-rc));
    return rc != -EAGAIN;
}

void progress_sleep(struct engine *engine, int fd, int milliseconds)
{
    sleep_for(engine, &(struct wait_state){ 0 }, fd, milliseconds);
}

/* A follower would not notice the descriptor, so beside a poller this thread sleeps by itself. It
 * looks now and then whether that one has left. */
void progress_await(struct engine *engine, int fd, int milliseconds)
{
    const char *call = runtime_call;
    wait_state_show_call(engine);
    engine->work_in_flight++;
    if (progress_poll(engine)) {
        lock_wake_sleepers();
        lock_yield();
    } else if (lock_has_poller()) {
        unsigned depth = lock_suspend();
        (void)poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, /* the caller tries again */
                   milliseconds < 0 || milliseconds > BESIDE_POLLER_MS ? BESIDE_POLLER_MS
                                                                       : milliseconds);
        lock_resume(depth);
    } else {
        progress_sleep(engine, fd, milliseconds);
    }
    engine->work_in_flight--;
    wait_state_hide(engine);
    runtime_call = call;
}

/* Waiting */

NOINLINE static void sleep_in_wait(struct engine *engine, struct progress_waiter *waiter)
{
    waiter->state.may_end_unaided = waiter->naps && !waiter->awaits_unlock;
    int timeout = wait_state_before_sleep(engine, &waiter->state);
    waiter->stops_spinning = false;
    if (waiter->naps) {
        transport_set_check_loss(&engine->transports);
        progress_nap(NAP_NS);
    } else if (!sleep_for(engine, &waiter->state, -1, timeout)) {
        return;
    }
    engine_counts.sleeps++;
}

/* The kernel counts a yield as an involuntary switch only if another process really ran. */
static void yield_and_detect_sharing(int64_t now)
{
    static long switches;
    struct rusage usage;
    sched_yield();
    bool has_switched = getrusage(RUSAGE_THREAD, &usage) == 0 && usage.ru_nivcsw != switches;
    switches = has_switched ? usage.ru_nivcsw : switches;
    shares_cpu = has_switched && now_ns() - now < SHORT_TURN_NS;
}

NOINLINE static void spin_or_sleep(struct engine *engine, struct progress_waiter *waiter)
{
    int64_t now = now_ns();
    if (!waiter->sleep_at) {
        waiter->sleep_at = now + engine->spin_ns;
        waiter->yield_at = now + YIELD_EVERY_NS;
    }
    if (now >= waiter->sleep_at) {
        sleep_in_wait(engine, waiter);
    } else if (now >= waiter->yield_at || shares_cpu) {
        yield_and_detect_sharing(now);
        waiter->yield_at = now + YIELD_EVERY_NS;
    }
}

static inline void poll_or_idle(struct engine *engine, struct progress_waiter *waiter)
{
    if (progress_poll(engine)) {
        waiter->idle_polls = 0;
        waiter->sleep_at = 0;
        return;
    }
    waiter->idle_polls++;
    if (!engine->is_oversubscribed && !UNLIKELY(waiter->stops_spinning)) {
        if (shares_cpu || waiter->idle_polls % POLLS_PER_CLOCK_READING == 0)
            spin_or_sleep(engine, waiter);
    } else if (waiter->idle_polls <= YIELDS_BEFORE_SLEEP && !waiter->stops_spinning) {
        sched_yield();
    } else {
        sleep_in_wait(engine, waiter);
    }
}

/* Each message that a wait moves starts its spin again. So a long wait would spin for ever beside
 * another thread's short ones, and take turns with them at the lock. */
NOINLINE static void note_other_waits(const struct engine *engine, struct progress_waiter *waiter)
{
    static uintptr_t last_thread;
    if (last_thread == lock_this_thread())
        return;
    last_thread = lock_this_thread();
    int64_t now = now_ns();
    waiter->shared_since = waiter->shared_since ? waiter->shared_since : now;
    waiter->stops_spinning = now - waiter->shared_since > engine->spin_ns;
}

FLATTEN NOINLINE void progress_wait(struct engine *engine, struct progress_waiter *waiter)
{
    const char *call = runtime_call; /* callbacks and other threads overwrite it meanwhile */
    /* Only the caller knows whether the wait goes on after this step. So a long wait is shown
     * during each step, and hidden again before we return. */
    if (UNLIKELY(waiter->state.is_shown))
        wait_state_show_again(engine);
    poll_or_idle(engine, waiter);
    if (lock_is_shared()) {
        note_other_waits(engine, waiter);
        /* This thread has just done something, which other threads may be waiting for. */
        if (waiter->idle_polls <= 1)
            lock_wake_sleepers();
        /* Another thread may complete our request here. This comes last, so that the caller looks
         * at the request again before we can next sleep. */
        lock_yield();
    }
    if (UNLIKELY(waiter->state.is_shown))
        wait_state_hide(engine);
    runtime_call = call;
}

void progress_until(const struct request *request, const void *owner)
{
    struct engine *engine = request->engine;
    protocol_end_burst(engine);
    if (request->done)
        return;
    for (struct progress_waiter waiter = { .state = { .request = request, .owner = owner } };
         !request->done;)
        progress_wait(engine, &waiter);
}
