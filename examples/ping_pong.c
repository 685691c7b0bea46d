/* Ranks 0 and 1 pass a message back and forth, and time it.
 *
 *     mpicc -O2 ping_pong.c -o ping_pong && mpirun -np 2 ./ping_pong
 */
#include <mpi.h>
#include <stdio.h>

enum { LONGEST = 1 << 20, TRIPS = 200 };

static char message[LONGEST];

static void round_trip(int rank, int bytes)
{
    if (rank == 0)
        MPI_Send(message, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    MPI_Recv(message, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(message, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size < 2) {
        fprintf(stderr, "ping_pong needs at least two ranks\n");
        MPI_Abort(MPI_COMM_WORLD, 2);
    }

    for (int bytes = 1; bytes <= LONGEST && rank < 2; bytes *= 32) {
        round_trip(rank, bytes); /* an untimed warm-up, which also connects the ranks */
        double start = MPI_Wtime();
        for (int trip = 0; trip < TRIPS; trip++)
            round_trip(rank, bytes);
        if (rank == 0)
            printf("%7d bytes: %8.2f us one way\n", bytes, (MPI_Wtime() - start) / TRIPS / 2 * 1e6);
    }

    MPI_Finalize();
    return 0;
}
