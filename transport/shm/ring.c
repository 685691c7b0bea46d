#include "transport/shm/ring.h"

#include <string.h>

enum { LINE = 64, LENGTH_BITS = 24, LENGTH_MASK = (1 << LENGTH_BITS) - 1 };

#define ASLEEP UINT64_C(1)                    /* the flag in `tail` */
#define PREFETCH_DISTANCE (UINT64_C(8) << 32) /* eight slots, as a position */

_Static_assert(sizeof(struct ring_slot) == LINE, "a slot is one cache line");
_Static_assert((size_t)RING_MAX_PAYLOAD <= LENGTH_MASK, "a stamp can hold any length");
_Static_assert((RING_SLOTS & (RING_SLOTS - 1)) == 0 && (RING_AREA & (RING_AREA - 1)) == 0,
               "an index does not jump when its count wraps at 2^32");
_Static_assert(RING_AREA - RING_AREA / 8 >= 2 * RING_MAX_PAYLOAD,
               "any payload fits in an empty ring, even with room unreleased");

/* Positions */

static uint32_t slots_of(uint64_t position)
{
    return (uint32_t)(position >> 32);
}

static uint32_t bytes_of(uint64_t position)
{
    return (uint32_t)(position & ~ASLEEP);
}

static struct ring_slot *slot_at(struct ring *ring, uint64_t position)
{
    return &ring->slots[slots_of(position) % RING_SLOTS];
}

/* The lap of a frame at this position, shifted to its place in the stamp. */
static uint32_t lap_at(uint64_t position)
{
    return (slots_of(position) / RING_SLOTS + 1) << LENGTH_BITS;
}

/* A payload is always contiguous. One that would run off the end of the area starts at its
 * beginning instead, and the bytes that it skips count as used. */
static uint32_t payload_start(uint64_t position, size_t length)
{
    uint32_t left = RING_AREA - bytes_of(position) % RING_AREA;
    return bytes_of(position) + (length > left ? left : 0);
}

static unsigned char *payload_at(struct ring *ring, uint64_t position, size_t length)
{
    if (length <= RING_INLINE)
        return slot_at(ring, position)->payload;
    return ring->area + payload_start(position, length) % RING_AREA;
}

/* Returns the position after a frame with a payload of this length. It never has ASLEEP set. */
static uint64_t advance(uint64_t position, size_t length)
{
    uint32_t bytes = bytes_of(position);
    if (length > RING_INLINE)
        bytes = payload_start(position, length) + (uint32_t)round_up(length, LINE);
    return (uint64_t)(slots_of(position) + 1) << 32 | bytes;
}

/* Whether everything from `head` to `end` fits in the ring at once. */
static bool fits(uint64_t end, uint64_t head)
{
    return slots_of(end) - slots_of(head) <= RING_SLOTS &&
           bytes_of(end) - bytes_of(head) <= RING_AREA;
}

/* Writing */

/* Loads the tail, and returns whether a payload of this length would fit there. */
static bool find_room(struct ring *ring, size_t length, uint64_t *tail)
{
    ASSERT(length <= RING_MAX_PAYLOAD);
    /* The head is always loaded before the tail, so that it cannot appear to be ahead of it. */
    uint64_t head = atomic_load_explicit(&ring->head_seen, memory_order_acquire);
    *tail = atomic_load_explicit(&ring->tail, memory_order_relaxed);
    if (fits(advance(*tail, length), head))
        return true;
    head = atomic_load(&ring->head); /* sequentially consistent, for a writer about to sleep */
    *tail = atomic_load_explicit(&ring->tail, memory_order_relaxed);
    if (!fits(advance(*tail, length), head))
        return false;
    atomic_store_explicit(&ring->head_seen, head, memory_order_release);
    return true;
}

bool ring_has_room(struct ring *ring, size_t length)
{
    uint64_t tail;
    return find_room(ring, length, &tail);
}

/* Takes ownership of a slot's cache line ahead of time. Otherwise each send in a burst stalls in
 * its compare-and-swap, until the previous slot's line has come over from the reader. */
static void prefetch_to_write(const struct ring_slot *slot)
{
#ifdef __x86_64__
    /* Compilers do not emit PREFETCHW by default, though the few CPUs that lack it ignore it. */
    __asm__("prefetchw %0" : : "m"(*slot));
#else
    __builtin_prefetch(slot, 1);
#endif
}

enum ring_put_result ring_put(struct ring *ring, const struct ring_frame *frame,
                              struct nontemporal_tuner *tuner)
{
    uint64_t tail;
    do {
        if (!find_room(ring, frame->length, &tail))
            return RING_FULL;
    } while (!atomic_compare_exchange_weak(&ring->tail, &tail, advance(tail, frame->length)));

    /* The reader is polling the slot, and each poll takes the line away from us. So a long payload
     * is copied first, and the stores to the slot come together at the end. */
    if (frame->length >= NONTEMPORAL_MIN_LENGTH)
        nontemporal_copy_if_faster(tuner, payload_at(ring, tail, frame->length), frame->payload,
                                   frame->length);
    else if (frame->length)
        memcpy(payload_at(ring, tail, frame->length), frame->payload, frame->length);
    struct ring_slot *slot = slot_at(ring, tail);
    slot->writer = frame->writer;
    memcpy(slot->header, frame->header, sizeof slot->header);
    atomic_store_explicit(&slot->stamp, lap_at(tail) | (uint32_t)frame->length,
                          memory_order_release);
    prefetch_to_write(slot_at(ring, tail + PREFETCH_DISTANCE));
    return tail & ASLEEP ? RING_PUT_WAKE_READER : RING_PUT;
}

/* Reading */

bool ring_peek(struct ring *ring, uint32_t writer_count, struct ring_frame *out)
{
    uint64_t read = ring->read;
    const struct ring_slot *slot = slot_at(ring, read);
    uint32_t stamp = atomic_load_explicit(&slot->stamp, memory_order_acquire);
    uint32_t length = stamp & LENGTH_MASK;
    if (stamp - length != lap_at(read))
        return false;
    uint32_t writer = slot->writer;
    if (UNLIKELY(length > RING_MAX_PAYLOAD || writer >= writer_count))
        message_fatal("something has overwritten the job's shared memory");
    *out = (struct ring_frame){ writer, slot->header, payload_at(ring, read, length), length };
    return true;
}

void ring_consume(struct ring *ring, const struct ring_frame *frame)
{
    ASSERT(frame->header == slot_at(ring, ring->read)->header);
    ring->read = advance(ring->read, frame->length);
    ASSERT(fits(ring->read, atomic_load(&ring->head)));
    ASSERT(fits(atomic_load(&ring->tail), ring->read)); /* the reader never passes the tail */
    __builtin_prefetch(slot_at(ring, ring->read));
}

bool ring_release(struct ring *ring)
{
    uint64_t head = atomic_load_explicit(&ring->head, memory_order_relaxed);
    if (slots_of(ring->read) - slots_of(head) < RING_SLOTS / 8 &&
        bytes_of(ring->read) - bytes_of(head) < RING_AREA / 8)
        return false;
    /* This is sequentially consistent, because the caller next looks for sleeping writers. */
    atomic_store(&ring->head, ring->read);
    return true;
}

bool ring_try_sleep(struct ring *ring)
{
    uint64_t read = ring->read, tail = read;
    /* The flag is still set if something other than a frame ended the last sleep. */
    return atomic_compare_exchange_strong(&ring->tail, &tail, read | ASLEEP) ||
           tail == (read | ASLEEP);
}
