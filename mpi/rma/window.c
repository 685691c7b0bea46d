#include "mpi/rma/window.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "common/alloc.h"
#include "mpi/coll/collectives.h"
#include "mpi/comm/create.h"
#include "mpi/core/abi_values.h"
#include "mpi/core/attribute.h"
#include "mpi/core/errhandler.h"
#include "mpi/core/hints.h"
#include "mpi/core/memory.h"
#include "mpi/engine/progress_thread.h"
#include "mpi/p2p/buffered.h"
#include "mpi/rma/am_server.h"
#include "mpi/rma/epoch.h"
#include "mpi/rma/shm_window.h"

static struct window_rank *own_rank(struct win *win)
{
    return &win->ranks[win->comm->local.rank];
}

static void destructor(void *object)
{
    struct win *win = object;
    if (win->uses_progress_thread)
        progress_thread_release(win->comm->engine);
    am_server_destroy(win->server);
    if (win->shm_locks)
        munmap(win->shm_locks, win->shm_size);
    else if (win->flavor == MPI_WIN_FLAVOR_ALLOCATE)
        free(win->base);
    while (win->regions)
        free(treap_remove(&win->regions, win->regions->key));
    free(win->spare_request);
    free(win->accessed.ranks);
    free(win->exposed_to.ranks);
    object_release(win->comm);
}

/* Every rank checks every rank's values, so that all fail together. */
static int exchange_sizes(struct win *win, MPI_Aint size, MPI_Aint unit)
{
    MPI_Aint(*sizes)[2] = alloc_zeroed((size_t)window_size(win), sizeof *sizes);
    sizes[win->comm->local.rank][0] = size;
    sizes[win->comm->local.rank][1] = unit;
    int rc = COLL_RUN(win->comm, coll_plan_allgather_bytes, sizes, sizeof *sizes);
    for (int rank = 0; rank < window_size(win) && rc == MPI_SUCCESS; rank++) {
        win->ranks[rank] = (struct window_rank){ .size = sizes[rank][0], .unit = sizes[rank][1] };
        if (sizes[rank][0] < 0)
            rc = error_set(MPI_ERR_SIZE, "rank %d gives a negative size", rank);
        else if (sizes[rank][1] < 1)
            rc = error_set(MPI_ERR_DISP, "rank %d gives a displacement unit below 1", rank);
    }
    free(sizes);
    return rc;
}

static int set_up_active_messages(struct win *win, const struct info *hints)
{
    int rc = MPI_SUCCESS;
    if (win->flavor == MPI_WIN_FLAVOR_ALLOCATE)
        rc = memory_allocate(own_rank(win)->size, hints, &win->base);
    else if (own_rank(win)->size && !win->base)
        rc = error_set(MPI_ERR_BASE, "the base is a null pointer");
    if (rc == MPI_SUCCESS && window_size(win) > 1 && !info_is_true(hints, "no_locks"))
        win->uses_progress_thread =
            (rc = progress_thread_acquire(win->comm->engine)) == MPI_SUCCESS;
    if (rc == MPI_SUCCESS)
        win->server = am_server_create(win);
    /* This also keeps any origin from starting before its target's memory is ready. */
    return coll_propagate_error(win->comm, rc);
}

/* Chooses the kind of window. MPI_Win_allocate falls back on active messages if mapping fails. */
static int set_up_memory(struct win *win, const struct info *hints)
{
    if (win->flavor == MPI_WIN_FLAVOR_SHARED)
        return shm_window_map(win);
    if (win->flavor == MPI_WIN_FLAVOR_ALLOCATE && shm_window_is_possible(win) &&
        shm_window_map(win) == MPI_SUCCESS)
        return MPI_SUCCESS;
    return set_up_active_messages(win, hints);
}

int window_create(int flavor, void *base, MPI_Aint size, MPI_Aint unit, const struct info *hints,
                  struct comm *comm, struct win **out)
{
    struct win *win =
        object_create(sizeof *win + (size_t)comm->local.size * sizeof(struct window_rank),
                      HANDLE_WIN, destructor);
    bool allocates = flavor == MPI_WIN_FLAVOR_ALLOCATE || flavor == MPI_WIN_FLAVOR_SHARED;
    win->object.errhandler = object_retain(&errhandler_fatal);
    win->flavor = flavor;
    win->base = allocates ? NULL : base;
    win->unit = unit > INT_MAX ? MPI_UNDEFINED : (int)unit;
    int rc;
    if ((rc = comm_check_inter(comm, false)) || (rc = hints_set(win, hints)) ||
        (rc = comm_dup_internal(comm, &win->comm)) || (rc = exchange_sizes(win, size, unit)) ||
        (rc = set_up_memory(win, hints))) {
        object_release(win);
        return rc;
    }
    if (allocates)
        *(void **)base = win->base;
    *out = win;
    return MPI_SUCCESS;
}

int window_free(struct win *win)
{
    int rc = epoch_close(win);
    return rc ? rc : object_free(win);
}

void window_send(struct win *win, int rank, enum window_tag tag, struct data data, bool in_burst)
{
    struct send_args send = protocol_send_args(win->comm, rank, SUBCONTEXT_P2P, tag, data);
    if (!in_burst || !protocol_try_send_in_burst(&send))
        buffered_send_own(&send);
}

int window_check_rank(const struct win *win, int rank)
{
    if (rank >= 0 && rank < window_size(win))
        return MPI_SUCCESS;
    return error_set(MPI_ERR_RANK, "the rank is %d, but the window has ranks 0 to %d",
                     abi_values.rank_for_message(rank), window_size(win) - 1);
}

/* The standard forbids regions to overlap, but other MPIs allow it, and so does this. */
static bool is_attached(const struct win *win, uint64_t address)
{
    return treap_max_value(win->regions, address) > address;
}

bool window_contains(const struct win *win, MPI_Aint low, MPI_Aint high)
{
    if (win->flavor != MPI_WIN_FLAVOR_DYNAMIC)
        return low >= 0 && high <= win->ranks[win->comm->local.rank].size;
    /* One datatype may reach into several regions, so only the ends can be checked. */
    return is_attached(win, (uint64_t)low) && is_attached(win, (uint64_t)high - 1);
}

static int check_dynamic(const struct win *win, bool wanted)
{
    if ((win->flavor == MPI_WIN_FLAVOR_DYNAMIC) == wanted)
        return MPI_SUCCESS;
    return error_set(MPI_ERR_RMA_FLAVOR, "the window is %sdynamic", wanted ? "not " : "");
}

int window_attach(struct win *win, void *base, MPI_Aint size)
{
    int rc = check_dynamic(win, true);
    if (rc != MPI_SUCCESS)
        return rc;
    if (size < 0)
        return error_set(MPI_ERR_SIZE, "the size is negative (%lld)", (long long)size);
    struct treap *region = alloc_zeroed(1, sizeof *region);
    region->key = (uintptr_t)base;
    region->value = region->key + (uint64_t)size;
    treap_insert(&win->regions, region);
    return MPI_SUCCESS;
}

int window_detach(struct win *win, const void *base)
{
    int rc = check_dynamic(win, true);
    struct treap *region = treap_remove(&win->regions, (uintptr_t)base);
    if (!rc && !region)
        rc = error_set(MPI_ERR_RMA_ATTACH, "no memory is attached at that address");
    free(region);
    return rc;
}

int window_shared_query(const struct win *win, int rank, MPI_Aint *size, MPI_Count *unit,
                        void *base)
{
    if (rank == MPI_PROC_NULL) /* which means the first rank that has any memory */
        for (rank = 0; rank < window_size(win) - 1 && win->ranks[rank].size == 0;)
            rank++;
    int rc;
    if ((rc = check_dynamic(win, false)) || (rc = window_check_rank(win, rank)))
        return rc;
    const struct window_rank *target = &win->ranks[rank];
    char *memory = rank == win->comm->local.rank ? win->base : target->base;
    *size = memory ? target->size : 0;
    *unit = target->unit;
    *(void **)base = *size ? memory : NULL;
    return MPI_SUCCESS;
}

int window_get_attribute(struct win *win, int key, void *value, int *found)
{
    static int model = MPI_WIN_UNIFIED;
    if (key < MPI_WIN_BASE || key > MPI_WIN_MODEL)
        return attribute_get(win, key, value, found);
    /* These are in the order of their keys. */
    void *values[] = { win->base, &win->unit, &own_rank(win)->size, &win->flavor, &model };
    *(void **)value = values[key - MPI_WIN_BASE];
    *found = true;
    return MPI_SUCCESS;
}
