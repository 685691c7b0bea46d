/* job.c - what a job costs beside its messages.
 *
 *     job                 init, one allreduce, finalize; timed from outside
 *     job ring            the same with a message to the next rank in place of the allreduce
 *     job failure FILE    rank 1 dies, having written the monotonic time in that file
 *     job spawn           spawns four ranks, and merges with them
 *     job memory          a rank's memory after init, and after an alltoall
 *     job idle            the CPU that a blocked rank uses, and how soon it wakes
 *     job uneven          rank 0 computes in steps, for each of which the others wait
 */
#include <signal.h>

#include "bench.h"

enum { WAKINGS = 21, STEPS = 400, ALLTOALL_BYTES = 4096 };

static void add_ranks(void)
{
    long own = rank, sum = 0;
    MPI_Allreduce(&own, &sum, 1, MPI_LONG, MPI_SUM, WORLD);
    require(sum == (long)size * (size - 1) / 2, "wrong sum");
}

static void pass_along(void)
{
    int previous = (rank + size - 1) % size, got = rank;
    MPI_Sendrecv_replace(&got, 1, MPI_INT, (rank + 1) % size, 0, previous, 0, WORLD,
                         MPI_STATUS_IGNORE);
    require(got == previous, "wrong data");
}

static void fail_while_awaited(const char *path)
{
    MPI_Barrier(WORLD);
    if (rank == 1) {
        FILE *file = fopen(path, "w");
        require(file && fprintf(file, "%.9f", seconds_on(CLOCK_MONOTONIC)) > 0 && fclose(file) == 0,
                "cannot write the time");
        raise(SIGKILL);
    }
    MPI_Barrier(WORLD);
}

static double kibibytes(const char *path, const char *field)
{
    char line[256];
    double value = -1;
    FILE *file = fopen(path, "r");
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, field, strlen(field)) == 0)
            value = strtod(line + strlen(field), NULL);
    require(value >= 0 && fclose(file) == 0, "cannot read this rank's memory");
    return value;
}

/* The proportional set size, which divides a shared page among its users, plus page tables. */
static double own_share(void)
{
    return kibibytes("/proc/self/smaps_rollup", "Pss:") + kibibytes("/proc/self/status", "VmPTE:");
}

static void report_mean(const char *name, double own)
{
    MPI_Allreduce(MPI_IN_PLACE, &own, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    report(name, own / size);
}

static void measure_memory(void)
{
    double resident = kibibytes("/proc/self/status", "VmRSS:"), share = own_share();
    report_mean("resident", resident);
    report_mean("share", share);
    size_t bytes = (size_t)size * ALLTOALL_BYTES;
    char *parts = malloc(2 * bytes);
    require(parts != NULL, "out of memory");
    memset(parts, rank, bytes);
    MPI_Alltoall(parts, ALLTOALL_BYTES, MPI_BYTE, parts + bytes, ALLTOALL_BYTES, MPI_BYTE, WORLD);
    require(parts[2 * bytes - 1] == (char)(size - 1), "wrong data");
    MPI_Barrier(WORLD);
    report_mean("share-after", own_share() - 2.0 * (double)bytes / 1024);
    free(parts);
}

/* Rank 1 sends a message after a pause. Returns, at rank 0, how long the message took. */
static double time_late_message(long milliseconds)
{
    double sent_at;
    MPI_Barrier(WORLD);
    if (rank == 1) {
        sleep_ms(milliseconds);
        sent_at = seconds_on(CLOCK_MONOTONIC);
        MPI_Send(&sent_at, 1, MPI_DOUBLE, 0, 0, WORLD);
        return 0;
    }
    MPI_Recv(&sent_at, 1, MPI_DOUBLE, 1, 0, WORLD, MPI_STATUS_IGNORE);
    return seconds_on(CLOCK_MONOTONIC) - sent_at;
}

static void idle(void)
{
    require(size == 2, "this needs two ranks");
    double delays[WAKINGS], used = -seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    time_late_message(1000);
    report("idle", 100 * (used + seconds_on(CLOCK_PROCESS_CPUTIME_ID)));
    for (int i = 0; i < WAKINGS; i++)
        delays[i] = time_late_message(20);
    report("waking", median(delays, WAKINGS) * 1e6);
}

static void work_unevenly(void)
{
    MPI_Barrier(WORLD);
    double start = seconds_on(CLOCK_MONOTONIC);
    for (int step = 0; step < STEPS; step++) {
        double until = seconds_on(CLOCK_THREAD_CPUTIME_ID) + 0.001;
        while (rank == 0 && seconds_on(CLOCK_THREAD_CPUTIME_ID) < until)
            continue;
        add_ranks();
    }
    report("uneven", (seconds_on(CLOCK_MONOTONIC) - start) / STEPS * 1e6);
}

/* The parent is a job of one rank. The children do the same from their side. */
static int spawn_and_merge(char *program)
{
    MPI_Comm others, all;
    MPI_Init(NULL, NULL);
    MPI_Comm_get_parent(&others);
    int is_child = others != MPI_COMM_NULL, count = 1;
    double start = seconds_on(CLOCK_MONOTONIC);
    if (!is_child)
        MPI_Comm_spawn(program, (char *[]){ "spawn", NULL }, 4, MPI_INFO_NULL, 0, WORLD, &others,
                       MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(others, is_child, &all);
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, all);
    if (!is_child)
        report("spawn", (seconds_on(CLOCK_MONOTONIC) - start) * 1e6);
    require(count == 5, "wrong sum");
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&others);
    return MPI_Finalize();
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "spawn") == 0)
        return spawn_and_merge(argv[0]);
    join_job(&argc, &argv);
    if (argc == 1)
        add_ranks();
    else if (argc == 3 && strcmp(argv[1], "failure") == 0)
        fail_while_awaited(argv[2]);
    else if (strcmp(argv[1], "ring") == 0)
        pass_along();
    else if (strcmp(argv[1], "memory") == 0)
        measure_memory();
    else if (strcmp(argv[1], "idle") == 0)
        idle();
    else if (strcmp(argv[1], "uneven") == 0)
        work_unevenly();
    else
        require(0, "a bad argument");
    MPI_Finalize();
    return 0;
}
