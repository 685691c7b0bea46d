#include "mpi/engine/quiescence.h"

#include <sys/time.h>
#include <sys/wait.h>

#include "common/buffer.h"
#include "common/procfs.h"
#include "mpi/core/runtime.h"
#include "mpi/engine/peer.h"
#include "mpi/engine/unreceived.h"

/* The other threads are computing if together they use more than 1/BUSY_SHARE of a CPU. */
enum { BUSY_SHARE = 50 };

/* These are arrays of pid_t. */
static struct buffer earlier_threads, library_threads;
static int earlier_count; /* 0 if one of those threads could start another */

static bool is_listed(const struct buffer *threads, pid_t thread)
{
    for (size_t i = 0; i < buffer_length(threads) / sizeof thread; i++)
        if (((const pid_t *)buffer_bytes(threads))[i] == thread)
            return true;
    return false;
}

static bool list_if_idle(pid_t thread, void *unused)
{
    buffer_append(&earlier_threads, &thread, sizeof thread);
    return procfs_thread_awaits_thread(thread);
}

static bool list_if_new(pid_t thread, void *unused)
{
    if (!is_listed(&earlier_threads, thread))
        buffer_append(&library_threads, &thread, sizeof thread);
    return true;
}

/* Counting is much cheaper than listing, and usually shows that there is nothing to list. */
void quiescence_begin_opening(void)
{
    earlier_count = procfs_own_thread_count();
    if (earlier_count > 1 && !procfs_all_other_threads(list_if_idle, NULL))
        earlier_count = 0;
}

void quiescence_end_opening(void)
{
    if (earlier_count && procfs_own_thread_count() > earlier_count)
        (void)procfs_all_other_threads(list_if_new, NULL); /* or they count as the program's */
    buffer_free(&earlier_threads);
}

/* An idle thread of OpenMP or of a BLAS library is one that only another thread can wake. */
static bool cannot_act(pid_t thread, void *engine)
{
    return thread == ((struct engine *)engine)->progress_thread.tid ||
           is_listed(&library_threads, thread) || procfs_thread_awaits_thread(thread);
}

/* Programs also use threads at lower levels than they should, and that works. */
static bool program_may_act(struct engine *engine)
{
    struct itimerval alarm;
    bool has_children = waitid(P_ALL, 0, &(siginfo_t){ 0 }, WEXITED | WNOHANG | WNOWAIT) == 0;
    return has_children || runtime_allows_threads() || getitimer(ITIMER_REAL, &alarm) < 0 ||
           timerisset(&alarm.it_value) || procfs_has_own_timers() ||
           !procfs_all_other_threads(cannot_act, engine);
}

static int64_t cpu_ns(clockid_t clock)
{
    struct timespec time;
    return clock_gettime(clock, &time) < 0 ? 0 : time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

/* It is also true at a wait's first check, so that no quiescence spans two waits. */
static bool others_were_active(const struct engine *engine, struct wait_state *wait, int64_t now)
{
    int64_t used = cpu_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_ns(CLOCK_THREAD_CPUTIME_ID);
    int64_t last = wait->quiescence_checked_at, used_since = used - wait->others_cpu_ns;
    wait->others_cpu_ns = used;
    wait->quiescence_checked_at = now;
    return !last || used_since > (now - last) / BUSY_SHARE ||
           engine->wait_table->polled_at > last - NS_PER_SECOND;
}

static bool depends_on_outside(const struct engine *engine, const struct wait_state *wait)
{
    for (int peer = engine->procs->world_size; peer < engine->procs->count; peer++)
        if (peer_map_get(&engine->foreign, peer))
            return true;
    return wait->may_end_unaided || engine->work_in_flight || engine->backlog.first ||
           engine->pulls.first || engine->gpu_transfers.first ||
           engine->transports.awaiting_address.first || engine->transports.loss.report_at ||
           engine->transports.peers_may_exit || procfs_is_own_traced();
}

static struct quiescence observe(struct engine *engine, const struct wait_state *wait)
{
    struct quiescence seen = { .activity = engine->entries_read,
                               .may_act = program_may_act(engine),
                               .is_in_fence = wait->is_fence };
    for (int index = 0; index < engine->procs->world_size; index++) {
        const struct peer *peer = peer_map_get(&engine->peers, index);
        if (peer) {
            seen.activity += peer->frames_sent + peer->frames_received;
            seen.balance += peer->frames_sent - peer->frames_received;
        }
    }
    return seen;
}

void quiescence_check(struct engine *engine, struct wait_state *wait, int64_t now)
{
    struct wait_table_entry *entry = engine->wait_table;
    if (!entry)
        return;
    /* Only up to the last check is it sure that no entry in an outbox was waiting to be read. */
    int64_t last = wait->quiescence_checked_at;
    struct quiescence *record = &entry->quiescence;
    bool is_active = others_were_active(engine, wait, now) || depends_on_outside(engine, wait);
    struct quiescence seen = is_active ? (struct quiescence){ 0 } : observe(engine, wait);
    if (!is_active && record->since && seen.activity == record->activity &&
        seen.may_act == record->may_act) {
        if (!entry->quiescent_until)
            unreceived_describe(engine, entry->wait.peer_rank, &wait->awaited, entry->unreceived,
                                sizeof entry->unreceived);
        if (last > entry->quiescent_until && last >= record->since)
            entry->quiescent_until = last;
        return;
    }
    atomic_exchange(&entry->quiescent_until, 0); /* unlike a store, it precedes the next writes */
    seen.since = is_active ? 0 : now;
    *record = seen;
}
