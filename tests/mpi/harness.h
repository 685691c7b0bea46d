/* harness.h - runs a table of cases on every rank of a job, of any size.
 * The cases use only the standard's calls, so they can be checked against another MPI. */
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define WORLD MPI_COMM_WORLD
#define CHECK(condition) ((condition) ? (void)0 : check_failed(#condition, __FILE__, __LINE__))
#define FAILS(call, class) CHECK(error_class(call) == (class))
/* clang-format off */
#define CASE(function) { #function, function }
/* clang-format on */

struct test_case {
    const char *name;
    void (*run)(void);
};

static int rank, size, next, previous;
static const char *current_case = "";

static inline _Noreturn void check_failed(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: %s: rank %d of %d: not true: %s\n", file, line, current_case, rank,
            size, condition);
    MPI_Abort(WORLD, 1);
    exit(1);
}

static inline void *allocate(size_t count, size_t each)
{
    void *memory = calloc(count + 1, each);
    CHECK(memory);
    return memory;
}

/* A seeded generator, which gives the same numbers on every rank that uses the same seed. */
static inline int random_below(uint64_t *state, int limit)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (int)((*state >> 33) % (uint64_t)limit);
}

/* Returns the variable as a number, or 1 if it is not set. By convention, SEED picks other random
 * cases, and EFFORT multiplies their number. */
static inline int number_from(const char *variable)
{
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 10) : 1;
}

/* Guards the checks of behaviour that the standard leaves to each library. */
static inline bool is_muster(void)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(version, &(int){ 0 });
    return strncmp(version, "Muster", 6) == 0;
}

/* Test data that differs by offset and by seed, so that a misplaced byte is noticed. */
static inline unsigned char pattern_at(size_t offset, int seed)
{
    return (unsigned char)(offset * 7 + (offset >> 8) * 13 + (offset >> 16) + (size_t)seed * 31);
}

static inline unsigned char *patterned(size_t length, int seed)
{
    unsigned char *bytes = allocate(length, 1);
    for (size_t i = 0; i < length; i++)
        bytes[i] = pattern_at(i, seed);
    return bytes;
}

static inline int has_pattern(const unsigned char *bytes, size_t length, int seed)
{
    for (size_t i = 0; i < length; i++)
        if (bytes[i] != pattern_at(i, seed))
            return 0;
    return 1;
}

/* For tests in which passing time is the point. To wait for an event, see processes.h. */
static inline void pause_ms(long milliseconds)
{
    nanosleep(&(struct timespec){ milliseconds / 1000, milliseconds % 1000 * 1000000 }, NULL);
}

static inline int error_class(int code)
{
    int class;
    MPI_Error_class(code, &class);
    return class;
}

/* Runs the case that the first argument names, or all of them. */
static inline int run_cases(int argc, char **argv, const struct test_case *cases, int count)
{
#ifdef THREAD_LEVEL
    int provided;
    MPI_Init_thread(&argc, &argv, THREAD_LEVEL, &provided);
    CHECK(provided == THREAD_LEVEL);
#else
    MPI_Init(&argc, &argv);
#endif
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    int ran = 0;
    for (int i = 0; i < count; i++) {
        if (argc > 1 && strcmp(argv[1], cases[i].name) != 0)
            continue;
        current_case = cases[i].name;
        cases[i].run();
        MPI_Barrier(WORLD);
        ran++;
    }
    CHECK(ran > 0);
    MPI_Finalize();
    if (rank == 0)
        printf("%d cases passed on %d ranks\n", ran, size);
    return 0;
}
