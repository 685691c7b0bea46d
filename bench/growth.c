/* growth.c - how the cost of many waiting messages, or of many communicators, grows with their
 * number. It runs on two ranks. */
#include "bench.h"

enum { MOST = 100000 };

static int values[MOST];
static MPI_Request requests[MOST];
static MPI_Comm comms[MOST];

static void send_all(int count)
{
    for (int i = 0; i < count; i++) {
        values[i] = i;
        MPI_Isend(&values[i], 1, MPI_INT, 0, i, WORLD, &requests[i]);
    }
}

/* Posts in reverse order, the worst case for a linear search. Half of them take any source. */
static void receive_all(int count)
{
    for (int i = count - 1; i >= 0; i--) {
        values[i] = -1;
        MPI_Irecv(&values[i], 1, MPI_INT, i % 2 ? 1 : MPI_ANY_SOURCE, i, WORLD, &requests[i]);
    }
}

static void exchange(int count, int first_rank)
{
    void (*begin)(int) = rank == 0 ? receive_all : send_all;
    if (rank == first_rank)
        begin(count);
    MPI_Barrier(WORLD);
    if (rank != first_rank)
        begin(count);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < count; i++)
        require(values[i] == i, "wrong data");
}

static void posted(int count)
{
    exchange(count, 0);
}

static void unexpected(int count)
{
    exchange(count, 1);
}

static void communicators(int count)
{
    for (int i = 0; i < count; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = 0; i < count; i++)
        MPI_Barrier(comms[i]);
    for (int i = 0; i < count; i++)
        MPI_Comm_free(&comms[i]);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(int count);
        int most;
    } measures[] = {
        { "posted_receives", posted, MOST },
        { "unexpected_messages", unexpected, MOST },
        { "communicators", communicators, MOST / 10 },
    };
    join_job(&argc, &argv);
    for (size_t i = 0; i < sizeof measures / sizeof *measures; i++) {
        for (int count = measures[i].most / 10; count <= measures[i].most; count *= 10) {
            MPI_Barrier(WORLD);
            double start = MPI_Wtime();
            measures[i].run(count);
            double taken = MPI_Wtime() - start;
            char name[64];
            snprintf(name, sizeof name, "%s-%d", measures[i].name, count);
            report(name, taken * 1e6);
        }
    }
    MPI_Finalize();
    return 0;
}
