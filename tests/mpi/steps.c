/* Takes the steps that its arguments name, so that a test can change the network between them.
 * Ranks 0 and 1 are partners, as are 2 and 3. */
#include <unistd.h>

#include "harness.h"

enum { LENGTH = 60000, MANY = 400 /* eager messages that overfill TCP's buffers */ };

static void send_some(int count)
{
    unsigned char *bytes = patterned(LENGTH, rank);
    for (int i = 0; i < count; i++)
        MPI_Send(bytes, LENGTH, MPI_BYTE, rank ^ 1, 0, WORLD);
    free(bytes);
}

/* Starts a send, and so a connection, and makes no further progress on either. */
static void post_send(void)
{
    static unsigned char bytes[LENGTH];
    for (size_t i = 0; i < LENGTH; i++)
        bytes[i] = pattern_at(i, rank);
    MPI_Request request;
    MPI_Isend(bytes, LENGTH, MPI_BYTE, rank ^ 1, 0, WORLD, &request);
    MPI_Request_free(&request);
}

static void receive_some(int count)
{
    static unsigned char bytes[LENGTH];
    for (int i = 0; i < count; i++)
        MPI_Recv(bytes, LENGTH, MPI_BYTE, rank ^ 1, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(has_pattern(bytes, LENGTH, rank ^ 1));
}

/* The test that runs this program sets the time limit, since some files are never meant to come. */
static void await_file(const char *path, bool in_mpi)
{
    for (int found; access(path, F_OK) < 0; pause_ms(5))
        if (in_mpi)
            MPI_Iprobe(MPI_ANY_SOURCE, 1, WORLD, &found, MPI_STATUS_IGNORE);
}

static void say_ready(void)
{
    printf("rank %d is ready as %d\n", rank, getpid());
    fflush(stdout);
}

static void take_step(const char *step)
{
    if (strcmp(step, "ready") == 0)
        say_ready();
    else if (strcmp(step, "post") == 0)
        post_send();
    else if (strcmp(step, "send") == 0)
        send_some(1);
    else if (strcmp(step, "send_many") == 0)
        send_some(MANY);
    else if (strcmp(step, "receive") == 0)
        receive_some(1);
    else if (strcmp(step, "receive_many") == 0)
        receive_some(MANY);
    else if (strncmp(step, "compute_until=", 14) == 0 || strncmp(step, "poll_until=", 11) == 0)
        await_file(strchr(step, '=') + 1, *step == 'p');
    else
        CHECK(!"there is such a step");
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    for (int i = 1; i < argc; i++)
        take_step(current_case = argv[i]);
    MPI_Finalize();
    if (rank == 0)
        printf("done\n");
    return 0;
}
