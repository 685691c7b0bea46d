/* Moves more than /dev/shm can hold, in a pod that denies process_vm_readv. */
#include <errno.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <unistd.h>

#include "../../mpi/harness.h"

enum { SHM = 64 << 20, LENGTH = 80 << 20 };

static void the_pod_has_its_limits(void)
{
    struct statvfs shm;
    CHECK(statvfs("/dev/shm", &shm) == 0 && shm.f_blocks * shm.f_frsize == SHM);
    int copy;
    struct iovec from = { &rank, sizeof rank }, to = { &copy, sizeof copy };
    CHECK(process_vm_readv(getpid(), &to, 1, &from, 1, 0) < 0 && errno == EPERM);
}

static void a_long_message(void)
{
    unsigned char *out = patterned(LENGTH, rank), *in = allocate(LENGTH, 1);
    MPI_Sendrecv(out, LENGTH, MPI_BYTE, next, 0, in, LENGTH, MPI_BYTE, previous, 0, WORLD,
                 MPI_STATUS_IGNORE);
    CHECK(has_pattern(in, LENGTH, previous));
    free(out);
    free(in);
}

static void a_large_shared_window(void)
{
    MPI_Win win;
    MPI_Aint length;
    int unit;
    unsigned char *own, *theirs;
    MPI_Win_allocate_shared(LENGTH, 1, MPI_INFO_NULL, WORLD, &own, &win);
    MPI_Win_fence(0, win);
    for (size_t i = 0; i < LENGTH; i++)
        own[i] = pattern_at(i, rank);
    MPI_Win_fence(0, win);
    MPI_Win_shared_query(win, next, &length, &unit, &theirs);
    CHECK(length == LENGTH && has_pattern(theirs, LENGTH, next));
    MPI_Win_free(&win);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = { CASE(the_pod_has_its_limits), CASE(a_long_message),
                                              CASE(a_large_shared_window) };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
