/* calls.c - times calls that do next to nothing, so that what --profile adds to each stands out. */
#include "bench.h"

enum { BATCHES = 31, CALLS = 20000 };

static void send_to_nobody(void)
{
    MPI_Send(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
}

/* These are two calls and a message. */
static void send_to_self(void)
{
    int received = -1;
    MPI_Send(&rank, 1, MPI_INT, rank, 0, WORLD);
    MPI_Recv(&received, 1, MPI_INT, rank, 0, WORLD, MPI_STATUS_IGNORE);
    require(received == rank, "a wrong message");
}

/* Reports the median microseconds for each call. */
static void measure(const char *name, void (*step)(void), int calls_in_step)
{
    double times[BATCHES];
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = MPI_Wtime();
        for (int i = 0; i < CALLS; i += calls_in_step)
            step();
        times[batch] = (MPI_Wtime() - start) * 1e6 / CALLS;
    }
    report(name, median(times, BATCHES));
}

int main(int argc, char **argv)
{
    join_job(&argc, &argv);
    if (rank == 0) {
        measure("nobody", send_to_nobody, 1);
        measure("self", send_to_self, 2);
    }
    return MPI_Finalize();
}
