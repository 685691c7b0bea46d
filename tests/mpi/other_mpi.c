/* Built with other MPIs, to run under our mpirun; and with ours, to run under theirs. */
#include <signal.h>
#include <unistd.h>

#include "harness.h"

/* Prints what this rank knows of the job, once the ranks have shown that they can talk. */
static void describe(void)
{
    int sum, neighbours, *program, has_program;
    MPI_Comm host;
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(sum == size * (size - 1) / 2);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &neighbours);
    MPI_Comm_free(&host);
    MPI_Comm_get_attr(WORLD, MPI_APPNUM, &program, &has_program);
    printf("rank %d of %d, %d here, program %d\n", rank, size, neighbours,
           has_program ? *program : -1);
}

static void abort_7(void)
{
    if (rank == size - 1)
        MPI_Abort(WORLD, 7);
}

static void leave(void)
{
    if (rank == size - 1)
        _exit(0);
}

static void die(void)
{
    MPI_Barrier(WORLD);
    if (rank == size - 1)
        raise(SIGKILL);
}

static void kill_agent(void)
{
    MPI_Barrier(WORLD);
    if (rank == size - 1)
        kill(getppid(), SIGKILL);
}

static void names(void)
{
    char port[MPI_MAX_PORT_NAME] = "tag#0$a-port$";
    if (rank == 0)
        MPI_Publish_name("service", MPI_INFO_NULL, port);
    MPI_Barrier(WORLD);
    memset(port, 0, rank ? sizeof port : 0);
    MPI_Lookup_name("service", MPI_INFO_NULL, port);
    CHECK(strcmp(port, "tag#0$a-port$") == 0);
    MPI_Barrier(WORLD);
    if (rank == 0)
        MPI_Unpublish_name("service", MPI_INFO_NULL, port);
}

static void spawn(void)
{
    MPI_Comm children;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK(MPI_Comm_spawn("true", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &children,
                         MPI_ERRCODES_IGNORE) != MPI_SUCCESS);
}

static void run_child(void)
{
    CHECK(system("./program describe") == 0);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(describe),   CASE(abort_7), CASE(leave), CASE(die),
        CASE(kill_agent), CASE(names),   CASE(spawn), CASE(run_child),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
