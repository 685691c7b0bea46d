#include "mpi/rma/direct.h"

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
#include "transport/shm/doorbell.h"
#include "transport/shm/segment.h"

enum { PAGE = 4096 };

struct letterbox {
    struct doorbell_name name;
    struct token token;
};

bool direct_suits(const struct win *win)
{
    for (int rank = 0; rank < window_size(win); rank++)
        if (rank != win->comm->local.rank &&
            transport_set_choose(&win->comm->engine->transports,
                                 win->comm->local.members[rank].peer)
                    ->ops != &shm_transport)
            return false;
    return true;
}

/* Returns the size of it all, or 0 if that overflows. Sets each rank's base as if it were at 0. */
static size_t lay_out(struct win *win)
{
    size_t end = round_up((size_t)window_size(win) * sizeof(struct guard), PAGE);
    for (int rank = 0; rank < window_size(win); rank++) {
        if (win->flavor != MPI_WIN_FLAVOR_SHARED)
            end = round_up(end, PAGE);
        win->targets[rank].base = (char *)end;
        if ((end += (size_t)win->targets[rank].size) > PTRDIFF_MAX)
            return 0;
    }
    return end;
}

static int sharing_failed(const char *why)
{
    return error_set(MPI_ERR_RMA_SHARED, "cannot share the window's memory: %s", why);
}

/* The first rank gives `fd` to the others. Returns it, or -errno. */
static int pass_round(struct comm *comm, int fd, int doorbell, const struct letterbox *boxes)
{
    for (int rank = 1; comm->local.rank == 0 && rank < comm->local.size; rank++) {
        int rc = doorbell_give_fd(doorbell, &boxes[rank].name, &boxes[rank].token, fd);
        if (rc < 0) /* the others would wait for ever */
            message_fatal("cannot share a window's memory: %s", strerror(-rc));
    }
    if (comm->local.rank == 0)
        return fd;
    for (struct progress_waiter waiter = { .naps = true };
         poll(&(struct pollfd){ .fd = doorbell, .events = POLLIN }, 1, 0) == 0;)
        progress_wait(comm->engine, &waiter);
    return doorbell_take_fd(doorbell, &boxes[comm->local.rank].token);
}

/* Returns an error class, having closed `fd` or replaced it with the first rank's. */
static int obtain(struct comm *comm, int *fd, int error)
{
    struct letterbox *boxes = alloc_zeroed((size_t)comm->local.size, sizeof *boxes);
    struct letterbox *own = &boxes[comm->local.rank];
    int doorbell = token_create(&own->token) < 0 ? -errno : doorbell_open(&own->name);
    int rc = coll_propagate_error(comm, doorbell < 0 ? sharing_failed(strerror(-doorbell)) : error);
    if (rc || (rc = COLL_RUN(comm, coll_plan_allgather_bytes, boxes, sizeof *boxes))) {
        if (*fd >= 0)
            close(*fd);
    } else {
        *fd = pass_round(comm, *fd, doorbell, boxes);
    }
    if (doorbell >= 0)
        close(doorbell);
    free(boxes);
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
    if ((rc = obtain(win->comm, &fd, rc)) != MPI_SUCCESS)
        return rc;
    if (fd < 0)
        rc = sharing_failed(strerror(-fd));
    else if (!(*out = segment_map(fd, size, &cause)))
        rc = error_set(MPI_ERR_NO_MEM, "%s", cause.text);
    if ((rc = coll_propagate_error(win->comm, rc)) != MPI_SUCCESS && *out)
        munmap(*out, size);
    return rc;
}

int direct_map(struct win *win)
{
    char *memory = NULL;
    size_t size = lay_out(win);
    int rc = map_segment(win, size, &memory);
    for (int rank = 0; rank < window_size(win); rank++)
        win->targets[rank].base = rc ? NULL : address_at(memory, (MPI_Aint)win->targets[rank].base);
    if (rc == MPI_SUCCESS) {
        win->guards = (struct guard *)memory;
        win->mapped = size;
        win->base = win->targets[win->comm->local.rank].base;
    }
    return rc;
}

static bool try_lock(struct guard *guard, bool exclusive)
{
    int holders = atomic_load(&guard->holders);
    return (exclusive ? holders == 0 : holders >= 0) &&
           atomic_compare_exchange_strong(&guard->holders, &holders, exclusive ? -1 : holders + 1);
}

void direct_lock(struct engine *engine, struct guard *guard, bool exclusive)
{
    for (struct progress_waiter waiter = { .naps = true }; !try_lock(guard, exclusive);)
        progress_wait(engine, &waiter);
}

void direct_unlock(struct guard *guard)
{
    if (atomic_load(&guard->holders) < 0)
        atomic_store(&guard->holders, 0);
    else
        atomic_fetch_sub(&guard->holders, 1);
}

void direct_begin_atomic(struct guard *guard)
{
    while (atomic_exchange_explicit(&guard->is_accumulating, true, memory_order_acquire))
        sched_yield(); /* its holder is waiting for nothing, except perhaps a CPU */
}

void direct_end_atomic(struct guard *guard)
{
    atomic_store_explicit(&guard->is_accumulating, false, memory_order_release);
}
