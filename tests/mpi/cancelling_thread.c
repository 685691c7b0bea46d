/* Rank 0 waits for rank 1, which has finalized, while another thread is yet to call MPI.
 * With "cancel" that thread then cancels the receive, and with "leave" it just ends. */
#include <pthread.h>

#include "harness.h"

static MPI_Request request;

static void *watch(void *action)
{
    MPI_Request copy = request;
    pause_ms(1500); /* longer than the second after which a waiting rank sends a finalize query */
    if (strcmp(action, "cancel") == 0)
        MPI_Cancel(&copy);
    return NULL;
}

int main(int argc, char **argv)
{
    int provided, cancelled;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    if (rank == 0) {
        pthread_t thread;
        MPI_Status status;
        MPI_Irecv(NULL, 0, MPI_INT, 1, 0, WORLD, &request);
        MPI_Request copy = request;
        CHECK(pthread_create(&thread, NULL, watch, argv[1]) == 0);
        MPI_Wait(&copy, &status);
        MPI_Test_cancelled(&status, &cancelled);
        CHECK(cancelled && pthread_join(thread, NULL) == 0);
    }
    MPI_Finalize();
    return 0;
}
