/* ending.h - the body of CONTROL_RANK_ENDED: how a rank has exited, or why it has asked for the job
 * to end. */
#pragma once

#include "common/wire.h"

/* Each comment says what the ending's `number` is. */
enum rank_ending {
    /* The rank's process is gone. */
    ENDING_SUCCESS, /* how often it called MPI_Finalize */
    ENDING_STATUS,  /* its exit status */
    ENDING_SIGNAL,  /* the signal that killed it */
    /* The rank still runs, and one of the above will follow. */
    ENDING_ABORT,              /* the code that it gave MPI_Abort */
    ENDING_BAD_PMI,            /* nothing */
    ENDING_UNFINISHED_PROGRAM, /* nothing; it has called MPI_Init again without MPI_Finalize */
    ENDING_PEER_UNREACHABLE,   /* the rank that it cannot reach */
    ENDING_PEER_FINALIZED,     /* the rank that called MPI_Finalize while this one waited for it */
    ENDING_COUNT
};

struct ending {
    int rank;
    enum rank_ending kind;
    int number;
    const char *detail; /* the network's error, or the waiting call; borrowed, and may be NULL */
    int64_t at;         /* by the agent's now_ns() */
    bool was_told;      /* It was signalled to end before it began to. */
    bool out_of_memory; /* The kernel has just killed a process on that host for lack of memory. */
    int pid;            /* of a rank that has exited */
    int64_t wall_ns, cpu_ns, peak_bytes; /* what a rank that has exited used */
};

static inline bool ending_is_exit(const struct ending *ending)
{
    return ending->kind <= ENDING_SIGNAL;
}

void ending_encode(const struct ending *ending, struct buffer *out);
/* Leaves the reader failed if the body is malformed. `detail` points into the body. */
struct ending ending_decode(struct wire_reader *in, int job_size);
