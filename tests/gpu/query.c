/* Prints what a program can learn of the library's support for CUDA. It needs no driver. */
#include <mpi.h>
#include <stdio.h>

#if !MPIX_CUDA_AWARE_SUPPORT
#error "PyTorch looks for this in mpi.h alone"
#endif

#include <mpi-ext.h>

int main(int argc, char **argv)
{
    char kinds[MPI_MAX_INFO_VAL] = "none";
    int before = MPIX_Query_cuda_support(), length = sizeof kinds, is_found;
    MPI_Info info;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_info(MPI_COMM_WORLD, &info);
    MPI_Info_get_string(info, "mpi_memory_alloc_kinds", &length, kinds, &is_found);
    MPI_Info_free(&info);
    printf("support %d then %d, kinds %s.\n", before, MPIX_Query_cuda_support(), kinds);
    MPI_Finalize();
    return 0;
}
