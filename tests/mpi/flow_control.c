/* Flow control between real processes. tests/sim/engine.c has the protocol's own tests. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "waiting.h"

static struct rusage own_usage(void)
{
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    return usage;
}

/* Ranks 0 and 1 each send 8 MB before they receive, however large the job is. */
static void one_pair_may_use_the_budget(void)
{
    enum { SENDS = 2000, LENGTH = 4000 };
    unsigned char *data = patterned(LENGTH, 1);
    for (int i = 0; rank < 2 && i < SENDS; i++)
        MPI_Send(data, LENGTH, MPI_BYTE, !rank, i, WORLD);
    for (int i = SENDS; rank < 2 && i-- > 0;) {
        MPI_Recv(data, LENGTH, MPI_BYTE, !rank, i, WORLD, MPI_STATUS_IGNORE);
        CHECK(has_pattern(data, LENGTH, 1));
    }
    free(data);
}

/* Many budgets' worth pass, from a rank that never receives. */
static void pairs_in_the_other_order(void)
{
    static char data[4000];
    for (int i = 0; rank < 2 && i < 2 * 20000; i++) {
        if (rank == 0)
            MPI_Send(data, sizeof data, MPI_BYTE, 1, i, WORLD);
        else
            MPI_Recv(data, sizeof data, MPI_BYTE, 0, i ^ 1, WORLD, MPI_STATUS_IGNORE);
    }
}

/* Rank 1 sends far more than the budget, and rank 0 posts no receive for that. At least `least` of
 * the sends must complete, and however long the two then go on, no more than `most`. */
static void check_completed_sends(int length, int least, int most)
{
    enum { SENDS = 2000 };
    static char message[1024];
    MPI_Request requests[SENDS];
    for (int i = 0; rank == 1 && i < SENDS; i++)
        MPI_Isend(message, length, MPI_BYTE, 0, 0, WORLD, &requests[i]);
    /* They need not be the first, since a later send may get credit that an earlier one lacked. */
    int sent = 0;
    for (; rank == 1 && sent < least; sent++)
        MPI_Waitany(SENDS, requests, &(int){ 0 }, MPI_STATUS_IGNORE);
    for (int i = 0; i < 20; i++) { /* each round trip takes any rendezvous one step further */
        if (rank == 1)
            MPI_Ssend(NULL, 0, MPI_BYTE, 0, 1, WORLD);
        else
            MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, WORLD, MPI_STATUS_IGNORE);
    }
    for (int i = 0, done; rank == 1 && i < SENDS; i++) {
        if (requests[i] != MPI_REQUEST_NULL) {
            MPI_Test(&requests[i], &done, MPI_STATUS_IGNORE);
            sent += done;
        }
    }
    CHECK(sent <= most);
    MPI_Barrier(WORLD);
    for (int i = 0; rank == 0 && i < SENDS; i++)
        MPI_Recv(message, length, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; rank == 1 && i < SENDS; i++)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
}

/* For two ranks and a budget of 64 KiB. A message takes 120 to 200 bytes besides its data. */
static void sends_stop_at_the_budget(void)
{
    enum { BUDGET = 65536, WINDOW = BUDGET / 8 }; /* the sender may still have that much credit */
    check_completed_sends(1024, BUDGET / 1224, (BUDGET + WINDOW) / 1144 + 1);
    check_completed_sends(1024, BUDGET / 1224, (BUDGET + WINDOW) / 1144 + 1);
    check_completed_sends(0, BUDGET / 200, (BUDGET + WINDOW) / 120 + 1);
}

/* Without a limit, the requests of a sender that outruns its receiver would take some 200 MB. */
static void freed_sends_do_not_pile_up(void)
{
    enum { SENDS = 600000 };
    long before_kib = own_usage().ru_maxrss;
    for (int i = 0; i < SENDS; i++) {
        MPI_Request request;
        if (rank == 1) {
            MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        } else {
            MPI_Issend(NULL, 0, MPI_INT, 1, 0, WORLD, &request);
            MPI_Request_free(&request);
        }
    }
    CHECK(own_usage().ru_maxrss - before_kib < 80 << 10);
}

/* MPI_Request_free is a local call, so its limit must give way if the receiver waits for us. */
static void freed_sends_may_all_precede_their_receives(void)
{
    enum { SENDS = 40000 };
    for (int i = 0; rank == 0 && i < SENDS; i++) {
        MPI_Request request;
        MPI_Issend(NULL, 0, MPI_INT, 1, 0, WORLD, &request);
        MPI_Request_free(&request);
    }
    MPI_Barrier(WORLD);
    for (int i = 0; rank == 1 && i < SENDS; i++)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

/* If each cancel searched the unexpected queue, this would outlast the test's time limit. */
static void many_cancels(void)
{
    enum { SENDS = 200000 };
    MPI_Request *requests = allocate(SENDS, sizeof(MPI_Request));
    for (int i = 0; i < SENDS; i++)
        MPI_Issend(NULL, 0, MPI_INT, next, 0, WORLD, &requests[i]);
    for (int i = SENDS; i-- > 0;)
        MPI_Cancel(&requests[i]);
    for (int i = 0, is_cancelled; i < SENDS; i++) {
        MPI_Status status;
        MPI_Wait(&requests[i], &status);
        MPI_Test_cancelled(&status, &is_cancelled);
        CHECK(is_cancelled);
    }
    free(requests);
}

/* If each freed slot woke every waiting sender, there would be many sleeps for each message. */
static void many_senders_fill_one_ring(void)
{
    enum { EACH = 1000 };
    MPI_Barrier(WORLD);
    long sleeps = -own_usage().ru_nvcsw, all_sleeps;
    int *expected = allocate(size, sizeof *expected);
    for (int i = 0; rank > 0 && i < EACH; i++)
        MPI_Send(&i, 1, MPI_INT, 0, 0, WORLD);
    for (int i = 0, value; rank == 0 && i < EACH * (size - 1); i++) {
        MPI_Status status;
        MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &status);
        CHECK(value == expected[status.MPI_SOURCE]++);
    }
    sleeps += own_usage().ru_nvcsw;
    MPI_Allreduce(&sleeps, &all_sleeps, 1, MPI_LONG, MPI_SUM, WORLD);
    CHECK(all_sleeps < (long)EACH * size / 4);
    free(expected);
}

/* Rank 1's send faults between claiming its room in the ring and filling it. */

enum { PAGE_SIZE = 64 << 10 };
static char *unreadable;
static pid_t reader;

/* A reader that spun would never be seen asleep. */
static void on_fault(int number)
{
    AWAIT(is_asleep(reader) && file_exists("receiving"));
    for (int times = 0; times < 20; times++) {
        pause_ms(2);
        AWAIT(is_asleep(reader));
    }
    CHECK(mprotect(unreadable, PAGE_SIZE, PROT_READ) == 0);
}

static void a_stalled_writer_lets_the_reader_sleep(void)
{
    char data[1000] = { 1 };
    reader = getpid();
    MPI_Bcast(&reader, sizeof reader, MPI_BYTE, 0, WORLD);
    if (rank == 0) {
        FILE *sign = fopen("receiving", "w");
        CHECK(sign && fclose(sign) == 0);
        MPI_Recv(data, sizeof data, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(data[0] == 0);
        return;
    }
    unreadable = mmap(NULL, PAGE_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(unreadable != MAP_FAILED);
    CHECK(sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = on_fault }, NULL) == 0);
    MPI_Send(unreadable, sizeof data, MPI_BYTE, 0, 0, WORLD);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(one_pair_may_use_the_budget),
        CASE(pairs_in_the_other_order),
        CASE(sends_stop_at_the_budget),
        CASE(freed_sends_do_not_pile_up),
        CASE(freed_sends_may_all_precede_their_receives),
        CASE(many_cancels),
        CASE(many_senders_fill_one_ring),
        CASE(a_stalled_writer_lets_the_reader_sleep),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
