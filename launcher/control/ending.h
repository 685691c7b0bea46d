/* ending.h - how a rank has ended, or has asked for the job to: the body of CONTROL_RANK_ENDED. */
#pragma once

#include "common/wire.h"

enum rank_ending {
    /* Its process is gone */
    ENDING_SUCCESS, /* the number is how often it called MPI_Finalize */
    ENDING_STATUS,
    ENDING_SIGNAL,
    /* One of those is yet to follow */
    ENDING_ABORT,
    ENDING_BAD_PMI,
    ENDING_PEER_UNREACHABLE, /* the number is the peer */
    ENDING_PEER_FINALIZED,   /* likewise */
    ENDING_COUNT
};

struct ending {
    int rank;
    enum rank_ending kind;
    int number;
    const char *detail; /* borrowed; may be NULL when sending */
    int64_t at;         /* by the agent's clock */
    bool was_told;      /* to end, before it began to */
    bool out_of_memory; /* the kernel has just killed a process there for that */
    int64_t wall_ns, cpu_ns, peak_bytes;
};

static inline bool ending_is_exit(const struct ending *ending)
{
    return ending->kind <= ENDING_SIGNAL;
}

void ending_encode(const struct ending *ending, struct buffer *out);
struct ending ending_decode(struct wire_reader *in, int job_size);
