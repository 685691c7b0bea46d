/* timing.h - how the programs that take arguments of the form KIND-NUMBER time one of them.
 * With "--line FILE" first, two ranks on one kernel also say whether their cores shared a cache. */
#pragma once

#include <fcntl.h>
#include <sys/mman.h>

#include "bench.h"
#include "cache_line.h"

enum { MOST_BATCHES = 15, LEAST_BATCHES = 3 };

#define BATCH_SECONDS 0.004
#define MEASURE_SECONDS 0.25

/* Does one step, and returns how many operations that counts as. */
typedef int step_function(size_t number);

static char *line;

static inline int is_kind(const char *name, const char *kind)
{
    return strncmp(name, kind, strlen(kind)) == 0 && name[strlen(kind)] == '-';
}

static inline void *allocate(size_t bytes)
{
    void *memory = NULL;
    require(posix_memalign(&memory, 4096, bytes) == 0, "out of memory");
    return memory;
}

/* Returns the slowest rank's seconds. */
static inline double time_batch(step_function *step, size_t number, int steps, int *operations)
{
    *operations = 0;
    MPI_Barrier(WORLD);
    double seconds = -MPI_Wtime();
    for (int i = 0; i < steps; i++)
        *operations += step(number);
    seconds += MPI_Wtime();
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return seconds;
}

/* Reports the median microseconds for each operation. */
static inline void measure(const char *name, step_function *step, size_t number)
{
    int was_apart = line && line_is_apart(line, rank);
    int steps = 2, operations, batches = 0;
    time_batch(step, number, size, &operations); /* warms up */
    while (time_batch(step, number, steps, &operations) < BATCH_SECONDS)
        steps *= 2;
    double times[MOST_BATCHES], total = 0;
    while (batches < LEAST_BATCHES || (batches < MOST_BATCHES && total < MEASURE_SECONDS)) {
        double seconds = time_batch(step, number, steps, &operations);
        times[batches++] = seconds / operations;
        total += seconds;
    }
    char label[128];
    snprintf(label, sizeof label, "%s%s", name,
             line_verdict(was_apart, line && line_is_apart(line, rank)));
    report(label, median(times, batches) * 1e6);
}

/* Calls `run` with each argument, and then ends MPI. */
static inline int run_each(int argc, char **argv, void (*run)(const char *name, size_t number))
{
    int has_line = argc > 2 && strcmp(argv[1], "--line") == 0;
    if (has_line) {
        line = mmap(NULL, LINE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[2], O_RDWR), 0);
        require(size == 2 && line != MAP_FAILED, "--line needs two ranks and a file");
    }
    for (int i = 1 + 2 * has_line; i < argc; i++) {
        const char *dash = strchr(argv[i], '-');
        size_t number = dash ? strtoul(dash + 1, NULL, 10) : 0;
        require(number > 0, "a bad argument");
        run(argv[i], number);
    }
    return MPI_Finalize();
}
