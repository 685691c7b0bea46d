/* MPI and the fabric libraries that it loads must leave the program's signal handlers alone, let
 * it fork, and not touch a send buffer once its message is known to have arrived. */
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

enum { SIGNALS = 32 };

static struct sigaction before[SIGNALS];

static void handle(int number)
{
}

/* Unlike the fabric libraries' handlers, Muster's blocks every signal. */
static bool is_crash_handler(int number, const struct sigaction *action)
{
    return (number == SIGSEGV || number == SIGFPE || number == SIGILL || number == SIGABRT) &&
           action->sa_flags & SA_ONSTACK && sigismember(&action->sa_mask, SIGWINCH);
}

static void handlers_stay(void)
{
    MPI_Barrier(WORLD);
    for (int number = 1; number < SIGNALS; number++) {
        struct sigaction now;
        CHECK(sigaction(number, NULL, &now) == 0);
        CHECK(now.sa_handler == before[number].sa_handler ||
              (before[number].sa_handler == SIG_DFL && is_crash_handler(number, &now)));
    }
}

static void a_child_does_no_harm(void)
{
    int status, sum;
    pid_t child = fork();
    if (child == 0)
        _exit(7);
    CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 7);
    MPI_Allreduce(&(int){ 1 }, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(sum == size);
}

static void a_freed_send_is_left_alone(void)
{
    enum { COUNT = 4000, LENGTH = sizeof(int[2 * COUNT]) };
    static int arrived[COUNT];
    MPI_Datatype spaced;
    MPI_Request request;
    MPI_Type_vector(COUNT, 1, 2, MPI_INT, &spaced);
    MPI_Type_commit(&spaced);
    for (int round = 0; round < 300 && rank == 0; round++) {
        int *sent = mmap(NULL, LENGTH, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(sent != MAP_FAILED);
        sent[2] = round;
        MPI_Isend(sent, 1, spaced, 1, 0, WORLD, &request);
        MPI_Request_free(&request);
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(mprotect(sent, LENGTH, PROT_NONE) == 0);
    }
    for (int round = 0; round < 300 && rank == 1; round++) {
        MPI_Recv(arrived, COUNT, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(arrived[1] == round);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    }
    MPI_Type_free(&spaced);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = { CASE(handlers_stay), CASE(a_child_does_no_harm),
                                              CASE(a_freed_send_is_left_alone) };
    signal(SIGTERM, handle);
    signal(SIGBUS, handle);
    for (int number = 1; number < SIGNALS; number++)
        CHECK(sigaction(number, NULL, &before[number]) == 0);
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
