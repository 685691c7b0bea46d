#include "launcher/agent/tick_clock.h"

#include "common/buffer.h"
#include "common/text.h"

#define CLOCK_SOURCE "/sys/devices/system/clocksource/clocksource0/current_clocksource"
#define LONGEST_NS 1e18

enum { READING_TRIES = 10, READING_NS = 500 };

/* It tries again if it was interrupted between the two clocks. */
static struct tick_reading read_both(bool uses_counter)
{
    for (int tries = 1;; tries++) {
        int64_t before = now_ns();
        uint64_t ticks = profile_ticks(uses_counter);
        int64_t after = now_ns();
        if (after - before < READING_NS || tries == READING_TRIES)
            return (struct tick_reading){ ticks, before + (after - before) / 2 };
    }
}

struct tick_clock tick_clock_start(void)
{
    struct buffer file = { 0 };
    const char *source = buffer_read_file(&file, CLOCK_SOURCE, 64) ? NULL : buffer_take_line(&file);
    bool uses_counter = source && text_has_word("tsc arch_sys_counter", source);
    buffer_free(&file);
    return (struct tick_clock){ uses_counter, .first = read_both(uses_counter) };
}

void tick_clock_update(struct tick_clock *clock)
{
    clock->last = read_both(clock->uses_counter);
    clock->ns_per_tick = (double)(clock->last.ns - clock->first.ns) /
                         ((double)(clock->last.ticks - clock->first.ticks) + 1);
}

int64_t tick_clock_duration(const struct tick_clock *clock, uint64_t ticks)
{
    double ns = (double)ticks * clock->ns_per_tick;
    return (int64_t)(ns < LONGEST_NS ? ns : LONGEST_NS);
}

int64_t tick_clock_time(const struct tick_clock *clock, uint64_t ticks)
{
    const struct tick_reading *last = &clock->last;
    return ticks > last->ticks ? last->ns + tick_clock_duration(clock, ticks - last->ticks)
                               : last->ns - tick_clock_duration(clock, last->ticks - ticks);
}
