/* wait_table.h - where each rank of a host writes what it waits for, so that its agent can tell the
 * user. It is shared memory that ranks inherit. Writing costs no system call, and the agent can
 * read it whatever state the rank is in. There is no lock, so an entry may be read while half
 * written: show it to the user, but decide only by what wait_table_read_quiescence returns. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The variable that gives a rank the table's descriptor. The manual fixes its name. */
#define WAIT_TABLE_VARIABLE "MUSTER_BOARD_FD"

enum { WAIT_NO_PEER = -1, WAIT_CALL_SIZE = 40 };

/* Describes a wait: `before`, then the awaited rank if there is one, then `after`. That rank is
 * kept apart from the text, so that the report can merge lines that differ only in it. */
struct wait_text {
    char before[64];
    int32_t peer_rank; /* a rank of the job, or WAIT_NO_PEER */
    char after[124];
};

/* What a rank has seen for as long as it has been quiescent (mpi/engine/quiescence.h). */
struct quiescence {
    int64_t since;     /* by now_ns() */
    uint64_t activity; /* the frames that it has sent or received, and the entries read */
    uint64_t balance;  /* the frames that it has sent, less those that it has received */
    bool may_act;      /* another thread, a timer or a child might yet act for the program */
    bool is_in_fence;  /* its wait ends once all ranks are in that wait */
};

/* Every MPI call writes to it, so no two ranks' entries share a cache line. */
struct wait_table_entry {
    /* The MPI call that the rank is in, without its "MPI_"; or "". */
    alignas(128) char call[WAIT_CALL_SIZE];
    int32_t pid; /* of the MPI program, in its own namespace */
    _Atomic enum wait_table_state {
        WAIT_STATE_UNUSED, /* the rank has not attached to the table */
        WAIT_STATE_RUNNING,
        WAIT_STATE_WAITING
    } state;
    struct wait_text wait;     /* valid in WAIT_STATE_WAITING */
    char polling_call[48];     /* the last call, such as MPI_Test, that polled and found nothing */
    _Atomic int64_t polled_at; /* when it did so, by now_ns() */

    /* The rank was quiescent at least until then; or 0, and the rest is not valid. */
    _Atomic int64_t quiescent_until;
    struct quiescence quiescence;
    char unreceived[160]; /* what a report adds about messages that no receive has matched */
};

/* For the agent. Returns a descriptor that ranks will inherit, or -errno. `size` is 0, or
 * the size that the entries take with those of profile_table.h. The records of stack.h follow. */
int wait_table_create(int rank_count, size_t size);
/* For the agent. Copies an entry, and terminates its texts. Returns false if it cannot be read. */
bool wait_table_read(int fd, int local_rank, struct wait_table_entry *out);
/* For the agent. Returns the entry's `quiescent_until`, or 0 unless `out` is consistent with it. */
int64_t wait_table_read_quiescence(int fd, int local_rank, struct quiescence *out);
/* For a rank. Whether the descriptor is some job's table, and not another kind of file. */
bool wait_table_is_one(int fd);
/* For a rank. Maps its entry until the process ends. Returns NULL on failure. */
struct wait_table_entry *wait_table_join(int fd, int local_rank);
