/* overlap.c - what moves while the program is outside MPI, and what that costs a busy program.
 *
 *     overlap away       two ranks sleep between starting and waiting, as when a GPU computes
 *     overlap compute    every rank computes between starting a halo exchange and waiting for it
 */
#include <stdint.h>

#include "bench.h"

enum { KIB = 1 << 10, MIB = 1 << 20, WORDS = MIB / sizeof(float) * 16 };
enum { AWAY_MS = 80, TRIALS = 3, BATCHES = 15, BATCH_MICROSECONDS = 10000 };

static float *out, *in;
static int serial; /* differs in every operation, so that stale data cannot pass */

static double slowest(double seconds)
{
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return seconds;
}

/* These are small whole numbers, so that their sums are exact. */
static float word_of(int sender, int index)
{
    return (float)(index % 4093 + serial + sender);
}

static void start_trial(int words)
{
    serial++;
    for (int i = 0; i < words; i++)
        out[i] = word_of(rank, i);
    MPI_Barrier(WORLD);
}

/* Returns the time in MPI since `start`, not counting the time away. */
static double leave_and_wait(double start, MPI_Request requests[2])
{
    MPI_Status statuses[2];
    double inside = MPI_Wtime() - start;
    sleep_ms(AWAY_MS);
    start = MPI_Wtime();
    MPI_Waitall(2, requests, statuses);
    return slowest(inside + MPI_Wtime() - start);
}

/* Each of these does one trial, and returns its seconds at rank 0. */

static double exchange(void)
{
    MPI_Request requests[2];
    start_trial(WORDS);
    double start = MPI_Wtime();
    MPI_Irecv(in, WORDS, MPI_FLOAT, 1 - rank, 0, WORLD, &requests[0]);
    MPI_Isend(out, WORDS, MPI_FLOAT, 1 - rank, 0, WORLD, &requests[1]);
    double seconds = leave_and_wait(start, requests);
    for (int i = 0; i < WORDS; i++)
        require(in[i] == word_of(1 - rank, i), "wrong data");
    return seconds;
}

static double iallreduce(void)
{
    MPI_Request requests[2] = { MPI_REQUEST_NULL, MPI_REQUEST_NULL };
    start_trial(WORDS);
    double start = MPI_Wtime();
    MPI_Iallreduce(out, in, WORDS, MPI_FLOAT, MPI_SUM, WORLD, &requests[0]);
    double seconds = leave_and_wait(start, requests);
    for (int i = 0; i < WORDS; i++)
        require(in[i] == word_of(0, i) + word_of(1, i), "wrong sum");
    return seconds;
}

/* The lab's hosts share a kernel, so the two ranks read one clock. */
static double arrival(void)
{
    enum { COUNT = MIB / sizeof(float) };
    MPI_Request request;
    double sent_at;
    start_trial(COUNT);
    if (rank == 1) {
        sent_at = seconds_on(CLOCK_MONOTONIC);
        MPI_Isend(out, COUNT, MPI_FLOAT, 0, 0, WORLD, &request);
        sleep_ms(AWAY_MS);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Send(&sent_at, 1, MPI_DOUBLE, 0, 0, WORLD);
        return 0;
    }
    MPI_Recv(in, COUNT, MPI_FLOAT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    double arrived_at = seconds_on(CLOCK_MONOTONIC);
    MPI_Recv(&sent_at, 1, MPI_DOUBLE, 1, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < COUNT; i++)
        require(in[i] == word_of(1, i), "wrong data");
    return arrived_at - sent_at;
}

static void report_trials(const char *name, double (*trial)(void))
{
    double times[TRIALS];
    for (int i = 0; i < TRIALS; i++)
        times[i] = trial();
    report(name, median(times, TRIALS) * 1e6);
}

/* The work is a fixed number of turns, which take about that long, so whatever else uses the core
 * makes it longer. `volatile` keeps the compiler from moving it past the calls around it. */
static uint64_t work(uint64_t seed, int microseconds)
{
    enum { TURNS_IN_MICROSECOND = 550 };
    static volatile uint64_t kept;
    kept = seed;
    uint64_t state = kept;
    for (int i = 0; i < microseconds * TURNS_IN_MICROSECOND; i++)
        state = (state ^ state >> 29) * 6364136223846793005U + 1;
    return kept = state;
}

/* All ranks compute the same numbers, so each knows what it must receive. */
static void step(int microseconds, int halo_bytes)
{
    static uint64_t state;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    memset(out, ++serial, (size_t)halo_bytes);
    MPI_Irecv(in, halo_bytes, MPI_BYTE, (rank + size - 1) % size, 0, WORLD, &requests[0]);
    MPI_Isend(out, halo_bytes, MPI_BYTE, (rank + 1) % size, 0, WORLD, &requests[1]);
    state = work(state, microseconds);
    MPI_Waitall(2, requests, statuses);
    require(memcmp(in, out, (size_t)halo_bytes) == 0, "wrong data");
    uint64_t sum = 0;
    MPI_Allreduce(&state, &sum, 1, MPI_UINT64_T, MPI_SUM, WORLD);
    require(sum == state * (uint64_t)size, "wrong sum");
}

/* Returns how much longer the work now takes than it is meant to, on the slowest core. This counts
 * only the thread's own CPU time, with nothing outstanding, so MPI has no part in it. */
static double slowness(void)
{
    enum { MICROSECONDS = 1000 };
    double start = seconds_on(CLOCK_THREAD_CPUTIME_ID);
    work(0, MICROSECONDS);
    return slowest(seconds_on(CLOCK_THREAD_CPUTIME_ID) - start) * 1e6 / MICROSECONDS;
}

/* A batch is long enough to include a cost that comes only every few steps. A core's speed drifts
 * by a tenth from second to second, so each batch is scaled by the speed just before and after. */
static void report_steps(const char *name, int microseconds, int halo_bytes)
{
    int steps = BATCH_MICROSECONDS / microseconds;
    step(microseconds, halo_bytes); /* warms up */
    double times[BATCHES], before = slowness();
    for (int batch = 0; batch < BATCHES; batch++) {
        double seconds = -MPI_Wtime();
        for (int i = 0; i < steps; i++)
            step(microseconds, halo_bytes);
        seconds += MPI_Wtime();
        double after = slowness();
        times[batch] = seconds / steps / ((before + after) / 2);
        before = after;
    }
    report(name, median(times, BATCHES) * 1e6);
}

int main(int argc, char **argv)
{
    join_job(&argc, &argv);
    out = malloc(WORDS * sizeof *out);
    in = malloc(WORDS * sizeof *in);
    require(out && in, "out of memory");
    if (argc == 2 && strcmp(argv[1], "away") == 0 && size == 2) {
        memset(in, 255, WORDS * sizeof *in); /* so that no trial pays for its page faults */
        report_trials("exchange", exchange);
        report_trials("iallreduce", iallreduce);
        report_trials("arrival", arrival);
    } else {
        require(argc == 2 && strcmp(argv[1], "compute") == 0, "a bad argument");
        report_steps("short", 100, 4 * KIB);
        report_steps("long", 5000, 256 * KIB);
    }
    free(out);
    free(in);
    MPI_Finalize();
    return 0;
}
