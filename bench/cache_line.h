/* cache_line.h - times a cache line's trip between two processes, to tell whether their cores share
 * a cache. Cores that share none are called "apart". In a virtual machine this changes from second
 * to second, and it changes some results threefold. */
#pragma once

#include <sched.h>
#include <stdatomic.h>
#include <time.h>

enum { LINE_BYTES = 256 };

#define APART_FROM_MICROSECONDS 0.15

static inline double microseconds(void)
{
    struct timespec now = { 0 };
    clock_gettime(CLOCK_MONOTONIC, &now); /* it fails only for a clock that does not exist */
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec * 1e-3;
}

/* `shared` has LINE_BYTES, and starts as zeros. Side 0 and side 1 both call this. */
static inline void line_there_and_back(char *shared, int side)
{
    static long turn;
    _Atomic long *lines[] = { (_Atomic long *)shared, (_Atomic long *)(shared + LINE_BYTES / 2) };
    if (turn++, side == 0)
        atomic_store_explicit(lines[0], turn, memory_order_release);
    for (int looks = 1; atomic_load_explicit(lines[!side], memory_order_acquire) != turn; looks++)
        if (looks % 10000 == 0)
            sched_yield();
    if (side == 1)
        atomic_store_explicit(lines[1], turn, memory_order_release);
}

/* Both sides call this. It takes the majority of several samples, as any one may be interrupted. */
static inline int line_is_apart(char *shared, int side)
{
    enum { TRIES = 9, TRIPS = 100 };
    int slow = 0;
    for (int i = 0; i < TRIES; i++) {
        double start = microseconds();
        for (int trip = 0; trip < TRIPS; trip++)
            line_there_and_back(shared, side);
        slow += microseconds() - start > 2 * TRIPS * APART_FROM_MICROSECONDS;
    }
    return slow > TRIES / 2;
}

/* Returns the suffix for a measurement's name, given line_is_apart() from before it and after. */
static inline const char *line_verdict(int was_apart, int is_apart)
{
    return was_apart != is_apart ? "/moved" : is_apart ? "/apart" : "";
}
