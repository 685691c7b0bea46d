#include "mpi/engine/progress_thread.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "common/procfs.h"
#include "common/settings.h"
#include "mpi/core/error.h"
#include "mpi/core/lock.h"
#include "mpi/engine/progress.h"

enum {
    /* It takes up to two naps to see that the program has left. */
    SHORTEST_NAP_NS = 900000,
    BUSY_NAP_NS = 4000000,
    LONGEST_NAP_NS = 16000000,
    NAPS_PER_QUIET_TIME = 8,
    /* For work that has no descriptor to wait on, such as a GPU's. It doubles up to a short nap. */
    FIRST_RETRY_NS = 20000,
    /* A job that ends sooner would not gain what lock_allow_bias may cost. */
    ALLOW_BIAS_AFTER_NS = 100000000,
    LAST_THREAD_CHECK_NS = 200000000,
    STACK_SIZE = 8 << 20,
};

/* The libraries beneath the transports end their own work at exit, so the thread must not be in
 * them then. It holds this mutex while it may be. */
static pthread_mutex_t working = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool is_progress_thread; /* a fault's handler may call exit there */
static atomic_bool is_exiting;
static pid_t own_process; /* a forked child has no thread; 0 until one is first started */

static void stop_working_at_exit(void)
{
    is_exiting = true;
    if (getpid() == own_process && !is_progress_thread && pthread_mutex_lock(&working) == 0)
        (void)pthread_mutex_unlock(&working); /* cannot fail for its holder */
}

static bool goes_on(const struct progress_thread *thread)
{
    return !thread->is_stopping && !is_exiting;
}

static struct timespec timespec_of(int64_t nanoseconds)
{
    return (struct timespec){ nanoseconds / NS_PER_SECOND, nanoseconds % NS_PER_SECOND };
}

static void wake(const struct progress_thread *thread)
{
    if (eventfd_write(thread->eventfd, 1) < 0)
        message_fatal("cannot wake a thread: %s", strerror(errno));
}

/* A timerfd is read just as an eventfd is. */
static void forget_wakeups(const struct pollfd *watched)
{
    if (watched->revents && eventfd_read(watched->fd, &(eventfd_t){ 0 }) < 0 && errno != EAGAIN)
        message_fatal("cannot wake: %s", strerror(errno));
}

/* A process lives as long as any of its threads, and this one must not keep it alive. The program's
 * threads cannot all have exited before the one that started this has, so only then do we look. */

static pthread_key_t starter_key;
static atomic_bool starter_has_exited;

static void on_starter_exit(void *unused)
{
    lock_enter(); /* which ends the progress thread's sleep */
    starter_has_exited = true;
    lock_leave();
}

/* The first thread is counted even after its exit. */
static bool is_last_thread(void)
{
    return starter_has_exited && procfs_own_thread_count() == 2 &&
           procfs_status(getpid()).is_ending;
}

/* Napping */

/* The longest nap that may follow a notice. Where ranks share CPUs, so do their threads' wake-ups,
 * and longer naps keep the total the same. */
static int64_t longest_nap(const struct engine *engine, enum progress_notice notice)
{
    static const int64_t longest[] = { SHORTEST_NAP_NS, BUSY_NAP_NS, LONGEST_NAP_NS };
    return longest[engine->progress_thread.windows ? PROGRESS_URGENT : notice] *
           engine->ranks_per_cpu;
}

void progress_thread_shorten_nap(struct engine *engine, enum progress_notice notice)
{
    engine->progress_thread.notice = notice;
    if (engine->progress_thread.nap_ns > longest_nap(engine, notice))
        wake(&engine->progress_thread);
}

void progress_thread_watch_burst(struct transport_user *user)
{
    struct itimerspec when = { .it_value = timespec_of(2 * (int64_t)TRANSPORT_HOLD_NS) };
    if (timerfd_settime(engine_of_user(user)->progress_thread.burst_timer, 0, &when, NULL) < 0)
        message_fatal("cannot set a timer: %s", strerror(errno));
}

/* A nap grows with the time since the thread was last needed. It is needed when it finds work, and
 * perhaps when the program starts its first operation for some time. */
static int64_t nap_length(const struct engine *engine, int64_t now)
{
    const struct progress_thread *thread = &engine->progress_thread;
    bool is_busy = now - thread->notified_at < LONGEST_NAP_NS;
    int64_t shortest = longest_nap(engine, PROGRESS_URGENT);
    int64_t longest = longest_nap(engine, is_busy ? PROGRESS_STARTED : PROGRESS_NO_NOTICE);
    int64_t length = (now - thread->needed_at) / NAPS_PER_QUIET_TIME;
    return length < shortest ? shortest : length > longest ? longest : length;
}

enum nap_end { NAP_ENDED, NAP_WAS_LONGEST, NAP_FOUND_BURST };

static enum nap_end nap(struct engine *engine)
{
    struct progress_thread *thread = &engine->progress_thread;
    int64_t now = now_ns();
    /* In this order, so that a notice is either seen here or finds the nap too long. */
    thread->nap_ns = nap_length(engine, now);
    enum progress_notice notice = atomic_exchange(&thread->notice, PROGRESS_NO_NOTICE);
    if (notice != PROGRESS_NO_NOTICE) {
        if (notice == PROGRESS_URGENT || now - thread->notified_at >= LONGEST_NAP_NS)
            thread->needed_at = now;
        thread->notified_at = now;
        thread->nap_ns = nap_length(engine, now);
    }
    int64_t length = thread->nap_ns;
    struct timespec timeout = timespec_of(length);
    struct pollfd watched[] = { { thread->eventfd, POLLIN, 0 },
                                { thread->burst_timer, POLLIN, 0 } };
    int rc = ppoll(watched, COUNT_OF(watched), &timeout, NULL);
    if (rc < 0 && errno != EINTR)
        message_fatal("cannot sleep: %s", strerror(errno));
    forget_wakeups(&watched[0]);
    forget_wakeups(&watched[1]);
    if (watched[1].revents && engine->bursting)
        return NAP_FOUND_BURST;
    return rc == 0 && length == longest_nap(engine, PROGRESS_NO_NOTICE) ? NAP_WAS_LONGEST
                                                                        : NAP_ENDED;
}

/* Taking over */

/* What the thread is to sleep on, besides its eventfd. */
struct sleep {
    struct pollfd watched[TRANSPORT_SET_MAX + 1];
    int count;
    int64_t timeout_ns; /* or -1 */
};

static void prepare_sleep(struct engine *engine, struct sleep *sleep, int64_t retry_ns)
{
    int milliseconds = -1;
    int rc = transport_set_arm(&engine->transports, sleep->watched, &milliseconds);
    if (rc < 0 && rc != -EAGAIN)
        message_fatal("cannot wait for messages: %s", strerror(-rc));
    sleep->count = rc < 0 ? 0 : rc;
    sleep->timeout_ns = milliseconds < 0 ? -1 : milliseconds * NS_PER_MS;
    if (rc < 0 || engine->gpu_transfers.first)
        sleep->timeout_ns = retry_ns;
}

/* Returns true if something moved, and otherwise fills in the sleep. While the program is asleep on
 * the transports, they are left to it. */
static bool poll_or_prepare(struct engine *engine, struct sleep *sleep, int64_t retry_ns)
{
    *sleep = (struct sleep){ .timeout_ns = -1 };
    if (lock_has_poller() || pthread_mutex_lock(&working) != 0)
        return false;
    if (fp_mode_get() != engine->progress_thread.fp_mode)
        fp_mode_set(engine->progress_thread.fp_mode);
    engine->user.program_is_away = true;
    bool moved = !is_exiting && progress_poll_in_background(engine);
    if (!moved && !is_exiting)
        prepare_sleep(engine, sleep, retry_ns);
    engine->user.program_is_away = false;
    (void)pthread_mutex_unlock(&working); /* cannot fail for its holder */
    return moved;
}

static void take_over(struct engine *engine)
{
    struct progress_thread *thread = &engine->progress_thread;
    struct sleep sleep;
    lock_enter();
    for (int64_t retry_ns = FIRST_RETRY_NS; goes_on(thread) && !thread->program_has_polled;) {
        if (poll_or_prepare(engine, &sleep, retry_ns)) {
            thread->needed_at = now_ns();
            retry_ns = FIRST_RETRY_NS;
            lock_wake_sleepers();
            lock_yield();
            continue;
        }
        retry_ns = 2 * retry_ns < SHORTEST_NAP_NS ? 2 * retry_ns : SHORTEST_NAP_NS;
        if (starter_has_exited && (sleep.timeout_ns < 0 || sleep.timeout_ns > LAST_THREAD_CHECK_NS))
            sleep.timeout_ns = LAST_THREAD_CHECK_NS;
        struct timespec timeout = timespec_of(sleep.timeout_ns);
        struct pollfd *own = &sleep.watched[sleep.count];
        *own = (struct pollfd){ .fd = thread->eventfd, .events = POLLIN };
        bool has_lock = lock_sleep_until_wanted(sleep.watched, sleep.count + 1,
                                                sleep.timeout_ns < 0 ? NULL : &timeout);
        forget_wakeups(own);
        if (!has_lock)
            return;
        if (is_last_thread()) /* when this one returns, the process exits */
            thread->is_stopping = true;
    }
    lock_leave();
}

static void *run(void *argument)
{
    struct engine *engine = argument;
    struct progress_thread *thread = &engine->progress_thread;
    (void)pthread_setname_np(pthread_self(), "muster-progress"); /* only for tools to show */
    is_progress_thread = true;
    thread->tid = (pid_t)syscall(SYS_gettid);
    lock_become_progress_thread(thread->eventfd);
    int64_t polled_at = now_ns(), allow_bias_at = polled_at + ALLOW_BIAS_AFTER_NS;
    while (goes_on(thread)) {
        enum nap_end end = nap(engine);
        int64_t now = now_ns();
        /* A program that is still starting operations will probably wait for them soon. */
        bool is_starting = thread->notice != PROGRESS_NO_NOTICE && now - polled_at < BUSY_NAP_NS;
        /* Parking behind a sleeping program adds a system call to its wake-up, so that waits. */
        bool has_polled = atomic_exchange(&thread->program_has_polled, false);
        bool is_away =
            !has_polled && !is_starting && (end == NAP_WAS_LONGEST || !lock_has_poller());
        if (is_away || end == NAP_FOUND_BURST) {
            take_over(engine);
            polled_at = now_ns();
        } else if (has_polled) {
            polled_at = now;
        } else if (lock_has_poller()) { /* it has slept through a whole nap, and needs no help */
            thread->needed_at = 0;
        }
        if (now > allow_bias_at && goes_on(thread)) {
            lock_allow_bias();
            allow_bias_at = INT64_MAX;
        }
    }
    lock_become_progress_thread(-1);
    return NULL;
}

/* Starting and stopping. The functions that return an int return an errno. */

/* `ulimit -s` may give a default stack that is too small or too large, but a program with much
 * thread-local data needs that default. */
static int create_with_stack(pthread_t *id, void *(*body)(void *), void *argument)
{
    pthread_attr_t attributes;
    int rc = pthread_attr_init(&attributes);
    if (rc != 0)
        return rc;
    if (pthread_attr_setstacksize(&attributes, STACK_SIZE) ||
        pthread_create(id, &attributes, body, argument))
        rc = pthread_create(id, NULL, body, argument);
    (void)pthread_attr_destroy(&attributes); /* cannot fail on Linux */
    return rc;
}

/* The thread inherits a mask that sends signals to the program's own threads. But a fault that is
 * blocked kills the process, whereas the program's handler might mend or report it. */
int progress_thread_create(pthread_t *id, void *(*body)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    sigdelset(&all, SIGFPE);
    int rc = pthread_sigmask(SIG_SETMASK, &all, &before);
    if (rc != 0)
        return rc;
    rc = create_with_stack(id, body, argument);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL); /* fails only if the first did */
    return rc;
}

static void close_descriptors(struct progress_thread *thread)
{
    thread->notice = PROGRESS_URGENT; /* so that nothing tries to wake it */
    close(thread->eventfd);
    if (thread->burst_timer >= 0)
        close(thread->burst_timer);
}

static int start(struct engine *engine)
{
    struct progress_thread *thread = &engine->progress_thread;
    if (thread->is_running)
        return 0;
    if (!own_process &&
        (atexit(stop_working_at_exit) || pthread_key_create(&starter_key, on_starter_exit)))
        return ENOMEM;
    own_process = getpid();
    if (pthread_setspecific(starter_key, &starter_key) != 0)
        return ENOMEM;
    progress_thread_note_fp_mode(engine);
    if ((thread->eventfd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return errno;
    thread->notice = PROGRESS_NO_NOTICE;
    thread->burst_timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    int rc = thread->burst_timer < 0 ? errno : progress_thread_create(&thread->id, run, engine);
    if (rc != 0) {
        close_descriptors(thread);
        return rc;
    }
    thread->is_running = engine->may_hold_bursts = true;
    return 0;
}

void progress_thread_start(struct engine *engine)
{
    int rc = setting_is_on(SETTING_PROGRESS_THREAD) ? start(engine) : 0;
    if (rc != 0)
        message("cannot start a thread (%s), so messages move only inside MPI calls", strerror(rc));
}

void progress_thread_stop(struct engine *engine)
{
    struct progress_thread *thread = &engine->progress_thread;
    engine->may_hold_bursts = false;
    thread->is_stopping = true;
    if (thread->is_running)
        wake(thread);
}

void progress_thread_join(struct engine *engine)
{
    struct progress_thread *thread = &engine->progress_thread;
    ASSERT(thread->is_stopping);
    if (!thread->is_running)
        return;
    thread->is_running = false;
    unsigned depth = lock_suspend();
    int rc = is_progress_thread ? 0 : pthread_join(thread->id, NULL); /* it may be running exit */
    if (rc != 0)
        message_fatal("cannot end a thread: %s", strerror(rc));
    lock_resume(depth);
    close_descriptors(thread);
}

int progress_thread_acquire(struct engine *engine)
{
    int rc = start(engine);
    if (rc != 0)
        return error_set(MPI_ERR_OTHER, "cannot start a thread: %s", strerror(rc));
    engine->progress_thread.windows++;
    progress_thread_note_fp_mode(engine);
    progress_thread_tell(engine, PROGRESS_URGENT);
    return MPI_SUCCESS;
}

void progress_thread_release(struct engine *engine)
{
    ASSERT(engine->progress_thread.windows > 0);
    engine->progress_thread.windows--;
}
