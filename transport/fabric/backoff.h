/* backoff.h - how long a fabric may sleep on a descriptor that might miss something.
 * Such a descriptor is most likely to be silent about the next step of work that has just moved. So
 * the limit on a sleep is a fraction of the time since anything last did. A process that is idle,
 * or whose peer does not answer, then soon wakes only once a second. */
#pragma once

#include <stdbool.h>

#include "common/util.h"

struct backoff {
    bool has_moved;   /* the fabric sets this, which keeps the clock out of its `send` and `poll` */
    int64_t moved_at; /* when backoff_quiet_ns last found it set */
};

/* Returns the time since anything was sent or completed. */
static inline int64_t backoff_quiet_ns(struct backoff *backoff, int64_t now)
{
    if (backoff->has_moved)
        backoff->moved_at = now;
    backoff->has_moved = false;
    return now - backoff->moved_at;
}

/* Lowers `*milliseconds` to the limit after `quiet_ns`. `is_busy` says that work is in flight. */
static inline void backoff_limit(int64_t quiet_ns, bool is_busy, int *milliseconds)
{
    enum { BUSY_MS = 1, BUSY_FRACTION = 8, IDLE_MS = 20, LONGEST_MS = 1000 };
    int64_t quiet = quiet_ns / NS_PER_MS;
    int64_t limit = is_busy ? BUSY_MS + quiet / BUSY_FRACTION : IDLE_MS + quiet;
    limit = limit < LONGEST_MS ? limit : LONGEST_MS;
    if (*milliseconds > limit)
        *milliseconds = (int)limit;
}
