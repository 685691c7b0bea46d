/* Each rank adds its share of the numbers from 1 to a million, and MPI_Reduce totals the sums.
 *
 *     mpicc reduce_sum.c -o reduce_sum && mpirun -np 4 ./reduce_sum
 */
#include <mpi.h>
#include <stdio.h>

enum { LAST = 1000000 };

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    long long own = 0, total = 0;
    for (int number = rank + 1; number <= LAST; number += size)
        own += number;
    MPI_Reduce(&own, &total, 1, MPI_LONG_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d ranks say that 1 + 2 + ... + %d = %lld\n", size, LAST, total);

    MPI_Finalize();
    return 0;
}
