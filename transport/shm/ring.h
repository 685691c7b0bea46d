/* ring.h - a FIFO of frames in shared memory, with many writers and one reader.
 *
 * Each rank reads one ring, into which all the ranks of its host write, so neither its memory nor
 * its polling grows with the number of its peers. A frame takes one slot, which is one cache line.
 * The reader polls a stamp inside the next slot, so a short frame moves just that line from one CPU
 * to the other. A payload beyond RING_INLINE bytes goes in a separate area, where old data can
 * never be mistaken for a stamp. All zeros is an empty ring. No function blocks.
 *
 *                 head               read                            tail
 *                  v                  v                               v
 *   slots   free   | consumed, and    | claimed by writers, and each  |   free
 *                  | not yet released | published once it is written  |
 *
 * The area holds the long payloads of the same frames, in the same order.
 *
 * The three cursors are positions. A position counts slots in its high 32 bits, and bytes of the
 * area in its low 32, so one atomic word covers both. The counts only grow, wrapping at 2^32, and
 * are reduced modulo RING_SLOTS or RING_AREA for use as indices. A slot does not say where its
 * payload is, because the reader can work that out from its own position, just as the writer did.
 *
 * A frame goes through four steps.
 *
 * 1. Claim. The writer checks that the frame fits within one ring's length of `head`, and advances
 *    `tail` with a compare-and-swap. It loads `head` with at least acquire ordering, to pair with
 *    step 4, so it cannot overwrite what the reader is still reading. Its first load of `tail` is
 *    relaxed, since the swap fails if that value was stale.
 * 2. Publish. The writer fills in the payload and the slot, and then stores the stamp with release
 *    ordering. Writers may publish out of order, but the reader goes in the order of their claims.
 * 3. Read. The reader loads the stamp at `read` with acquire ordering, to pair with step 2. The
 *    frame is there if the stamp has the current lap, so stamps never need to be cleared. The
 *    reader uses the frame in place, and advances `read`.
 * 4. Release. Once it has consumed an eighth of the ring, the reader stores `read` in `head`, which
 *    frees that room. The store is a full fence, which would delay every message if each had one.
 *
 * A reader that wants to sleep sets the lowest bit of `tail`, with a compare-and-swap that succeeds
 * only if `tail` equals `read`. The next claim clears the bit, and that writer alone must wake the
 * reader, after publishing. Both sides swap the same word, so either the reader sees the claim or
 * the writer sees the bit. The swaps are sequentially consistent, so the writer also sees whatever
 * the reader stored before it slept, such as the name of its doorbell.
 *
 * A writer that finds the ring full may want to sleep too. The flags for that are in shm.c:
 *
 *   writer                                  reader
 *   sets its flag                           ring_release, which stores `head`
 *   ring_has_room, which loads `head`       loads the flags
 *   sleeps if there is still no room        wakes those writers, one at a time
 *
 * Each side stores and then loads, so all four accesses are sequentially consistent. With weaker
 * ordering both loads could miss the other side's store, and the writer would sleep for ever. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "transport/shm/nontemporal.h"
#include "transport/transport.h"

enum {
    RING_SLOTS = 512,
    RING_INLINE = 40, /* the longest payload that fits in a slot */
    RING_MAX_PAYLOAD = 32 << 10,
    RING_AREA = 8 * RING_MAX_PAYLOAD,
    RING_ALIGNMENT = 128, /* prevents false sharing even on CPUs that fetch cache lines in pairs */
};

struct ring_slot {
    /* The lap is in the top 8 bits, and the payload's length in the rest. The lap counts the trips
     * round the ring from 1, so a slot of zeros holds no frame. */
    _Atomic uint32_t stamp;
    uint32_t writer; /* the writer's index among the processes that share the memory */
    unsigned char header[TRANSPORT_HEADER_SIZE];
    unsigned char payload[RING_INLINE];
};

struct ring {
    /* The end of what has been claimed. Payloads take whole cache lines, which leaves the lowest
     * bit free to say that the reader sleeps. */
    alignas(RING_ALIGNMENT) _Atomic uint64_t tail;
    /* The writers' copy of `head`, which they refresh only when the ring looks full. This keeps
     * them off a line that the reader writes. A stale copy only understates the room. It is stored
     * with release and loaded with acquire, to pass step 4's ordering on to the other writers. */
    _Atomic uint64_t head_seen;
    /* The end of what has been released. Only the reader stores it. */
    alignas(RING_ALIGNMENT) _Atomic uint64_t head;
    /* The next frame to read. It is private to the reader. */
    alignas(RING_ALIGNMENT) uint64_t read;
    alignas(RING_ALIGNMENT) struct ring_slot slots[RING_SLOTS];
    unsigned char area[RING_AREA];
};

struct ring_frame {
    uint32_t writer;
    const void *header, *payload;
    size_t length; /* of the payload, which is at most RING_MAX_PAYLOAD */
};

/* For writers */

enum ring_put_result {
    RING_FULL, /* nothing was written */
    RING_PUT,
    RING_PUT_WAKE_READER, /* the frame was written, and the caller must now wake the reader */
};

/* Claims room for a frame, copies it in and publishes it. Only long payloads use the tuner. */
enum ring_put_result ring_put(struct ring *ring, const struct ring_frame *frame,
                              struct nontemporal_tuner *tuner);
/* Whether a frame with a payload of this length would fit now. */
bool ring_has_room(struct ring *ring, size_t length);

/* For the reader */

/* Shows the oldest frame in place, or returns false if it has not been published yet. The frame's
 * writer is below `writer_count`: a slot that says otherwise is corrupt, and ends the process. */
bool ring_peek(struct ring *ring, uint32_t writer_count, struct ring_frame *out);
/* Moves past the frame that ring_peek has shown. */
void ring_consume(struct ring *ring, const struct ring_frame *frame);
/* Gives the room of the consumed frames back to the writers, if that is an eighth of the slots or
 * of the area. Returns whether it has. */
bool ring_release(struct ring *ring);
/* Makes the next put ask for a wake-up. Returns false if a frame is there or is being written. */
bool ring_try_sleep(struct ring *ring);
