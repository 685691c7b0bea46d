#include "transport/shm/ring.h"

#include <string.h>

enum { LINE = 64, LENGTH_BITS = 24, LENGTH_MASK = (1 << LENGTH_BITS) - 1 };

#define ASLEEP UINT64_C(1)
#define SLOTS_AHEAD (UINT64_C(8) << 32)

_Static_assert(sizeof(struct ring_slot) == LINE, "a slot is one cache line");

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

static uint32_t lap_at(uint64_t position)
{
    return (slots_of(position) / RING_SLOTS + 1) << LENGTH_BITS;
}

/* Where a payload starts. It never wraps: it skips what is left at the end of the area. */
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

static uint64_t advance(uint64_t position, size_t length)
{
    uint32_t bytes = bytes_of(position);
    if (length > RING_INLINE)
        bytes = payload_start(position, length) + (uint32_t)round_up(length, LINE);
    return (uint64_t)(slots_of(position) + 1) << 32 | bytes;
}

static bool within_reach(uint64_t end, uint64_t head)
{
    return slots_of(end) - slots_of(head) <= RING_SLOTS &&
           bytes_of(end) - bytes_of(head) <= RING_AREA;
}

/* Finds a value of the tail behind which the frame fits. */
static bool find_room(struct ring *ring, size_t length, uint64_t *tail)
{
    uint64_t head = atomic_load_explicit(&ring->head_seen, memory_order_acquire);
    *tail = atomic_load_explicit(&ring->tail, memory_order_relaxed);
    if (within_reach(advance(*tail, length), head))
        return true;
    /* The head is read first, so that it is never ahead of the tail. */
    head = atomic_load(&ring->head);
    *tail = atomic_load_explicit(&ring->tail, memory_order_relaxed);
    if (!within_reach(advance(*tail, length), head))
        return false;
    atomic_store_explicit(&ring->head_seen, head, memory_order_release);
    return true;
}

bool ring_has_room(struct ring *ring, size_t length)
{
    uint64_t tail;
    return find_room(ring, length, &tail);
}

/* Or each compare-and-swap of a burst would wait for the last slot's line to leave the reader. */
static void prefetch_to_write(const struct ring_slot *slot)
{
#ifdef __x86_64__ /* compilers avoid it, though the few CPUs that lack it ignore it */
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

    /* The slot goes last and all at once, since the reader takes its line back by polling. */
    if (frame->length >= NONTEMPORAL_MIN_LENGTH)
        nontemporal_copy_if_faster(tuner, payload_at(ring, tail, frame->length), frame->payload,
                                   frame->length);
    else if (frame->length)
        memcpy(payload_at(ring, tail, frame->length), frame->payload, frame->length);
    struct ring_slot *slot = slot_at(ring, tail);
    slot->source = frame->source;
    memcpy(slot->header, frame->header, sizeof slot->header);
    atomic_store_explicit(&slot->stamp, lap_at(tail) | (uint32_t)frame->length,
                          memory_order_release);
    prefetch_to_write(slot_at(ring, tail + SLOTS_AHEAD));
    return tail & ASLEEP ? RING_PUT_WAKE_READER : RING_PUT;
}

bool ring_peek(struct ring *ring, struct ring_frame *out)
{
    uint64_t head = ring->read;
    const struct ring_slot *slot = slot_at(ring, head);
    uint32_t stamp = atomic_load_explicit(&slot->stamp, memory_order_acquire);
    size_t length = stamp & LENGTH_MASK;
    if (stamp - length != lap_at(head))
        return false;
    if (UNLIKELY(length > RING_MAX_PAYLOAD))
        message_fatal("something has overwritten the job's shared memory");
    *out =
        (struct ring_frame){ slot->source, slot->header, payload_at(ring, head, length), length };
    return true;
}

void ring_consume(struct ring *ring, const struct ring_frame *frame)
{
    ring->read = advance(ring->read, frame->length);
    __builtin_prefetch(slot_at(ring, ring->read));
}

void ring_release(struct ring *ring)
{
    /* Sequentially consistent, because the reader next looks for writers that wait for room. */
    atomic_store(&ring->head, ring->read);
}

bool ring_try_sleep(struct ring *ring)
{
    uint64_t head = ring->read;
    uint64_t tail = head;
    return atomic_compare_exchange_strong(&ring->tail, &tail, head | ASLEEP) ||
           tail == (head | ASLEEP);
}
