/* request.h - what a host asks of the whole job on behalf of its ranks, whichever protocol they
 * speak. Bodies are in wire.h's encoding. An answer is an errno value, or 0 and a body. */
#pragma once

#include "common/wire.h"

enum request_kind {
    /* Purpose, seconds to wait, a count of ranks (0 for all), those in rising order, then the
     * host's bytes. Answer: all hosts' bytes, end to end; ESRCH if a host is gone; or ETIMEDOUT. */
    REQUEST_FENCE,
    /* A rank. Its host answers with the bytes that it has committed, or ENOENT. */
    REQUEST_FETCH,
    /* Owner, whether the first look-up removes them, then pairs of name and value. Or EEXIST. */
    REQUEST_PUBLISH,
    /* How many to wait for, seconds to wait, and the names. Answer: name, owner and value of each
     * that is found; ENOENT if none is; or ETIMEDOUT. */
    REQUEST_LOOK_UP,
    /* Owner, and the names; none means all of that owner's. Or ENOENT. */
    REQUEST_UNPUBLISH,
    /* Answer: the hosts' names, in the order of the mapping, then each program's rank count. */
    REQUEST_DESCRIBE,
    REQUEST_KINDS
};

/* Fences meet only others of the same purpose. */
enum fence_purpose { FENCE_PMI1, FENCE_PMIX, FENCE_CONNECT, FENCE_DISCONNECT, FENCE_PURPOSES };

/* A published value is text. This letter starts one that is a plain string. */
#define PUBLISHED_STRING "s"

/* 0 seconds means no limit. */
static inline void request_begin_fence(struct buffer *out, enum fence_purpose purpose, int seconds,
                                       const int *ranks, size_t count)
{
    wire_put_u32(out, purpose);
    wire_put_u32(out, (uint32_t)seconds);
    wire_put_u32(out, (uint32_t)count);
    for (size_t i = 0; i < count; i++)
        wire_put_u32(out, (uint32_t)ranks[i]);
}
