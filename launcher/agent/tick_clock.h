/* tick_clock.h - turns the ticks of common/profile_table.h into this host's now_ns(). */
#pragma once

#include "common/profile_table.h"

struct tick_clock {
    bool uses_counter;
    struct tick_reading {
        uint64_t ticks;
        int64_t ns;
    } first, last;
    double ns_per_tick; /* between the two */
};

/* Chooses the CPU's counter if the kernel keeps its own time by that. */
struct tick_clock tick_clock_start(void);
/* Call it before converting, since conversions are exact only near the last reading. */
void tick_clock_update(struct tick_clock *clock);
/* These two give a result that may go on the wire, whatever the ticks are. */
int64_t tick_clock_duration(const struct tick_clock *clock, uint64_t ticks);
int64_t tick_clock_time(const struct tick_clock *clock, uint64_t ticks);
