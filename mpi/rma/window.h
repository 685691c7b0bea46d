/* window.h - windows for one-sided communication.
 * A window is direct if the library allocated it and its ranks share memory: every access is then
 * a load or a store. In any other, accesses are commands to the target's server. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "mpi/comm/group.h"
#include "mpi/core/info.h"

/* On the window's own communicator */
enum window_tag { TAG_HEADER, TAG_BODY, TAG_REPLY, TAG_GRANT, TAG_POST, TAG_COMPLETE };

/* A rank's locks, in a direct window's shared memory. */
struct shm_lock {
    alignas(128) atomic_int holders; /* -1 for an exclusive lock */
    atomic_bool is_accumulating;
};

/* What this rank knows of another, or of itself. */
struct window_rank {
    MPI_Aint size, unit;
    char *base; /* in a direct window */

    bool is_started; /* by MPI_Win_start */
    int lock_type;   /* as the program asked, or 0 */
    enum { LOCK_NOT_NEEDED, LOCK_DEFERRED, LOCK_REQUESTED, LOCK_HELD } lock;
    bool needs_flush;
    int in_flight;
    size_t unconfirmed; /* bytes of commands since the last flush, lock or unlock */
};

struct window_region {
    char *base;
    MPI_Aint size;
};

/* The group that was given to MPI_Win_start or MPI_Win_post, while its epoch lasts. */
struct pscw_group {
    bool is_open;
    int size;
    int *ranks; /* in the window */
};

struct win {
    struct object object;
    struct comm *comm;
    void *base;
    int flavor, unit;

    struct shm_lock *shm_locks; /* the start of a direct window's memory; otherwise NULL */
    size_t mapped;
    struct am_server *server;
    bool uses_progress_thread;
    struct window_region *regions; /* that are attached to a dynamic one */
    size_t region_count;

    bool is_fenced, locks_all;
    int locks;
    struct pscw_group accessed, exposed_to; /* between start and complete, and post and wait */
    int completions;                        /* heard so far from `exposed_to` */
    int error;                              /* a target's, until a synchronising call reports it */
    struct window_rank ranks[];
};

static inline int window_size(const struct win *win)
{
    return win->comm->local.size;
}

int window_check_rank(const struct win *win, int rank);
/* Whether these bytes, counted from a dynamic window's MPI_BOTTOM or another's base, are its. */
bool window_contains(const struct win *win, MPI_Aint low, MPI_Aint high);

/* `base` is the memory for MPI_WIN_FLAVOR_CREATE. For the two that allocate, it points to a
 * pointer. */
int window_create(int flavor, void *base, MPI_Aint size, MPI_Aint unit, const struct info *hints,
                  struct comm *comm, struct win **out);
int window_free(struct win *win);
int window_attach(struct win *win, void *base, MPI_Aint size);
int window_detach(struct win *win, const void *base);
int window_shared_query(const struct win *win, int rank, MPI_Aint *size, MPI_Count *unit,
                        void *base);
int window_get_attribute(struct win *win, int key, void *value, int *found);
