/* lock_fairness.h - when a reader may overtake a writer that waits for a window's lock.
 * A reader asks for MPI_LOCK_SHARED, and a writer for MPI_LOCK_EXCLUSIVE.
 *
 * If readers always overtook, their locks could overlap for ever and starve the writer. If they
 * never did, a correct program could deadlock: a rank that holds a shared lock may be waiting for
 * the reader, by a message or through another lock. Nothing tells these two cases apart.
 *
 * So the two policies alternate, in periods that double as the writer waits. Readers are held back
 * in the first half of each period (#), and overtake in the second (.).
 *
 *     the writer's wait, in ms     0   2   4       8               16
 *                                  ###.##..####....########........########
 *
 * The writer gets the lock once a half period is longer than the readers keep it, so it waits a few
 * times as long as they do. A reader is held back for at most half of the writer's wait so far, or
 * for the first 1.6 ms of it. */
#pragma once

#include "common/util.h"

/* Returns how long a new reader is held back, or 0 if it may overtake now. */
static inline int64_t lock_fairness_delay_ns(int64_t writer_waited_ns)
{
    int64_t period = INT64_C(1) << 20;
    while (2 * period <= writer_waited_ns)
        period *= 2;
    int64_t delay = period + period / 2 - writer_waited_ns;
    return delay > 0 ? delay : 0;
}
