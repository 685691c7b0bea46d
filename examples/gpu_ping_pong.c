/* Ranks 0 and 1 pass a message back and forth between their GPUs, and time it.
 *
 *     mpicc -O2 -I/usr/local/cuda/include gpu_ping_pong.c -o gpu_ping_pong -lcuda
 *     mpirun -np 2 ./gpu_ping_pong
 */
#include <cuda.h>
#include <mpi.h>
#include <stdio.h>

enum { LONGEST = 1 << 20, TRIPS = 50 };

static void check(CUresult result)
{
    const char *name = "an unknown error";
    if (result == CUDA_SUCCESS)
        return;
    cuGetErrorName(result, &name);
    fprintf(stderr, "gpu_ping_pong: CUDA gave %s\n", name);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

/* Assigns the host's GPUs to its ranks round-robin. */
static void choose_gpu(void)
{
    MPI_Comm host;
    CUdevice device;
    CUcontext context;
    int local_rank, count;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &local_rank);
    MPI_Comm_free(&host);
    check(cuInit(0));
    check(cuDeviceGetCount(&count));
    check(cuDeviceGet(&device, local_rank % count));
    check(cuDevicePrimaryCtxRetain(&context, device));
    check(cuCtxSetCurrent(context));
}

static void round_trip(int rank, void *message, int bytes)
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
    if (size < 2 || !MPIX_Query_cuda_support()) {
        fprintf(stderr, "gpu_ping_pong needs at least two ranks, and support for CUDA\n");
        MPI_Abort(MPI_COMM_WORLD, 2);
    }

    CUdeviceptr message;
    choose_gpu();
    check(cuMemAlloc(&message, LONGEST));
    check(cuMemsetD8(message, 0, LONGEST));
    for (int bytes = 1; bytes <= LONGEST && rank < 2; bytes *= 32) {
        round_trip(rank, (void *)message, bytes); /* an untimed warm-up */
        double start = MPI_Wtime();
        for (int trip = 0; trip < TRIPS; trip++)
            round_trip(rank, (void *)message, bytes);
        if (rank == 0)
            printf("%7d bytes: %8.2f us one way\n", bytes, (MPI_Wtime() - start) / TRIPS / 2 * 1e6);
    }

    check(cuMemFree(message));
    MPI_Finalize();
    return 0;
}
