/* nontemporal.h - writes long payloads into a peer's ring, in whichever of two ways is faster now.
 * Ordinary stores are, while both ranks share a cache. Where they do not, as across sockets or the
 * dies of an EPYC, each line must first be taken from the reader, and stores that bypass the cache
 * are twice as fast. A virtual machine cannot tell which it is, and it changes, so both are timed.
 */
#pragma once

#include <stdbool.h>

#include "common/util.h"

enum { NONTEMPORAL_MIN_LENGTH = 4 << 10 };

/* All zeros is a new one. */
struct nontemporal_tuner {
    size_t position;  /* bytes into its cycle */
    uint32_t best[2]; /* nanoseconds for 64 KiB, with ordinary stores and without; 0 if unknown */
};

/* `into` is aligned to a cache line. A release that follows publishes the data. */
void nontemporal_copy_if_faster(struct nontemporal_tuner *tuner, void *into, const void *from,
                                size_t length) NOINLINE;
