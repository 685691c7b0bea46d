/* outbox.h - shared memory that one rank writes and any number of others read. Each rank of a host
 * has an outbox. The transport only provides them, and mpi/coll/publish.h has the protocol. All
 * zeros is an empty outbox, and its pages take memory only once they are used. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "transport/transport.h"

enum { OUTBOX_ENTRIES = 64, OUTBOX_AREA = 512 << 10 };
enum { OUTBOX_FEWEST_RANKS = 3 }; /* two gain nothing over messages */
enum { OUTBOX_INLINE = 40, OUTBOX_SHORT = 1024, OUTBOX_PAYLOAD = 16 << 10 }; /* payloads' lengths */

struct outbox_entry {
    alignas(64) _Atomic uint64_t key; /* 0 while there is none; an entry is one cache line */
    uint64_t length;
    _Atomic uint32_t signature, part; /* the latter is the latest that is in the area */
    char payload[OUTBOX_INLINE];
};

struct outbox {
    struct outbox_entry entries[OUTBOX_ENTRIES];
    char short_payloads[OUTBOX_ENTRIES][OUTBOX_SHORT];
    char payloads[8][OUTBOX_PAYLOAD]; /* every eighth entry shares one, to take few pages */
    char area[OUTBOX_AREA];           /* for one entry that is longer still */
    _Atomic uint32_t acknowledged[];  /* by index: how many of that writer's entries were read */
};

/* One process's view of its host's outboxes, which lie end to end. */
struct outboxes {
    char *memory;
    uint32_t count, own_index;
    /* The rest is the user's, and starts as zeros. */
    uint64_t held, counted; /* a bit for each entry that may still be read */
    uint32_t readers;       /* of all counted entries so far */
    unsigned buffers;       /* a bit for each of `payloads` that is taken, and one for the area */
};

static inline size_t outbox_size(uint32_t count)
{
    return round_up(sizeof(struct outbox) + count * sizeof(uint32_t), 4096);
}

static inline struct outbox *outbox_at(const struct outboxes *outboxes, uint32_t index)
{
    return (struct outbox *)(outboxes->memory + index * outbox_size(outboxes->count));
}
