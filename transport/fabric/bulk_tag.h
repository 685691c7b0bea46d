/* bulk_tag.h - the tags that pair the two ends of a bulk transfer over a fabric.
 * The receiver issues a tag, posts a tagged receive, and returns the tag in its bulk descriptor.
 * The sender then sends with that tag. Tags count up from a random start, so that a stranger cannot
 * guess one. They have 48 bits, since a provider may reserve the high bits for itself. */
#pragma once

#include <string.h>

#include "common/token.h"
#include "transport/transport.h"

/* Chooses the start for a receiver's counter. Returns 0 or -errno. */
static inline int bulk_tag_init(uint64_t *last_tag, struct cause *cause)
{
    struct token random;
    if (token_create(&random) < 0)
        return cause_from_errno(cause, "getrandom");
    memcpy(last_tag, random.bytes, sizeof *last_tag);
    return 0;
}

/* Returns a new tag, and also puts it in the descriptor. */
static inline uint64_t bulk_tag_issue(uint64_t *last_tag, struct bulk_descriptor *out)
{
    uint64_t tag = ++*last_tag & ((UINT64_C(1) << 48) - 1);
    out->length = sizeof tag;
    memcpy(out->bytes, &tag, sizeof tag);
    return tag;
}

/* Returns the tag in a receiver's descriptor. */
static inline uint64_t bulk_tag_of(const struct bulk_descriptor *descriptor)
{
    uint64_t tag = 0;
    memcpy(&tag, descriptor->bytes, min_size(descriptor->length, sizeof tag));
    return tag;
}
