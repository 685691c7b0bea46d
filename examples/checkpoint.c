/* A long job that survives being restarted. Its result has the same bits on any number of ranks,
 * and however often it is interrupted. FILE must be on storage that every host can reach.
 *
 *     mpicc checkpoint.c -o checkpoint
 *     mpirun --max-restarts 10 --min-np 2 -np 4 ./checkpoint FILE STEPS
 */
#include <inttypes.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sysexits.h>
#include <unistd.h>

enum { ITEMS = 100000, STEPS_BETWEEN_SAVES = 1000 };

struct state {
    uint64_t step, value;
};

static volatile sig_atomic_t was_warned;

static void note_warning(int signal)
{
    was_warned = 1;
}

static void fail(const char *path)
{
    perror(path);
    MPI_Abort(MPI_COMM_WORLD, EX_IOERR);
}

static void load(const char *path, struct state *state)
{
    if (access(path, F_OK) < 0)
        return; /* This is the first attempt. */
    FILE *file = fopen(path, "r");
    if (!file || fscanf(file, "%" SCNu64 " %" SCNx64, &state->step, &state->value) != 2 ||
        fclose(file) != 0)
        fail(path);
}

/* A rename is atomic, so a crash leaves either the old checkpoint or the new one. */
static void save(const char *path, struct state state)
{
    char temporary[4096];
    snprintf(temporary, sizeof temporary, "%s.new", path);
    FILE *file = fopen(temporary, "w");
    if (!file || fprintf(file, "%" PRIu64 " %" PRIx64 "\n", state.step, state.value) < 0 ||
        fflush(file) != 0 || fsync(fileno(file)) < 0 || fclose(file) != 0 ||
        rename(temporary, path) < 0)
        fail(temporary);
}

/* This stands for the real work. Sums of integers do not depend on how the items are divided. */
static uint64_t work_on(uint64_t item, struct state state)
{
    uint64_t x = (state.value + state.step * ITEMS + item) * 0x9e3779b97f4a7c15;
    return (x ^ x >> 31) * x;
}

int main(int argc, char **argv)
{
    /* When a host shuts down, systemd follows SIGTERM with SIGHUP. */
    signal(SIGTERM, note_warning);
    signal(SIGHUP, note_warning);
    MPI_Init(&argc, &argv);
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    char *end = "";
    uint64_t steps = argc == 3 ? strtoull(argv[2], &end, 10) : 0;
    if (!steps || *end) {
        fprintf(stderr, "usage: checkpoint FILE STEPS\n");
        MPI_Abort(MPI_COMM_WORLD, EX_USAGE);
    }

    struct state state = { 0 };
    if (rank == 0) {
        load(argv[1], &state);
        printf("%d ranks start at step %" PRIu64 "\n", size, state.step);
        fflush(stdout);
    }
    MPI_Bcast(&state, 2, MPI_UINT64_T, 0, MPI_COMM_WORLD);

    /* The warning reaches ranks at different times, so they add it up to stop at the same step. */
    enum { VALUE, WARNINGS };
    uint64_t sums[2] = { 0 };
    while (state.step < steps && !sums[WARNINGS]) {
        sums[VALUE] = 0;
        for (int item = rank; item < ITEMS; item += size)
            sums[VALUE] += work_on((uint64_t)item, state);
        sums[WARNINGS] = (uint64_t)was_warned;
        MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
        state = (struct state){ state.step + 1, sums[VALUE] };
        if (rank == 0 && (sums[WARNINGS] || state.step % STEPS_BETWEEN_SAVES == 0))
            save(argv[1], state);
    }

    if (rank == 0 && state.step < steps)
        printf("saved step %" PRIu64 "\n", state.step);
    else if (rank == 0)
        printf("the result of %" PRIu64 " steps is %016" PRIx64 "\n", state.step, state.value);
    MPI_Finalize();
    return state.step < steps ? EX_TEMPFAIL : 0;
}
