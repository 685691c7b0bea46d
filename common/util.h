/* util.h - small macros and the clock, used everywhere. */
#pragma once

#include <assert.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
/* Returns the struct of this `type` whose `member` is at `pointer`. */
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define SWAP(a, b)                                                                                 \
    do {                                                                                           \
        __typeof__(a) swapped = (a);                                                               \
        (a) = (b);                                                                                 \
        (b) = swapped;                                                                             \
    } while (0)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
/* Marks a function that rarely runs, to keep it and the branches to it off the hot path. */
#define COLD __attribute__((cold, noinline))
/* Inlines everything that a function calls, except what is COLD or NOINLINE. On the path of a short
 * message, passing structs from call to call would otherwise cost more than the work itself. */
#define FLATTEN __attribute__((flatten))
#define NOINLINE __attribute__((noinline))
/* Has the compiler check a format string, whose position among the parameters counts from 1. */
#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

/* States an invariant. Only a build configured with --enable-assertions checks it. */
#ifdef CHECK_ASSERTIONS
#define ASSERT(condition) assert(condition)
#else
#define ASSERT(condition) ((void)sizeof(!(condition)))
#endif

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)

static inline size_t min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline int min_int(int a, int b)
{
    return a < b ? a : b;
}

static inline int max_int(int a, int b)
{
    return a > b ? a : b;
}

static inline size_t round_up(size_t value, size_t unit)
{
    return (value + unit - 1) / unit * unit;
}

/* The monotonic clock. All processes of a host share it. */
static inline int64_t now_ns(void)
{
    struct timespec now = { 0 };
    clock_gettime(CLOCK_MONOTONIC, &now); /* cannot fail for this clock */
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}
