/* engine.h - one process's message engine: everything between a send or receive and a transport.
 *
 *   protocol.h         how a message travels, eagerly or by rendezvous. Start reading there.
 *   rendezvous.h       the RTS, CTS and data frames of a long message, and cancelling it
 *   credit.h           flow control, which bounds the unexpected data that a receiver holds
 *   match.h            the posted-receive queue and the unexpected queue
 *   unexpected.h       what becomes of a message that arrives before its receive
 *   peer.h             the link to each other process, and the frames queued on it
 *   address_wait.h     the peers whose addresses are still being fetched
 *   foreign.h          the processes of other jobs
 *   request.h          operations in flight, and how they complete
 *   progress.h         polling, and how a process waits
 *   progress_thread.h  progress while the program is outside MPI
 *   transport_set.h    the open transports; selection.h decides which those are
 *
 * All their state is in `struct engine`. An MPI process has one, runtime_engine, and tests/sim runs
 * a thousand in one process. The caller holds the library's lock. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "common/idmap.h"
#include "common/peer_map.h"
#include "mpi/engine/foreign.h"
#include "mpi/engine/match.h"
#include "mpi/engine/transport_set.h"

/* What the program has told the progress thread, the strongest first. So zero needs no telling. */
enum progress_notice { PROGRESS_URGENT, PROGRESS_STARTED, PROGRESS_NO_NOTICE };

struct engine {
    struct transport_user user; /* what the transports see of the engine */
    struct proc_table *procs;
    struct transport_set transports;
    struct matcher matcher;

    struct peer_map peers; /* a struct peer for each that has been sent to or heard from */
    struct list backlog;   /* the peers that have frames queued */
    /* The one that may be holding frames back, or NULL. The progress thread reads it unlocked. */
    struct transport *_Atomic bursting;
    bool may_hold_bursts;    /* a progress thread would soon end a burst that the program leaves */
    struct idmap rendezvous; /* the requests that a peer may name in a frame, by id */
    struct list pulls;       /* the receives in P2P_PULLING, oldest first */
    char *pack_buffer;       /* holds one frame's payload of non-contiguous data */
    struct queued_frame *packed_frame; /* whose payload that is, while its link is busy; or NULL */

    /* See credit.h. All are in bytes. */
    struct eager_budget {
        size_t limit, held;
        size_t first_window; /* each peer's */
        size_t spare;        /* by which windows may yet grow */
    } budget;
    /* The unexpected RTSs; see unexpected.h. */
    struct {
        void *unanswered; /* a tsearch tree, in which a CANCEL finds its RTS */
        struct list to_prefetch, prefetching;
        int prefetch_count; /* of the latter */
    } unexpected;

    struct list ready[2];               /* requests to advance, indexed by their `runs_callbacks` */
    size_t abandoned_sends;             /* freed by the program, and not yet complete */
    size_t extra_abandoned_sends;       /* allowed beyond the usual limit; see completion_free */
    struct request *free_requests;      /* the pool of p2p requests, linked through `parent` */
    struct request_slab *request_slabs; /* the pool's memory */

    /* The collectives that are active, and what a long wait calls to end any that cannot finish.
     * That returns whether it has. Both belong to mpi/coll/. */
    struct list collectives;
    bool (*check_collectives)(struct engine *engine);
    int64_t next_collective_check; /* for a program that only tests */
    struct list watching;          /* those that wait for entries; see mpi/coll/publish.h */

    struct list gpu_transfers; /* those that only polling can move on */
    bool uses_gpu_ipc;

    int64_t spin_ns; /* how long a wait spins before it sleeps */
    /* Whether this host has more ranks than usable CPUs. Ranks may be bound differently, so each
     * waits by its own view, but collectives choose by the view of the host's first rank. */
    bool is_oversubscribed, is_oversubscribed_for_all;
    int idle_cpus;                       /* less the connected processes here; it may be negative */
    int ranks_per_cpu;                   /* rounded up */
    struct wait_table_entry *wait_table; /* where long waits are shown, or NULL */

    /* See quiescence.h. */
    uint64_t entries_read; /* from outboxes */
    /* Bulk transfers, file accesses, generalized requests and waits for a socket, all of which may
     * complete although no frame is on its way. */
    int work_in_flight;

    bool is_finalizing;           /* this process will start no more sends or receives */
    bool is_closing;              /* no peer needs anything more, so nothing may be sent */
    uint32_t last_finalize_query; /* the number that the latest long wait took for its queries */

    /* See progress_thread.h. The thread reads the atomic fields without the lock. */
    struct progress_thread {
        atomic_bool program_has_polled, is_stopping;
        _Atomic enum progress_notice notice; /* the strongest since the nap began */
        _Atomic int64_t nap_ns;
        atomic_int windows;
        bool is_running;
        int eventfd;                    /* ends its nap or sleep */
        int burst_timer;                /* ends its nap once a burst may have been left */
        int64_t notified_at, needed_at; /* see nap_length */
        uint64_t fp_mode;               /* the program's, for reductions */
        pthread_t id;
        _Atomic pid_t tid; /* the kernel's id for it */
    } progress_thread;

    struct peer_map foreign;  /* see foreign.h */
    struct foreign_card card; /* this process's; its host key is 0 until selection_make_card */
};

/* What MPI_T reports (mpi/tool/pvar.c). These outlast an engine, so they are the process's. None
 * may be counted for an eager message that finds its receive. */
extern struct engine_counts {
    size_t unexpected, rendezvous_sends, credit_shortages, pulls, connections, sleeps;
} engine_counts;

/* Takes ownership of `procs`. The caller then sets user.address_of and adds the transports. */
struct engine *engine_create(struct proc_table *procs);
/* Destroys the transports too. The progress thread must have stopped, and no peer may need anything
 * more. Requests that are still active are forgotten. */
void engine_destroy(struct engine *engine);

static inline struct engine *engine_of_user(struct transport_user *user)
{
    return CONTAINER_OF(user, struct engine, user);
}

/* The peer that is this process. */
static inline int engine_self(const struct engine *engine)
{
    return engine->procs->self;
}
