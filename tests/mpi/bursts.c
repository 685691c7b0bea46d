/* What lingers in the kernel after sends over TCP, on two ranks. Muster alone promises this. */
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "harness.h"

enum { BURST = 40, FEW = 8, TRIES = 1000, MOST_FDS = 64 };

static MPI_Request requests[BURST];
static MPI_Status statuses[BURST];
static int values[BURST];

static bool anything_lingers(void)
{
    int unsent;
    for (int fd = 0; fd < MOST_FDS; fd++)
        if (ioctl(fd, SIOCOUTQNSD, &unsent) == 0 && unsent)
            return true;
    return false;
}

static void start_sends(int first, int end)
{
    for (int i = first; i < end; i++) {
        values[i] = i;
        MPI_Isend(&values[i], 1, MPI_INT, 1, 0, WORLD, &requests[i]);
    }
}

/* Rank 0 takes the step, which sends so many and returns whether anything lingers. */
static bool try_step(bool (*step)(void), int count)
{
    for (int i = 0; i < BURST; i++)
        requests[i] = MPI_REQUEST_NULL;
    MPI_Barrier(WORLD);
    int lingers = rank == 0 && step();
    MPI_Waitall(BURST, requests, statuses);
    for (int i = 0, value; rank == 1 && i < count; i++) {
        MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(value == i);
    }
    MPI_Bcast(&lingers, 1, MPI_INT, 0, WORLD);
    return lingers;
}

/* A burst needs speed, and the kernel may send it early, so one try that goes as wanted will do. */
static void expect(bool (*step)(void), int count, bool wanted)
{
    int try = 0;
    while (try < TRIES && try_step(step, count) != wanted)
        try++;
    CHECK(try < TRIES);
}

/* Now and then the kernel holds data back for reasons of its own. */
static void expect_no_lingering(bool (*step)(void), int count)
{
    int held = 0;
    for (int try = 0; try < 20; try++)
        held += try_step(step, count);
    CHECK(held < 10);
}

static bool burst(void)
{
    start_sends(0, BURST);
    return anything_lingers();
}

/* For the steps after which nothing may linger: a try counts only if something did before. */
static bool burst_of_all_but_one(void)
{
    start_sends(0, BURST - 1);
    return anything_lingers();
}

static bool burst_and_wait(void)
{
    bool lingered = burst();
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    return !lingered || anything_lingers();
}

static bool burst_and_test(void)
{
    bool lingered = burst();
    MPI_Testall(BURST, requests, &(int){ 0 }, statuses);
    return !lingered || anything_lingers();
}

static bool burst_and_send(void)
{
    bool lingered = burst_of_all_but_one();
    MPI_Send(&(int){ BURST - 1 }, 1, MPI_INT, 1, 0, WORLD);
    return !lingered || anything_lingers();
}

static bool burst_and_collective(void)
{
    bool lingered = burst();
    MPI_Barrier(MPI_COMM_SELF);
    return !lingered || anything_lingers();
}

/* Neither call has to wait. */
static bool burst_and_receive(bool probes)
{
    MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF);
    MPI_Probe(0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    bool lingered = burst();
    if (probes)
        MPI_Probe(0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    bool lingers = probes && anything_lingers();
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    return !lingered || lingers || anything_lingers();
}

static bool burst_and_probe(void)
{
    return burst_and_receive(true);
}

static bool burst_and_recv(void)
{
    return burst_and_receive(false);
}

static bool lone_after_a_wait(void)
{
    start_sends(0, FEW);
    MPI_Waitall(FEW, requests, statuses);
    start_sends(FEW, FEW + 1);
    return anything_lingers();
}

static bool few(void)
{
    bool lingers = false;
    for (int i = 0; i < FEW; i++) {
        start_sends(i, i + 1);
        lingers |= anything_lingers();
    }
    return lingers;
}

static bool blocking_sends(void)
{
    for (int i = 0; i < BURST; i++)
        MPI_Send(&i, 1, MPI_INT, 1, 0, WORLD);
    return anything_lingers();
}

static bool sends_between_work(void)
{
    bool lingers = false;
    for (int i = 0; i < BURST; i++) {
        start_sends(i, i + 1);
        lingers |= anything_lingers();
        nanosleep(&(struct timespec){ .tv_nsec = 50000 }, NULL);
    }
    return lingers;
}

static void a_long_burst_shares_packets(void)
{
    expect(burst, BURST, true);
}

static void any_call_that_waits_or_tests_ends_it(void)
{
    expect(burst_and_wait, BURST, false);
    expect(burst_and_test, BURST, false);
    expect(burst_and_send, BURST, false);
    expect(burst_and_recv, BURST, false);
    expect(burst_and_probe, BURST, false);
    expect(burst_and_collective, BURST, false);
}

static void blocking_lone_and_few_sends_go_at_once(void)
{
    expect_no_lingering(blocking_sends, BURST);
    expect_no_lingering(sends_between_work, BURST);
    expect_no_lingering(few, FEW);
    expect_no_lingering(lone_after_a_wait, FEW + 1);
}

/* Rank 0 makes no call until rank 1, which has then had everything, creates a file. */
static void the_end_of_a_burst_arrives_while_its_sender_computes(void)
{
    FILE *sign = NULL;
    if (rank == 0)
        burst();
    for (int i = 0; rank == 1 && i < BURST; i++)
        MPI_Recv(&values[i], 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    while (!(sign = fopen("arrived", rank == 0 ? "r" : "w")))
        pause_ms(1);
    CHECK(fclose(sign) == 0);
    MPI_Waitall(rank == 0 ? BURST : 0, requests, statuses);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(a_long_burst_shares_packets), CASE(any_call_that_waits_or_tests_ends_it),
        CASE(blocking_lone_and_few_sends_go_at_once),
        CASE(the_end_of_a_burst_arrives_while_its_sender_computes)
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
