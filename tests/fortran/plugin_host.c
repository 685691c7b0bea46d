/* Loads the plugins that its arguments name with RTLD_LOCAL, as Python loads its modules. It runs
 * and unloads each in turn, and then does so again without unloading them. */
#include <dlfcn.h>

#include "../mpi/harness.h"

int main(int argc, char **argv)
{
    int runs = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    for (int round = 0; round < 2; round++) {
        for (int i = 1; i < argc; i++, runs++) {
            current_case = argv[i];
            void *plugin = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
            CHECK(plugin);
            void (*run)(void) = (void (*)(void))dlsym(plugin, "run");
            CHECK(run);
            run();
            /* The first stays, so that the Fortran library does too. */
            CHECK(round > 0 || i == 1 || dlclose(plugin) == 0);
        }
    }
    MPI_Finalize();
    if (rank == 0)
        printf("%d runs passed\n", runs);
    return 0;
}
