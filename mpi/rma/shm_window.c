#include "mpi/rma/shm_window.h"

#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "common/alloc.h"
#include "mpi/coll/collectives.h"
#include "mpi/coll/hierarchy.h"
#include "mpi/engine/progress.h"
#include "mpi/engine/transport_set.h"
#include "mpi/rma/lock_fairness.h"
#include "transport/shm/doorbell.h"
#include "transport/shm/segment.h"

enum {
    PAGE = 4096,
    LOADS_PER_YIELD = 1024,
    CLAIM_AFTER_NS = 2 * NS_PER_MS, /* many times what it costs to wait for a sleeping claimant */
};

/* Where a rank wants the descriptor sent, and the secret that shows who sent it. */
struct fd_receiver {
    struct doorbell_name name;
    struct token token;
};

bool shm_window_is_possible(const struct win *win)
{
    struct comm *comm = win->comm;
    bool is_possible = true;
    for (int rank = 0; rank < window_size(win) && is_possible; rank++)
        is_possible =
            transport_set_choose(&comm->engine->transports, comm->local.members[rank].peer)
                ->ops->is_local;
    /* Jobs may have different settings, so there the ranks must agree. */
    return comm->spans_jobs ? !coll_propagate_error(comm, is_possible ? 0 : MPI_ERR_OTHER)
                            : is_possible;
}

/* Returns the segment's size, or 0 if that overflows. Sets each rank's `base` to its offset. */
static size_t lay_out(struct win *win)
{
    size_t end = round_up((size_t)window_size(win) * sizeof(struct shm_lock), PAGE);
    for (int rank = 0; rank < window_size(win); rank++) {
        if (win->flavor != MPI_WIN_FLAVOR_SHARED)
            end = round_up(end, PAGE);
        win->ranks[rank].base = (char *)end;
        if ((end += (size_t)win->ranks[rank].size) > PTRDIFF_MAX)
            return 0;
    }
    return end;
}

static int sharing_failed(const char *why)
{
    return error_set(MPI_ERR_RMA_SHARED, "cannot share the window's memory: %s", why);
}

/* Rank 0 sends `fd` to the others. Returns this rank's descriptor, or -errno. */
static int distribute_fd(struct comm *comm, int fd, int doorbell,
                         const struct fd_receiver *receivers)
{
    for (int rank = 1; comm->local.rank == 0 && rank < comm->local.size; rank++) {
        int rc = doorbell_give_fd(doorbell, &receivers[rank].name, &receivers[rank].token, fd);
        if (rc < 0) /* an error return would leave the other ranks waiting for ever */
            message_fatal("cannot share a window's memory: %s", strerror(-rc));
    }
    if (comm->local.rank == 0)
        return fd;
    for (struct progress_waiter waiter = { .naps = true };
         poll(&(struct pollfd){ .fd = doorbell, .events = POLLIN }, 1, 0) == 0;)
        progress_wait(comm->engine, &waiter);
    return doorbell_take_fd(doorbell, &receivers[comm->local.rank].token);
}

/* Collective, and fails everywhere if `error` is set anywhere. On failure it closes `*fd`.
 * Otherwise it sets `*fd` as distribute_fd returns it. */
static int share_fd(struct comm *comm, int *fd, int error)
{
    struct fd_receiver *receivers = alloc_zeroed((size_t)comm->local.size, sizeof *receivers);
    struct fd_receiver *own = &receivers[comm->local.rank];
    int doorbell = token_create(&own->token) < 0 ? -errno : doorbell_open(&own->name);
    int rc = coll_propagate_error(comm, doorbell < 0 ? sharing_failed(strerror(-doorbell)) : error);
    if (rc || (rc = COLL_RUN(comm, coll_plan_allgather_bytes, receivers, sizeof *receivers))) {
        if (*fd >= 0)
            close(*fd);
    } else {
        *fd = distribute_fd(comm, *fd, doorbell, receivers);
    }
    if (doorbell >= 0)
        close(doorbell);
    free(receivers);
    return rc;
}

static int map_segment(struct win *win, size_t size, char **out)
{
    struct cause cause;
    int fd = -1, rc = size ? MPI_SUCCESS : error_no_memory(SIZE_MAX);
    if (hierarchy_spans_hosts(win->comm))
        rc = sharing_failed("its ranks are on several hosts");
    if (!rc && win->comm->local.rank == 0 && (fd = segment_create(size, &cause)) < 0)
        rc = sharing_failed(cause.text);
    if ((rc = share_fd(win->comm, &fd, rc)) != MPI_SUCCESS)
        return rc;
    if (fd < 0)
        rc = sharing_failed(strerror(-fd));
    else if (!(*out = segment_map(fd, size, &cause)))
        rc = error_set(MPI_ERR_NO_MEM, "%s", cause.text);
    if ((rc = coll_propagate_error(win->comm, rc)) != MPI_SUCCESS && *out)
        munmap(*out, size);
    return rc;
}

int shm_window_map(struct win *win)
{
    char *memory = NULL;
    size_t size = lay_out(win);
    int rc = map_segment(win, size, &memory);
    for (int rank = 0; rank < window_size(win); rank++)
        win->ranks[rank].base = rc ? NULL : data_address(memory, (MPI_Aint)win->ranks[rank].base);
    if (rc == MPI_SUCCESS) {
        win->shm_locks = (struct shm_lock *)memory;
        win->shm_size = size;
        win->base = win->ranks[win->comm->local.rank].base;
    }
    return rc;
}

/* `since` is when the caller began to wait, or INT64_MAX if it has not. */
static bool try_lock(struct shm_lock *lock, bool exclusive, int64_t since)
{
    int holders = atomic_load(&lock->holders);
    if (exclusive ? holders != 0 : holders < 0)
        return false;
    int64_t claim = atomic_load(&lock->claim);
    if (claim && claim < since && (holders == 0 || lock_fairness_delay_ns(now_ns() - claim)))
        return false;
    return atomic_compare_exchange_strong(&lock->holders, &holders, exclusive ? -1 : holders + 1);
}

void shm_window_lock(struct comm *comm, int rank, struct shm_lock *lock, bool exclusive)
{
    if (try_lock(lock, exclusive, INT64_MAX))
        return;
    int64_t since = now_ns();
    for (struct progress_waiter waiter = { .naps = true,
                                           .state.target = &comm->local.members[rank] };
         !try_lock(lock, exclusive, since);) {
        int64_t claim = atomic_load(&lock->claim);
        if ((!claim || since < claim) && now_ns() - since >= CLAIM_AFTER_NS)
            atomic_compare_exchange_strong(&lock->claim, &claim, since);
        int holders = atomic_load(&lock->holders);
        waiter.awaits_unlock = exclusive ? holders != 0 : holders < 0;
        progress_wait(comm->engine, &waiter);
    }
    atomic_compare_exchange_strong(&lock->claim, &since, 0);
}

void shm_window_unlock(struct shm_lock *lock)
{
    ASSERT(atomic_load(&lock->holders) != 0);
    if (atomic_load(&lock->holders) < 0)
        atomic_store(&lock->holders, 0);
    else
        atomic_fetch_sub(&lock->holders, 1);
}

/* A waiter only loads, which leaves the cache line with the holder. The holder never blocks, but
 * it may need this CPU. */
void shm_window_begin_atomic(struct shm_lock *lock)
{
    while (UNLIKELY(atomic_exchange_explicit(&lock->is_accumulating, true, memory_order_acquire)))
        for (int i = 1; atomic_load_explicit(&lock->is_accumulating, memory_order_relaxed); i++)
            if (i % LOADS_PER_YIELD == 0)
                sched_yield();
}

void shm_window_end_atomic(struct shm_lock *lock)
{
    atomic_store_explicit(&lock->is_accumulating, false, memory_order_release);
}
