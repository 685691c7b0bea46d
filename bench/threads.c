/* threads.c - times calls while several threads use MPI. Each argument is KIND-THREADS. */
#include <pthread.h>

#include "timing.h"

enum { MOST_THREADS = 256, EXCHANGES = 500, QUERIES = 100000 };

static pthread_t threads[MOST_THREADS];

static void start_threads(size_t count, void *(*body)(void *number))
{
    for (size_t i = 0; i < count; i++)
        require(pthread_create(&threads[i], NULL, body, (void *)(i + 1)) == 0, "too many threads");
}

static void join_threads(size_t count)
{
    for (size_t i = 0; i < count; i++)
        require(pthread_join(threads[i], NULL) == 0, "cannot join a thread");
}

static void *exchange(void *number)
{
    int tag = (int)(size_t)number;
    for (long sent = 0, got; sent < EXCHANGES; sent++) {
        MPI_Sendrecv(&sent, 1, MPI_LONG, 1 - rank, tag, &got, 1, MPI_LONG, 1 - rank, tag, WORLD,
                     MPI_STATUS_IGNORE);
        require(got == sent, "wrong data");
    }
    return NULL;
}

static void *query(void *unused)
{
    for (int i = 0, got; i < QUERIES; i++)
        require(MPI_Comm_rank(WORLD, &got) == MPI_SUCCESS && got == rank, "a wrong rank");
    return NULL;
}

static void *block(void *number)
{
    MPI_Recv(NULL, 0, MPI_BYTE, 0, (int)(size_t)number, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    return NULL;
}

static int all_exchange(size_t count)
{
    start_threads(count, exchange);
    join_threads(count);
    return (int)count * EXCHANGES;
}

static int all_query(size_t count)
{
    start_threads(count, query);
    join_threads(count);
    return (int)count * QUERIES;
}

static int one_exchanges(size_t unused)
{
    exchange(NULL);
    return EXCHANGES;
}

static void run(const char *name, size_t count)
{
    require(count <= MOST_THREADS && size == 2, "a bad argument");
    if (is_kind(name, "blocked")) {
        start_threads(count, block);
        measure(name, one_exchanges, count);
        for (int tag = 1; tag <= (int)count; tag++)
            MPI_Send(NULL, 0, MPI_BYTE, 0, tag, MPI_COMM_SELF);
        join_threads(count);
    } else {
        require(is_kind(name, "exchange") || is_kind(name, "query"), "a bad argument");
        measure(name, is_kind(name, "query") ? all_query : all_exchange, count);
    }
}

int main(int argc, char **argv)
{
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    require(level == MPI_THREAD_MULTIPLE, "threads may not call MPI");
    return run_each(argc, argv, run);
}
