/* bench.c - the benchmark that every MPI is given. Each result is checked, and a wrong one ends
 * the job. Rank 0 prints "measured NAME MICROSECONDS" for each measure.
 *
 *     bench job         init, one allreduce, finalize; timed from outside
 *     bench messages    ping-pong, windows of sends and allreduce between two ranks
 *     bench failure     rank 1 dies, having written the monotonic time in the file named next
 */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { WINDOW = 64, BATCHES = 15, LONGEST = 4 << 20 };

#define BATCH_SECONDS 0.004

static int rank, size;
static double *out, *in;
static double serial; /* differs in every operation, so that stale data cannot pass */

static void require(int condition, const char *what)
{
    if (condition)
        return;
    fprintf(stderr, "bench: rank %d: %s\n", rank, what);
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

static void stamp(double *message, int count)
{
    message[0] = message[count - 1] = serial;
}

static void check_stamp(const double *message, int count, double expected)
{
    require(message[0] == expected && message[count - 1] == expected, "wrong data");
}

/* Each of these does one step, and returns how many operations that counts as. */

static int ping_pong(int count)
{
    serial++;
    stamp(out, count);
    if (rank == 0)
        MPI_Send(out, count, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(in, count, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(out, count, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
    check_stamp(in, count, serial);
    return 2;
}

static int window(int count)
{
    MPI_Request requests[WINDOW];
    for (size_t i = 0; i < WINDOW; i++) {
        serial++;
        if (rank == 0) {
            stamp(out + i * count, count);
            MPI_Isend(out + i * count, count, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, &requests[i]);
        } else {
            MPI_Irecv(in + i * count, count, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &requests[i]);
        }
    }
    MPI_Status statuses[WINDOW];
    MPI_Waitall(WINDOW, requests, statuses);
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        return WINDOW;
    }
    MPI_Send(NULL, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
    for (size_t i = 0; i < WINDOW; i++)
        check_stamp(in + i * count, count, serial - (double)(WINDOW - 1 - i));
    return WINDOW;
}

static int allreduce(int count)
{
    serial++;
    stamp(out, count);
    MPI_Allreduce(out, in, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    check_stamp(in, count, serial * size);
    return 1;
}

static const struct measure {
    const char *name;
    int (*step)(int count);
    int bytes;
    int copies; /* how many ranks' data adds up in `in`; 0 if only stamps can be checked */
} measures[] = {
    { "latency-8", ping_pong, 8, 1 },
    { "latency-4096", ping_pong, 4096, 1 },
    { "latency-65536", ping_pong, 65536, 1 },
    { "latency-1048576", ping_pong, 1 << 20, 1 },
    { "window-8", window, 8, 0 },
    { "allreduce-8", allreduce, 8, 2 },
    { "allreduce-4194304", allreduce, LONGEST, 2 },
};

/* Returns the seconds for each operation. */
static double time_batch(const struct measure *measure, int steps)
{
    int operations = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int i = 0; i < steps; i++)
        operations += measure->step(measure->bytes / (int)sizeof(double));
    return (MPI_Wtime() - start) / operations;
}

/* Warms up, and finds how many steps fill a batch. */
static int choose_steps(const struct measure *measure)
{
    time_batch(measure, 4);
    for (int steps = 2;; steps *= 2) {
        double start = MPI_Wtime();
        time_batch(measure, steps);
        int enough = MPI_Wtime() - start >= BATCH_SECONDS;
        MPI_Bcast(&enough, 1, MPI_INT, 0, MPI_COMM_WORLD);
        if (enough)
            return steps;
    }
}

static int compare_times(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void run(const struct measure *measure)
{
    int count = measure->bytes / (int)sizeof(double);
    for (int i = 0; i < count; i++) {
        out[i] = i;
        in[i] = -1;
    }
    int steps = choose_steps(measure);
    double times[BATCHES];
    for (int i = 0; i < BATCHES; i++)
        times[i] = time_batch(measure, steps);
    for (int i = 1; i < count - 1 && measure->copies; i++)
        require(in[i] == (double)i * measure->copies, "wrong data");
    qsort(times, BATCHES, sizeof *times, compare_times);
    if (rank == 0)
        printf("measured %s %.4f\n", measure->name, times[BATCHES / 2] * 1e6);
}

static void fail_while_awaited(const char *path)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) {
        FILE *file = fopen(path, "w");
        struct timespec now;
        require(file && clock_gettime(CLOCK_MONOTONIC, &now) == 0 &&
                    fprintf(file, "%lld.%09ld", (long long)now.tv_sec, now.tv_nsec) > 0 &&
                    fclose(file) == 0,
                "cannot write the time");
        raise(SIGKILL);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    require(size > 1, "the ranks are not one job");

    if (argc == 2 && strcmp(argv[1], "job") == 0) {
        long own = rank, sum = 0;
        MPI_Allreduce(&own, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
        require(sum == (long)size * (size - 1) / 2, "wrong sum");
    } else if (argc == 3 && strcmp(argv[1], "failure") == 0) {
        fail_while_awaited(argv[2]);
    } else {
        require(argc == 2 && strcmp(argv[1], "messages") == 0 && size == 2,
                "usage: bench job, bench failure FILE, or bench messages on two ranks");
        out = aligned_alloc(4096, LONGEST);
        in = aligned_alloc(4096, LONGEST);
        require(out && in, "out of memory");
        for (size_t i = 0; i < sizeof measures / sizeof *measures; i++)
            run(&measures[i]);
        free(out);
        free(in);
    }
    MPI_Finalize();
    return 0;
}
