/* Whatever MPI loads must leave the program's signal handlers alone, and let it fork. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

enum { SIGNALS = 32 };

static struct sigaction before[SIGNALS];

static void handle(int number)
{
}

static void handlers_stay(void)
{
    MPI_Barrier(WORLD);
    for (int number = 1; number < SIGNALS; number++) {
        struct sigaction now;
        CHECK(sigaction(number, NULL, &now) == 0 && now.sa_handler == before[number].sa_handler);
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

int main(int argc, char **argv)
{
    static const struct test_case cases[] = { CASE(handlers_stay), CASE(a_child_does_no_harm) };
    signal(SIGTERM, handle);
    signal(SIGBUS, handle);
    for (int number = 1; number < SIGNALS; number++)
        CHECK(sigaction(number, NULL, &before[number]) == 0);
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
