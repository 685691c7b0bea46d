/* Sums an array over the GPUs of all ranks, as training does with its gradients.
 * NCCL does the work if it is installed and each rank has a GPU of its own.
 *
 *     mpicc -O2 -I/usr/local/cuda/include gpu_allreduce.c -o gpu_allreduce -lcuda
 *     mpirun -np 4 --report-transports ./gpu_allreduce
 */
#include <cuda.h>
#include <mpi.h>
#include <stdio.h>

enum { COUNT = 1 << 18 };

static float values[COUNT];

static void check(CUresult result)
{
    const char *name = "an unknown error";
    if (result == CUDA_SUCCESS)
        return;
    cuGetErrorName(result, &name);
    fprintf(stderr, "gpu_allreduce: CUDA gave %s\n", name);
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

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (!MPIX_Query_cuda_support()) {
        fprintf(stderr, "gpu_allreduce needs support for CUDA\n");
        MPI_Abort(MPI_COMM_WORLD, 2);
    }

    CUdeviceptr gradients;
    choose_gpu();
    check(cuMemAlloc(&gradients, sizeof values));
    for (int i = 0; i < COUNT; i++)
        values[i] = (float)rank + 1;
    check(cuMemcpyHtoD(gradients, values, sizeof values));

    /* Muster waits for work on the default stream. Synchronise any other stream yourself. */
    MPI_Allreduce(MPI_IN_PLACE, (void *)gradients, COUNT, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);

    check(cuMemcpyDtoH(values, gradients, sizeof values));
    if (rank == 0)
        printf("the first sum is %g, and the last is %g\n", values[0], values[COUNT - 1]);

    check(cuMemFree(gradients));
    MPI_Finalize();
    return 0;
}
