/* request.h - what an agent asks of the head on behalf of its ranks, whichever protocol they speak.
 * Bodies are in wire.h's encoding. An answer is an errno value, or 0 and a body. */
#pragma once

#include "common/wire.h"

enum request_kind {
    /* Body: the purpose; a timeout in seconds; a count of jobs, or 0 for the whole of the caller's;
     * for each job, its name, a count of ranks or 0 for all, and those ranks; for a group, its
     * name; and then this host's data. The jobs, and each one's ranks, are in rising order.
     * Answer: every host's data, end to end. For FENCE_CONSTRUCT a new context id goes first. For
     * FENCE_PMI1 a flag does, and if it is off, the data is left out, for REQUEST_KEY to fetch.
     * ESRCH if a member does not exist or its host is gone, or ETIMEDOUT. */
    REQUEST_FENCE,
    /* Body: a rank; its job's name. The head passes the rank on to its agent (PMIx's direct modex).
     * Answer: the data that the rank has committed. ENOENT if it does not exist, or ended without
     * any. */
    REQUEST_FETCH,
    /* Body: the owner's rank; whether the first look-up removes the names; pairs of name and value.
     * Answer: nothing. EEXIST if a name is taken. */
    REQUEST_PUBLISH,
    /* Body: how many of the names to wait for; a timeout in seconds; the names.
     * Answer: the name, owner and value of each that is found. ENOENT if none is, or ETIMEDOUT. */
    REQUEST_LOOK_UP,
    /* Body: the owner's rank; the names, or none for all of that owner's.
     * Answer: nothing. ENOENT if they were not published. */
    REQUEST_UNPUBLISH,
    /* Body: nothing.
     * Answer: the mapping; the hosts' names, in its order; and each program's count of ranks. */
    REQUEST_DESCRIBE,
    /* Body: a PMI-1 key.
     * Answer: whether all the job's keys follow; and a journal (store.h), which has that key if the
     * job does. */
    REQUEST_KEY,
    /* Body: a struct spawn_request (spawn_request.h).
     * Answer, once all the new ranks have entered MPI_Init: the new job's name, and each program's
     * count of ranks. ECHILD if the job cannot start, and the body is then the cause. */
    REQUEST_SPAWN,
    REQUEST_KINDS
};

/* The head matches only fences that have the same purpose, members and name. */
enum fence_purpose {
    FENCE_PMI1,
    FENCE_PMIX,
    FENCE_CONNECT,
    FENCE_DISCONNECT,
    FENCE_CONSTRUCT, /* of a group */
    FENCE_DESTRUCT,
    FENCE_PURPOSES
};

/* A published value is text. This letter starts one that is a plain string. */
#define PUBLISHED_STRING "s"

/* Writes a REQUEST_FENCE's body up to the first job. A timeout of 0 means none. */
static inline void request_begin_fence(struct buffer *out, enum fence_purpose purpose, int seconds,
                                       size_t job_count)
{
    wire_put_u32(out, purpose);
    wire_put_u32(out, (uint32_t)seconds);
    wire_put_u32(out, (uint32_t)job_count);
}
