/* A short job that says how far each rank has got, so that a fault can be aimed at any phase. */
#include "harness.h"

int main(int argc, char **argv)
{
    printf("starting\n");
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    printf("working\n");
    enum { COUNT = 20000 };
    static int values[COUNT];
    for (int round = 0; round < 10; round++) {
        values[COUNT - 1] = round;
        MPI_Allreduce(MPI_IN_PLACE, values, COUNT, MPI_INT, MPI_SUM, WORLD);
        CHECK(values[COUNT - 1] == round * size);
        pause_ms(3); /* makes this phase long enough for a fault to land in it */
    }
    printf("finalizing\n");
    MPI_Finalize();
    printf("done\n");
    return 0;
}
