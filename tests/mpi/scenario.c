/* Behaves, or misbehaves, as its argument says, for tests that watch a job from outside.
 * The last rank acts, and the others wait for it. */
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "harness.h"

static int acts(void)
{
    return rank == size - 1;
}

static void abort_7(void)
{
    if (acts()) {
        printf("last words");
        MPI_Abort(WORLD, 7);
    }
}

static void abort_256(void)
{
    if (acts())
        MPI_Abort(WORLD, 256);
}

static void die(void)
{
    MPI_Barrier(WORLD); /* so that its peers have connections to lose */
    if (acts())
        raise(SIGKILL);
}

static void leave(void)
{
    if (acts())
        _exit(0);
}

static void bad_rank(void)
{
    if (acts())
        MPI_Send(&rank, 1, MPI_INT, 99, 0, WORLD);
}

static void unsupported(void)
{
    if (acts())
        MPI_Close_port("port");
}

static void unsupported_returns(void)
{
    MPI_Comm other;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int i = 0; i < 2 && acts(); i++)
        CHECK(MPI_Comm_accept("port", MPI_INFO_NULL, 0, WORLD, &other) ==
              MPI_ERR_UNSUPPORTED_OPERATION);
}

static void hang(void)
{
    MPI_Barrier(WORLD);
    if (acts()) {
        printf("ready\n");
        for (;;)
            pause();
    }
}

/* Only a rank that went to sleep has given up the CPU of its own accord. */
static void wait_long(void)
{
    MPI_Barrier(WORLD);
    struct rusage before, after;
    CHECK(getrusage(RUSAGE_SELF, &before) == 0);
    if (acts())
        pause_ms(500);
    MPI_Barrier(WORLD);
    CHECK(getrusage(RUSAGE_SELF, &after) == 0);
    CHECK(after.ru_nvcsw > before.ru_nvcsw && after.ru_nvcsw < before.ru_nvcsw + 50);
}

/* With a budget of 64 KiB for two ranks, 32 KiB may go unasked, and more once that is consumed. */
static void eager_budget(void)
{
    enum { SENDS = 100, LENGTH = 1024, WITHIN_BUDGET = 32 };
    static char message[LENGTH];
    MPI_Request requests[SENDS];
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; acts() && i < SENDS; i++)
            MPI_Isend(message, LENGTH, MPI_BYTE, 0, 0, WORLD, &requests[i]);
        MPI_Barrier(WORLD);
        int sent = 0;
        for (int i = 0, done; acts() && i < SENDS; i++, sent += done)
            MPI_Test(&requests[i], &done, MPI_STATUS_IGNORE);
        CHECK(!acts() || (sent <= WITHIN_BUDGET && sent >= WITHIN_BUDGET * 3 / 4));
        MPI_Barrier(WORLD);
        for (int i = 0; !acts() && i < SENDS; i++)
            MPI_Recv(message, LENGTH, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
        if (acts())
            MPI_Waitall(SENDS, requests, MPI_STATUSES_IGNORE);
        MPI_Barrier(WORLD);
    }
}

/* Prints whether each rank has mapped the job's shared memory. */
static void show_sharing(void)
{
    char line[512];
    int mapped = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    while (fgets(line, sizeof line, maps))
        mapped |= strstr(line, "/memfd:muster") != NULL;
    fclose(maps);
    printf("rank %d %s\n", rank, mapped ? "shares" : "does not share");
}

static void show_library(void)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(version, &length);
    if (acts())
        printf("%.*s\n", (int)strcspn(version, " \t\n"), version);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(abort_7),
        CASE(abort_256),
        CASE(die),
        CASE(leave),
        CASE(bad_rank),
        CASE(unsupported),
        CASE(unsupported_returns),
        CASE(hang),
        CASE(wait_long),
        CASE(eager_budget),
        CASE(show_sharing),
        CASE(show_library),
    };
    if (argc > 1 && strcmp(argv[1], "before_init") == 0)
        MPI_Barrier(WORLD);
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
