/* nontemporal.h - copies long payloads into a peer's ring, with non-temporal stores if they help.
 *
 * Ordinary stores are faster while the two ranks share a cache. Across sockets, or the dies of an
 * EPYC, each line must first be taken from the reader, and non-temporal stores, which bypass the
 * cache, are twice as fast. A virtual machine cannot tell which case it is in, and ranks move
 * between CPUs, so both ways are timed every so often. Without SSE2 this is plain memcpy. */
#pragma once

#include <stdbool.h>

#include "common/util.h"

/* A shorter payload is not worth timing, so callers use memcpy for it. */
enum { NONTEMPORAL_MIN_LENGTH = 4 << 10 };

/* The measurements for one destination. All zeros is a tuner that has measured nothing. */
struct nontemporal_tuner {
    size_t position; /* the bytes copied since the current cycle of trials began */
    /* The best time in nanoseconds for 64 KiB, or 0 if unknown. The first is for ordinary stores,
     * and the second for non-temporal ones. */
    uint32_t best[2];
};

/* `into` must be aligned to a cache line. As after memcpy, a store with release ordering is enough
 * to publish the data. */
void nontemporal_copy_if_faster(struct nontemporal_tuner *tuner, void *into, const void *from,
                                size_t length) NOINLINE;
