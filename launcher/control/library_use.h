/* library_use.h - the body of CONTROL_LIBRARY: which MPI library a rank's program has started. */
#pragma once

#include <limits.h>

#include "common/wire.h"

/* Each comment says what the `detail` is. */
enum library_kind {
    LIBRARY_MUSTER,     /* the ABI that it presents */
    LIBRARY_UNEXAMINED, /* nothing; it is not Muster's, and the job has no need to know more */
    LIBRARY_NOT_FOUND, /* nothing; the program uses PMI or PMIx, and seems to have no MPI library */
    /* Another MPI's */
    LIBRARY_STATIC,    /* the program that it is linked into */
    LIBRARY_UNAUDITED, /* its path; the process has not loaded the audit library */
    LIBRARY_UNSWAPPED, /* its path; the audit library has let it through */
    LIBRARY_KINDS
};

struct library_use {
    int rank;
    int turn; /* how many MPI programs the rank has finished before this one */
    enum library_kind kind;
    const char *detail; /* borrowed */
};

static inline bool library_use_is_other_mpi(const struct library_use *use)
{
    return use->kind >= LIBRARY_STATIC;
}

static inline void library_use_encode(const struct library_use *use, struct buffer *out)
{
    wire_put_u32(out, (uint32_t)use->rank);
    wire_put_u32(out, (uint32_t)use->turn);
    wire_put_u32(out, use->kind);
    wire_put_text(out, use->detail);
}

/* Leaves the reader failed if the body is malformed. `detail` points into the body. */
static inline struct library_use library_use_decode(struct wire_reader *in, int job_size)
{
    struct library_use use = { .rank = wire_get_below(in, job_size) };
    use.turn = wire_get_below(in, INT_MAX);
    use.kind = (enum library_kind)wire_get_below(in, LIBRARY_KINDS);
    use.detail = wire_get_text(in);
    return use;
}
