/* ring.h - many-writer, one-reader frame ring in shared memory.
 *
 * Each rank reads one ring, so neither memory nor polling grows with the number of its peers.
 * A frame takes one slot of one cache line, and the reader polls a stamp inside the next slot, so
 * a short frame moves one line. A longer payload goes in a separate area, where old data can never
 * be taken for a stamp. One compare-and-swap claims the slot and the room, and also tells the
 * writer whether the reader sleeps. All zeros is an empty ring. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "transport/shm/nontemporal.h"
#include "transport/transport.h"

enum {
    RING_SLOTS = 512,
    RING_INLINE = 40,
    RING_MAX_PAYLOAD = 32 << 10,
    RING_AREA = 8 * RING_MAX_PAYLOAD,
    RING_ALIGNMENT = 128, /* CPUs fetch cache lines in pairs */
};

struct ring_slot {
    _Atomic uint32_t stamp; /* lap << 24 | payload length */
    int32_t source;
    unsigned char header[TRANSPORT_HEADER_SIZE];
    unsigned char payload[RING_INLINE];
};

/* A position is slots << 32 | bytes of the area, each counted from the start and wrapping. */
struct ring {
    alignas(RING_ALIGNMENT) _Atomic uint64_t tail; /* its lowest bit says that the reader sleeps */
    _Atomic uint64_t head_seen; /* the writers' copy, which spares them the reader's line */
    alignas(RING_ALIGNMENT) _Atomic uint64_t head;
    alignas(RING_ALIGNMENT) uint64_t read; /* the reader's own, which may be ahead of the head */
    alignas(RING_ALIGNMENT) struct ring_slot slots[RING_SLOTS];
    unsigned char area[RING_AREA];
};

struct ring_frame {
    int source;
    const void *header, *payload;
    size_t length;
};

enum ring_put_result { RING_FULL, RING_PUT, RING_PUT_WAKE_READER };

enum ring_put_result ring_put(struct ring *ring, const struct ring_frame *frame,
                              struct nontemporal_tuner *tuner);
bool ring_has_room(struct ring *ring, size_t length);

/* Shows the oldest frame in place, if there is one. ring_consume then moves past it. */
bool ring_peek(struct ring *ring, struct ring_frame *out);
void ring_consume(struct ring *ring, const struct ring_frame *frame);
/* Frees the room of the frames that have been dropped. */
void ring_release(struct ring *ring);
/* Makes the next put ask for a wake-up. Fails if a frame is there or is being written. */
bool ring_try_sleep(struct ring *ring);
