/* fatal_mismatches.c - mismatched collectives on 2 or more ranks, for checking what the job then
 * prints. Name the case to run. */
#include "harness.h"

static void calls(void)
{
    if (rank == 0)
        MPI_Bcast(&(int){ 1 }, 1, MPI_INT, 0, WORLD);
    else
        MPI_Scan(MPI_IN_PLACE, &(int){ 1 }, 1, MPI_INT, MPI_SUM, WORLD);
}

static void operations(void)
{
    MPI_Reduce(&rank, &(int){ 0 }, 1, MPI_INT, rank ? MPI_BOR : MPI_LOR, 1, WORLD);
}

/* Both ranks only send, and learn of the mistake in the barrier that follows the case. */
static void two_roots(void)
{
    MPI_Bcast(&(int){ 1 }, 1, MPI_INT, rank, WORLD);
}

static void two_roots_at_the_end(void)
{
    two_roots();
    MPI_Finalize();
    exit(0);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = { CASE(calls), CASE(operations), CASE(two_roots),
                                              CASE(two_roots_at_the_end) };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
