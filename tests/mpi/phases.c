/* A short job that says how far each rank has got, so that a fault can be aimed at any phase. */
#include <fcntl.h>
#include <limits.h>

#include "harness.h"

/* Each attempt's ranks share a lock for as long as they live, so a later attempt can tell. */
static void check_earlier_attempts(const char *folder, int attempt)
{
    for (int each = 0; each <= attempt; each++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%d", folder, each);
        int fd = open(path, O_RDWR | O_CREAT, 0600);
        struct flock lock = { .l_type = each < attempt ? F_WRLCK : F_RDLCK };
        CHECK(fcntl(fd, each < attempt ? F_GETLK : F_SETLK, &lock) == 0);
        if (each < attempt && lock.l_type != F_UNLCK)
            printf("overlap\n");
    }
}

int main(int argc, char **argv)
{
    const char *attempt = getenv("MUSTER_RESTART_COUNT");
    if (argc > 1 && attempt)
        check_earlier_attempts(argv[1], (int)strtol(attempt, NULL, 10));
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
