/* fatal_mismatches.c - mismatched collectives on 2 ranks, for checking what the job then prints.
 * In each case only one rank can see the mistake. Name the case to run. */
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

int main(int argc, char **argv)
{
    static const struct test_case cases[] = { CASE(calls), CASE(operations) };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
