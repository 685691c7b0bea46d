#include "mpi/rma/epoch.h"

#include <stdlib.h>

#include "mpi/coll/collectives.h"
#include "mpi/engine/progress.h"
#include "mpi/engine/progress_thread.h"
#include "mpi/p2p/p2p.h"
#include "mpi/p2p/probe.h"
#include "mpi/rma/am_origin.h"
#include "mpi/rma/am_server.h"
#include "mpi/rma/shm_window.h"

#define sync_error(...) error_set(MPI_ERR_RMA_SYNC, __VA_ARGS__)

enum { IDLE_CALLS_PER_POLL = 64 };

/* Completing operations. These act on the targets from `first` up to, but not including, `end`. */

/* Orders this rank's loads and stores of window memory with the synchronisation around them.
 * ThreadSanitizer does not support fences, and cannot see other processes in any case. */
static void order_memory(void)
{
#ifndef __SANITIZE_THREAD__
    atomic_thread_fence(memory_order_seq_cst);
#endif
}

/* Returns whether there was anything to wait for. */
static bool wait_for_targets(struct win *win, int first, int end, bool remotely)
{
    bool has_waited = false;
    for (struct window_rank *target = &win->ranks[first]; target < &win->ranks[end]; target++)
        for (struct progress_waiter waiter = { 0 };
             target->in_flight || (remotely && target->unanswered); has_waited = true) {
            waiter.state.pending = target->in_flight ? &target->in_flight : &target->unanswered;
            waiter.state.target = &win->comm->local.members[target - win->ranks];
            progress_wait(win->comm->engine, &waiter);
        }
    return has_waited;
}

static int take_error(struct win *win)
{
    int error = win->error;
    win->error = MPI_SUCCESS;
    if (error == MPI_ERR_RMA_RANGE)
        return error_set(error, "an access was outside the target's memory");
    return error ? error_set(error, "an access failed at its target") : MPI_SUCCESS;
}

/* All the flushes are sent before any is awaited, so that their round trips overlap. Returns
 * whether it has waited. */
NOINLINE static bool flush_messages(struct win *win, int first, int end, bool remotely)
{
    for (int rank = first; rank < end && remotely; rank++)
        am_origin_flush(win, rank);
    return wait_for_targets(win, first, end, remotely);
}

/* Programs spin on a window by flushing or unlocking in a loop. Such a call polls even if it has
 * nothing to wait for, or else what the program is waiting for might never arrive. A poll costs
 * more than an access to shared memory, which needs no message, so there most calls of a tight loop
 * do not. */
static void poll_idly(struct win *win)
{
    if (!win->shm_locks || ++win->idle_calls % IDLE_CALLS_PER_POLL == 0 ||
        !progress_thread_saw_poll(win->comm->engine))
        progress_test(win->comm->engine);
    else
        protocol_end_burst(win->comm->engine);
}

static int flush_and_poll(struct win *win, int first, int end, bool remotely)
{
    if (win->shm_locks || !flush_messages(win, first, end, remotely))
        poll_idly(win);
    order_memory();
    return take_error(win);
}

/* Fences */

static int check_no_epoch(const struct win *win)
{
    if (win->locks || win->locks_all)
        return sync_error("the window is locked");
    if (win->accessed.is_open || win->exposed_to.is_open)
        return sync_error("MPI_Win_start or MPI_Win_post has not been ended");
    return MPI_SUCCESS;
}

int epoch_fence(int assertion, struct win *win)
{
    int rc = check_no_epoch(win);
    if (rc != MPI_SUCCESS)
        return rc;
    if (!win->shm_locks)
        flush_messages(win, 0, window_size(win), true);
    order_memory();
    rc = coll_barrier(win->comm); /* even after an error, since the other ranks are waiting */
    win->is_fenced = !(assertion & MPI_MODE_NOSUCCEED);
    return rc ? rc : take_error(win);
}

int epoch_close(struct win *win)
{
    return epoch_fence(MPI_MODE_NOSUCCEED, win);
}

/* Post, start, complete and wait */

static int open_group(const struct win *win, const struct group *group, struct pscw_group *out)
{
    ASSERT(!out->is_open);
    int rc = group_ranks_in(group, win->comm, "window", &out->ranks);
    if (rc == MPI_SUCCESS) {
        out->is_open = true;
        out->size = group->size;
    }
    return rc;
}

static void close_group(struct pscw_group *group)
{
    free(group->ranks);
    *group = (struct pscw_group){ 0 };
}

static void notify(struct win *win, const struct pscw_group *group, enum window_tag tag)
{
    order_memory();
    for (int i = 0; i < group->size; i++)
        window_send(win, group->ranks[i], tag, data_none(), false);
}

static int receive_notification(struct win *win, int rank, enum window_tag tag)
{
    return p2p_recv(data_none(), rank, tag, win->comm, MPI_STATUS_IGNORE);
}

int epoch_post(struct group *group, struct win *win)
{
    if (win->exposed_to.is_open)
        return sync_error("the last MPI_Win_post has not been ended");
    int rc = open_group(win, group, &win->exposed_to);
    win->completions = 0;
    if (rc == MPI_SUCCESS)
        notify(win, &win->exposed_to, TAG_POST);
    return rc;
}

int epoch_start(struct group *group, struct win *win)
{
    if (win->accessed.is_open || win->locks || win->locks_all)
        return sync_error("the window is being accessed already");
    int rc = open_group(win, group, &win->accessed);
    for (int i = 0; rc == MPI_SUCCESS && i < win->accessed.size; i++) {
        int rank = win->accessed.ranks[i];
        rc = receive_notification(win, rank, TAG_POST);
        win->ranks[rank].is_started = true;
    }
    return rc;
}

int epoch_complete(struct win *win)
{
    if (!win->accessed.is_open)
        return sync_error("there has been no MPI_Win_start");
    for (int i = 0; i < win->accessed.size; i++) {
        int rank = win->accessed.ranks[i];
        win->ranks[rank].is_started = false;
        if (win->ranks[rank].may_fail)
            am_origin_flush(win, rank);
    }
    for (int i = 0; i < win->accessed.size; i++)
        wait_for_targets(win, win->accessed.ranks[i], win->accessed.ranks[i] + 1, true);
    notify(win, &win->accessed, TAG_COMPLETE);
    close_group(&win->accessed);
    return take_error(win);
}

int epoch_wait(struct win *win, int *flag)
{
    if (!win->exposed_to.is_open)
        return sync_error("there has been no MPI_Win_post");
    for (; win->completions < win->exposed_to.size; win->completions++) {
        int rank = win->exposed_to.ranks[win->completions], rc;
        if ((rc = probe_message(rank, TAG_COMPLETE, win->comm, flag, NULL, MPI_STATUS_IGNORE)) ||
            (flag && !*flag) || (rc = receive_notification(win, rank, TAG_COMPLETE)))
            return rc;
    }
    /* The origins' headers have come before their notifications, but may not have been served. */
    for (struct progress_waiter waiter = { 0 }; win->server && !am_server_is_idle(win->server);) {
        if (flag) {
            *flag = false;
            progress_test(win->comm->engine);
            return MPI_SUCCESS;
        }
        progress_wait(win->comm->engine, &waiter);
    }
    if (flag)
        *flag = true;
    close_group(&win->exposed_to);
    return MPI_SUCCESS;
}

/* Locks */

/* Takes the lock if it is still deferred. If another thread is taking it, waits for that thread. */
NOINLINE static void acquire(struct win *win, int rank)
{
    struct window_rank *target = &win->ranks[rank];
    bool exclusive = target->lock_type == MPI_LOCK_EXCLUSIVE;
    if (target->lock == LOCK_DEFERRED) {
        ASSERT(target->lock_type);
        target->lock = LOCK_REQUESTED;
        if (win->shm_locks)
            shm_window_lock(win->comm, rank, &win->shm_locks[rank], exclusive);
        else
            am_origin_lock(win, rank, exclusive);
        wait_for_targets(win, rank, rank + 1, true);
        order_memory();
        target->lock = LOCK_HELD;
    }
    for (struct progress_waiter waiter = { 0 }; target->lock == LOCK_REQUESTED;)
        progress_wait(win->comm->engine, &waiter);
}

int epoch_check_access(struct win *win, int rank)
{
    const struct window_rank *target = &win->ranks[rank];
    if (!target->lock_type && !target->is_started && !win->is_fenced)
        return sync_error("rank %d is accessed outside any lock, fence or MPI_Win_start", rank);
    if (UNLIKELY(target->lock == LOCK_DEFERRED || target->lock == LOCK_REQUESTED))
        acquire(win, rank);
    return MPI_SUCCESS;
}

static void defer_lock(struct win *win, int rank, int type, int assertion)
{
    win->ranks[rank].lock_type = type;
    win->ranks[rank].lock = assertion & MPI_MODE_NOCHECK ? LOCK_NOT_NEEDED : LOCK_DEFERRED;
}

int epoch_lock(int type, int rank, int assertion, struct win *win)
{
    if (type != MPI_LOCK_EXCLUSIVE && type != MPI_LOCK_SHARED)
        return error_set(MPI_ERR_LOCKTYPE, "%d is not a lock type", type);
    int rc = rank == MPI_PROC_NULL ? MPI_SUCCESS : window_check_rank(win, rank);
    if (rc != MPI_SUCCESS || rank == MPI_PROC_NULL)
        return rc;
    if (win->ranks[rank].lock_type || win->accessed.is_open)
        return sync_error("rank %d is locked or being accessed already", rank);
    win->locks++;
    defer_lock(win, rank, type, assertion);
    acquire(win, rank);
    return MPI_SUCCESS;
}

int epoch_lock_all(int assertion, struct win *win)
{
    if (win->locks || win->locks_all || win->accessed.is_open)
        return sync_error("the window is locked or being accessed already");
    win->locks_all = true;
    for (int rank = 0; rank < window_size(win); rank++) {
        defer_lock(win, rank, MPI_LOCK_SHARED, assertion);
        /* A load or a store makes no call that could take a deferred lock. */
        if (win->shm_locks || rank == win->comm->local.rank)
            acquire(win, rank);
    }
    return MPI_SUCCESS;
}

static int release(struct win *win, int first, int end)
{
    wait_for_targets(win, first, end, false); /* a get may still be reading the target's memory */
    order_memory();
    for (int rank = first; rank < end; rank++) {
        struct window_rank *target = &win->ranks[rank];
        if (target->lock == LOCK_HELD && win->shm_locks) {
            shm_window_unlock(&win->shm_locks[rank]);
        } else if (target->lock == LOCK_HELD) {
            am_origin_send_control(win, rank, RMA_UNLOCK);
            if (target->writes) /* the answer to the unlock confirms them */
                target->writes = target->expected_writes = 0;
        }
        target->lock = LOCK_NOT_NEEDED;
        target->lock_type = 0;
    }
    return flush_and_poll(win, first, end, true);
}

static int check_locked(const struct win *win, int rank)
{
    int rc = window_check_rank(win, rank);
    return rc || win->ranks[rank].lock_type ? rc : sync_error("rank %d is not locked", rank);
}

int epoch_unlock(int rank, struct win *win)
{
    if (rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    int rc = win->locks_all ? sync_error("the window needs MPI_Win_unlock_all")
                            : check_locked(win, rank);
    if (rc != MPI_SUCCESS)
        return rc;
    ASSERT(win->locks > 0);
    win->locks--;
    return release(win, rank, rank + 1);
}

int epoch_unlock_all(struct win *win)
{
    if (!win->locks_all)
        return sync_error("there has been no MPI_Win_lock_all");
    win->locks_all = false;
    return release(win, 0, window_size(win));
}

int epoch_flush(int rank, struct win *win, bool remotely)
{
    if (rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    int rc = check_locked(win, rank);
    return rc ? rc : flush_and_poll(win, rank, rank + 1, remotely);
}

int epoch_flush_all(struct win *win, bool remotely)
{
    if (!win->locks && !win->locks_all)
        return sync_error("the window is not locked");
    return flush_and_poll(win, 0, window_size(win), remotely);
}

int epoch_sync(struct win *win)
{
    order_memory();
    poll_idly(win);
    return MPI_SUCCESS;
}
