/* request.h - what an agent asks of the head on behalf of its ranks, whichever protocol they speak.
 * Bodies are in wire.h's encoding. An answer is an errno value, or 0 and a body. */
#pragma once

#include "common/wire.h"

enum request_kind {
    /* Body: the purpose; a timeout in seconds; a count of ranks, or 0 for the whole job; those
     * ranks in rising order; and then this host's data. Answer: every host's data, end to end.
     * ESRCH if a host is gone, or ETIMEDOUT. */
    REQUEST_FENCE,
    /* Body: a rank. The head passes the request to that rank's agent (PMIx's direct modex).
     * Answer: the data that the rank has committed. ENOENT if it ended without any. */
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
     * Answer: the hosts' names, in the order of the mapping, and each program's count of ranks. */
    REQUEST_DESCRIBE,
    REQUEST_KINDS
};

/* The head matches only fences that have the same purpose and the same ranks. */
enum fence_purpose { FENCE_PMI1, FENCE_PMIX, FENCE_CONNECT, FENCE_DISCONNECT, FENCE_PURPOSES };

/* A published value is text. This letter starts one that is a plain string. */
#define PUBLISHED_STRING "s"

/* Writes a REQUEST_FENCE's body up to the host's data. A timeout of 0 means none. */
static inline void request_begin_fence(struct buffer *out, enum fence_purpose purpose, int seconds,
                                       const int *ranks, size_t count)
{
    wire_put_u32(out, purpose);
    wire_put_u32(out, (uint32_t)seconds);
    wire_put_u32(out, (uint32_t)count);
    for (size_t i = 0; i < count; i++)
        wire_put_u32(out, (uint32_t)ranks[i]);
}
