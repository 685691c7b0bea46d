/* window.h - windows for one-sided communication. There are two kinds, fixed at creation.
 *
 * In a shared-memory window (shm_window.h), every rank maps every other's memory. An operation is a
 * copy that the origin makes itself, and is complete when its call returns. MPI_Win_allocate_shared
 * always makes this kind, and MPI_Win_allocate does if all the ranks are joined by shared memory.
 *
 * In an active-message window, the origin sends each operation to a server in the target process,
 * which applies it (am_protocol.h). Every other window is of this kind: one that spans hosts, or
 * one whose memory the program supplied. The target may be computing, so the window starts the
 * progress thread. The hint no_locks promises that there are no passive-target epochs, and saves
 * the thread.
 *
 * rma.h has the operations, and epoch.h the synchronisation. A window has its own duplicate of the
 * communicator, and names processes only by their ranks in that. */
#pragma once

#include "mpi/comm/group.h"
#include "mpi/core/info.h"
#include "mpi/core/treap.h"
#include "mpi/datatype/data.h"

/* The tags on the window's communicator. am_protocol.h explains the first four, and epoch.h the
 * last two, which both kinds of window use. */
enum window_tag { TAG_HEADER, TAG_BODY, TAG_REPLY, TAG_GRANT, TAG_POST, TAG_COMPLETE };

/* What this process keeps, as an origin, about one rank of the window. That includes itself. */
struct window_rank {
    MPI_Aint size, unit; /* the bytes of its memory, and of its displacement unit */
    char *base;          /* where its memory is mapped here, in a shared-memory window */

    bool is_started; /* it is in the group of the current MPI_Win_start */
    int lock_type; /* MPI_LOCK_SHARED or MPI_LOCK_EXCLUSIVE while the program has it locked, or 0 */
    enum {
        LOCK_NOT_NEEDED, /* it is not locked, or was locked with MPI_MODE_NOCHECK */
        LOCK_DEFERRED,   /* the lock will be requested before the first operation */
        LOCK_REQUESTED,  /* a thread is waiting for the lock */
        LOCK_HELD
    } lock;

    /* These are for an active-message window. */
    bool needs_flush; /* something has been sent that no answer will confirm */
    bool may_fail;    /* and the target may refuse it, for its range or for lack of memory */
    int in_flight;    /* operations that are not locally complete */
    int unanswered;   /* headers whose answers have not come */
    unsigned writes, expected_writes; /* puts and accumulates since the last flush, and before it */
    int64_t lock_delay_ns; /* not 0 if the server has held back the request for a shared lock */
    size_t unconfirmed;    /* the bytes that have been queued since an answer was asked for */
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
    void *base;       /* of this rank's memory; MPI_BOTTOM in a dynamic window */
    int flavor, unit; /* the values of MPI_WIN_CREATE_FLAVOR and MPI_WIN_DISP_UNIT */

    /* A shared-memory window's segment, which starts with the locks. NULL in the other kind. */
    struct shm_lock *shm_locks;
    size_t shm_size;
    unsigned idle_calls; /* the flushes and their like that had nothing to wait for */

    /* These are for an active-message window. */
    struct am_server *server;
    struct am_request *spare_request; /* the memory of one that has ended, or NULL */
    bool uses_progress_thread;
    struct treap *regions; /* attached memory: each key is a start, and its value the end */
    int error;             /* from a target, kept for the next synchronising call to return */

    /* The epochs that are open. See epoch.h. */
    bool is_fenced, locks_all;
    int locks;                    /* the number of ranks that MPI_Win_lock has locked */
    struct pscw_group accessed;   /* from MPI_Win_start to MPI_Win_complete */
    struct pscw_group exposed_to; /* from MPI_Win_post to MPI_Win_wait */
    int completions;              /* how many of `exposed_to`, in order, have completed */

    struct window_rank ranks[];
};

static inline int window_size(const struct win *win)
{
    return win->comm->local.size;
}

/* Sends from a copy, so the data may change at once. The message may be held back if it is part of
 * a burst (protocol_end_burst). */
void window_send(struct win *win, int rank, enum window_tag tag, struct data data, bool in_burst);
/* Returns an error class unless the window has this rank. */
int window_check_rank(const struct win *win, int rank);
/* Whether this rank's memory has the bytes from offset `low` up to offset `high`. */
bool window_contains(const struct win *win, MPI_Aint low, MPI_Aint high);

/* Collective. For MPI_WIN_FLAVOR_CREATE, `base` is the memory. For the two flavors that allocate,
 * it points to a pointer, which is set to the memory. */
int window_create(int flavor, void *base, MPI_Aint size, MPI_Aint unit, const struct info *hints,
                  struct comm *comm, struct win **out);
int window_free(struct win *win);
int window_attach(struct win *win, void *base, MPI_Aint size);
int window_detach(struct win *win, const void *base);
/* Gives a size of 0 for memory that this process cannot load from. `base` points to a pointer. */
int window_shared_query(const struct win *win, int rank, MPI_Aint *size, MPI_Count *unit,
                        void *base);
int window_get_attribute(struct win *win, int key, void *value, int *found);
