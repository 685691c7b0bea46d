/* What libfabric and UCX must do for two ranks that share a kernel: wake a sleeper, leave an idle
 * one alone, and keep several frames in flight. */
#include <signal.h>
#include <sys/resource.h>

#include "harness.h"
#include "processes.h"

enum { EAGER_LIMIT = 64 << 10, BURST = 8 };

static int exchange(int value)
{
    MPI_Sendrecv_replace(&value, 1, MPI_INT, next, 0, previous, 0, WORLD, MPI_STATUS_IGNORE);
    return value;
}

static void receive_pattern(int length, int seed)
{
    unsigned char *bytes = allocate(length, 1);
    MPI_Status status;
    int count;
    MPI_Recv(bytes, length, MPI_BYTE, previous, 0, WORLD, &status);
    MPI_Get_count(&status, MPI_BYTE, &count);
    CHECK(count == length && has_pattern(bytes, length, seed));
    free(bytes);
}

static void send_pattern(int length, int seed)
{
    unsigned char *bytes = patterned(length, seed);
    MPI_Send(bytes, length, MPI_BYTE, next, 0, WORLD);
    free(bytes);
}

/* With spin_us at 0, each rank sleeps for each message. A lost wake-up costs at least a second, so
 * these many would exceed the job's time limit. */
static void every_message_wakes_its_receiver(void)
{
    for (int i = 0; i < 200; i++) {
        if (rank == 0)
            send_pattern(8, i);
        receive_pattern(8, i);
        if (rank != 0)
            send_pattern(8, i);
    }
}

static long sleeps_so_far(void)
{
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    return usage.ru_nvcsw;
}

static void an_idle_rank_seldom_wakes(void)
{
    exchange(0);
    long before = sleeps_so_far();
    if (rank == 0)
        pause_ms(1500); /* the idle time that is being tested */
    exchange(0);
    CHECK(sleeps_so_far() - before < 50);
}

/* Both ranks send first, so this ends only if each of these lengths is eager. */
static void messages_near_the_eager_limit_arrive_whole(void)
{
    for (int length = EAGER_LIMIT - 34; length <= EAGER_LIMIT; length++)
        send_pattern(length, length);
    for (int length = EAGER_LIMIT - 34; length <= EAGER_LIMIT; length++)
        receive_pattern(length, length);
}

/* Where a send completes only with the receiver's help, these return only if they fit a window. */
static void a_burst_does_not_wait_for_its_receiver(void)
{
    static const int lengths[] = { 12 << 10, EAGER_LIMIT };
    for (int i = 0; i < COUNT_OF(lengths); i++) {
        pid_t other = exchange(getpid());
        if (rank == 0) {
            CHECK(kill(other, SIGSTOP) == 0);
            AWAIT(task_state(other) == 'T');
        }
        for (int seed = 0; seed < BURST; seed++)
            (rank == 0 ? send_pattern : receive_pattern)(lengths[i], seed);
        if (rank == 0)
            CHECK(kill(other, SIGCONT) == 0);
    }
}

/* The receiver returns to find more short messages than it has posted buffers for, and then the
 * start of a long one. Run it without progress threads, which would take each in its turn. */
static void a_long_message_follows_a_backlog_of_short_ones(void)
{
    enum { SHORT_ONES = 100, LONG = 4 << 20 };
    unsigned char *bytes = patterned(LONG, rank);
    MPI_Request request;
    if (rank == 0)
        MPI_Isend(bytes, LONG, MPI_BYTE, 1, 1, WORLD, &request);
    exchange(0);
    if (rank == 1)
        MPI_Irecv(bytes, LONG, MPI_BYTE, 0, 1, WORLD, &request);
    pause_ms(rank == 0 ? 100 : 300);
    for (int i = 0; i < SHORT_ONES; i++)
        (rank == 0 ? send_pattern : receive_pattern)(8, i);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(has_pattern(bytes, LONG, 0));
    free(bytes);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(every_message_wakes_its_receiver),
        CASE(an_idle_rank_seldom_wakes),
        CASE(messages_near_the_eager_limit_arrive_whole),
        CASE(a_burst_does_not_wait_for_its_receiver),
        CASE(a_long_message_follows_a_backlog_of_short_ones),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
