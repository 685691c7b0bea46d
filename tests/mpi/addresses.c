/* A first message to a peer whose address has yet to be fetched. Each case needs a job of its own,
 * with four ranks on four hosts, the setting fence_data_limit at 0, and mpirun's id in HEAD.
 * Rank 0 stops mpirun, so that no address can come until it lets mpirun go on. */
#define THREAD_LEVEL MPI_THREAD_MULTIPLE
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "harness.h"

/* The check of a fabric has each rank reach those before and after it, which leaves this one. */
enum { STRANGER = 2, LONG = 1 << 20, BURST = 200 };

static void signal_head(int number)
{
    CHECK(getenv("HEAD") && kill(number_from("HEAD"), number) == 0);
}

static void swap_with_neighbour(int times)
{
    for (int i = 0; i < times; i++)
        MPI_Sendrecv_replace(&(int){ 0 }, 1, MPI_INT, !rank, 0, !rank, 0, WORLD, MPI_STATUS_IGNORE);
}

static void await_file(const char *path)
{
    while (access(path, F_OK) < 0)
        pause_ms(1);
}

static void make_file(const char *path)
{
    FILE *file = fopen(path, "w");
    CHECK(file && fclose(file) == 0);
}

/* The stranger stays out of MPI until its message is due, or it would be the one to connect. */
static void other_messages_move_meanwhile(void)
{
    unsigned char *bytes = patterned(LONG, rank);
    if (rank < 2)
        swap_with_neighbour(1);
    if (rank == 0) {
        MPI_Request requests[2];
        int is_done = 0;
        signal_head(SIGSTOP);
        MPI_Isend(bytes, 8, MPI_BYTE, STRANGER, 0, WORLD, &requests[0]);
        MPI_Isend(bytes, LONG, MPI_BYTE, STRANGER, 0, WORLD, &requests[1]);
        for (int i = 0; i < 100 && !is_done; i++) {
            swap_with_neighbour(1);
            MPI_Test(&requests[0], &is_done, MPI_STATUS_IGNORE);
        }
        signal_head(SIGCONT);
        CHECK(!is_done);
        make_file("sent");
        await_file("received"); /* Only the progress thread can send them now. */
        MPI_Waitall(2, requests, (MPI_Status[2]){ 0 });
    } else if (rank == 1) {
        swap_with_neighbour(100);
    } else if (rank == STRANGER) {
        await_file("sent");
        MPI_Recv(bytes, 8, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(bytes, LONG, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(has_pattern(bytes, LONG, 0));
        make_file("received");
    }
    await_file("received");
    free(bytes);
}

static void *receive_from_neighbour(void *unused)
{
    MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

/* The progress thread leaves the transports to a thread that is asleep on them. */
static void a_sleeping_thread_sends_for_another(void)
{
    if (rank == 0) {
        pthread_t thread;
        MPI_Request request;
        CHECK(pthread_create(&thread, NULL, receive_from_neighbour, NULL) == 0);
        pause_ms(50);
        MPI_Isend(NULL, 0, MPI_BYTE, STRANGER, 0, WORLD, &request);
        CHECK(pthread_join(thread, NULL) == 0);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (rank < 3) {
        MPI_Recv(NULL, 0, MPI_BYTE, rank == 1 ? STRANGER : 0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_BYTE, rank - 1, 0, WORLD);
    }
}

/* libfabric's receiver owes an acknowledgement by then, which needs the sender's address. */
static void a_burst_arrives_while_its_sender_is_unknown(void)
{
    for (int i = 0; i < BURST && rank == STRANGER; i++) {
        MPI_Send(&i, 1, MPI_INT, 0, 0, WORLD);
        if (i == 0)
            await_file("stopped");
    }
    for (int i = 0, got; i < BURST && rank == 0; i++) {
        MPI_Recv(&got, 1, MPI_INT, STRANGER, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(got == i);
        if (i == 0) {
            signal_head(SIGSTOP);
            make_file("stopped");
        }
    }
    if (rank == 0)
        signal_head(SIGCONT);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(other_messages_move_meanwhile),
        CASE(a_sleeping_thread_sends_for_another),
        CASE(a_burst_arrives_while_its_sender_is_unknown),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
