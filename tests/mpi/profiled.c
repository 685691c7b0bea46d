/* profiled.c - jobs whose profile and trace are known. The first argument names one. */
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "harness.h"

static int number; /* the second argument */
static char *program;

/* Rank `number` takes six times as long over each step. */
static void steps(void)
{
    static double halo[2][1024];
    for (int step = 0; step < 8; step++) {
        usleep(rank == number ? 120000 : 20000);
        MPI_Sendrecv(halo[0], 1024, MPI_DOUBLE, next, 0, halo[1], 1024, MPI_DOUBLE, previous, 0,
                     WORLD, MPI_STATUS_IGNORE);
        MPI_Allreduce(MPI_IN_PLACE, halo[0], 1, MPI_DOUBLE, MPI_SUM, WORLD);
    }
}

/* Rank 0 only waits for the others, which are equally slow. */
static void workers(void)
{
    if (rank)
        usleep(500000);
    MPI_Barrier(WORLD);
}

static void counts(void)
{
    static int data[100000], more[100];
    if (rank == 0) {
        MPI_Send(data, 3, MPI_INT, 1, 0, WORLD);
        MPI_Send(data, 100000, MPI_INT, 1, 0, WORLD);
        MPI_Send(data, 5, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    } else {
        MPI_Status status;
        MPI_Recv(data, 100000, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(data, 100000, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &status);
        CHECK(status.MPI_SOURCE == 0);
    }
    if (number)
        return;
    int sizes[] = { 2, 2 }, offsets[] = { 0, 2 };
    MPI_Alltoallv(data, sizes, offsets, MPI_INT, more, sizes, offsets, MPI_INT, WORLD);
    MPI_Allgather(MPI_IN_PLACE, 77, MPI_DATATYPE_NULL, data, 5, MPI_INT, WORLD);
    MPI_Scatterv(data, rank ? NULL : sizes, rank ? NULL : offsets, MPI_INT, more, 2, MPI_INT, 0,
                 WORLD);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    FAILS(MPI_Alltoallv(data, NULL, NULL, MPI_INT, more, NULL, NULL, MPI_INT, WORLD), MPI_ERR_ARG);
}

/* Once rank 0 is in MPI_Ssend, rank 1 aborts, raises signal `number`, or for -1 waits for ever. */
static void stuck(void)
{
    if (rank == 0)
        MPI_Ssend(&rank, 1, MPI_INT, 1, 0, WORLD);
    MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
    usleep(200000);
    printf("ready\n");
    fflush(stdout);
    if (number == 0)
        MPI_Abort(WORLD, 7);
    if (number > 0)
        raise(number);
    pause();
}

static void *exchange(void *tag)
{
    for (int i = 0; i < 20; i++)
        MPI_Sendrecv_replace(&(int){ 0 }, 1, MPI_INT, next, *(int *)tag, previous, *(int *)tag,
                             WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

static void threads(void)
{
    pthread_t ids[100];
    int tags[100];
    for (int i = 0; i < number; i++) {
        tags[i] = i;
        CHECK(pthread_create(&ids[i], NULL, exchange, &tags[i]) == 0);
    }
    for (int i = 0; i < number; i++)
        pthread_join(ids[i], NULL);
}

static void polls(void)
{
    for (int i = 0, found; i < number; i++)
        MPI_Iprobe(0, 0, WORLD, &found, MPI_STATUS_IGNORE);
}

/* Makes its calls once the file "go" exists. */
static void flood(void)
{
    printf("ready\n");
    fflush(stdout);
    while (access("go", F_OK) < 0)
        usleep(1000);
    for (int i = 0; i < number; i++)
        MPI_Barrier(MPI_COMM_SELF);
    fclose(fopen("done", "w"));
}

static void spawn(void)
{
    MPI_Comm children;
    MPI_Comm_spawn(program, (char *[]){ "steps", "1", NULL }, 2, MPI_INFO_NULL, 0, WORLD, &children,
                   MPI_ERRCODES_IGNORE);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = { CASE(steps), CASE(workers), CASE(counts),
                                              CASE(stuck), CASE(threads), CASE(polls),
                                              CASE(flood), CASE(spawn) };
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){ 0 });
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    program = argv[0];
    number = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
    for (int i = 0; i < COUNT_OF(cases); i++)
        if (strcmp(argv[1], cases[i].name) == 0)
            cases[i].run();
    return MPI_Finalize();
}
