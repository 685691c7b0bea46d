/* Collectives that go directly through shared memory, in cases that take many ranks on one host. */
#include <sys/mman.h>

#include "harness.h"

static void a_persistent_root_may_run_ahead(void)
{
    int values[1000];
    MPI_Request request;
    MPI_Bcast_init(values, COUNT_OF(values), MPI_INT, 0, WORLD, MPI_INFO_NULL, &request);
    pause_ms(rank == size - 1 ? 20 : 0);
    for (int start = 0; start < 100; start++) {
        values[0] = rank == 0 ? start : -1;
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(values[0] == start);
    }
    MPI_Request_free(&request);
}

enum { FAR = 1 << 28 }; /* doubles */

static void add_far_apart(void *from, void *into, int *count, MPI_Datatype *type)
{
    for (size_t at = 0; at <= FAR; at += FAR)
        ((double *)into)[at] += ((double *)from)[at];
}

/* The kernel would refuse one allocation for all of a rank's children. */
static void a_short_sum_may_span_gibibytes(void)
{
    double *matrix = mmap(NULL, (FAR + 1) * sizeof *matrix, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(matrix != MAP_FAILED);
    MPI_Datatype column;
    MPI_Op op;
    MPI_Type_vector(2, 1, FAR, MPI_DOUBLE, &column);
    MPI_Type_commit(&column);
    MPI_Op_create(add_far_apart, true, &op);
    matrix[0] = matrix[FAR] = 1;
    MPI_Allreduce(MPI_IN_PLACE, matrix, 1, column, op, WORLD);
    CHECK(matrix[0] == size && matrix[FAR] == size);
    MPI_Op_free(&op);
    MPI_Type_free(&column);
    CHECK(munmap(matrix, (FAR + 1) * sizeof *matrix) == 0);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = { CASE(a_persistent_root_may_run_ahead),
                                              CASE(a_short_sum_may_span_gibibytes) };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
