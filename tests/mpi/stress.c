/* Seeded, mixed traffic in which every byte is checked. Its argument is the thread level, "single"
 * or "multiple". SEED picks the traffic, and EFFORT multiplies the number of rounds.
 *
 * A round is a list of steps that every rank draws alike. Requests stay outstanding from one step
 * to the next, and ranks run ahead of each other. But a rank waits only for what the others start
 * in the steps that it has reached, so the program needs no buffering and cannot deadlock. */
static int thread_level;
#define THREAD_LEVEL thread_level

#include <pthread.h>

#include "stress_collectives.h"
#include "stress_messages.h"
#include "stress_windows.h"

enum { THREADS = 3, ROUNDS = 30, STRAYS = 4 };

static MPI_Comm comms[THREADS]; /* one for each thread */

/* Sends that nobody receives, on a communicator that has been freed since. */
static _Thread_local struct {
    int count;
    struct message messages[STRAYS];
    MPI_Request requests[STRAYS];
} strays;

/* Their tags are those of the next round, whose communicator must not get them. */
static void send_strays(void)
{
    strays.count = cancels_sends ? STRAYS : 0;
    for (int i = 0; i < strays.count; i++) {
        self.step = chosen(STEPS);
        strays.messages[i] =
            (struct message){ self.rank, chosen(size), first_tag(), .length = planned_length() };
        strays.requests[i] = start_send(&strays.messages[i], chosen(4) ? STANDARD : SYNCHRONOUS);
    }
}

static void cancel_strays(void)
{
    for (; strays.count > 0; strays.count--) {
        cancel(&strays.requests[strays.count - 1], &(MPI_Status){ 0 });
        buffer_free(&strays.messages[strays.count - 1].buffer);
    }
}

static void choose_communicator(void)
{
    MPI_Comm parent = self.comm = comms[self.thread];
    MPI_Request request;
    int way = planned(6);
    if (way == 0)
        MPI_Comm_dup(parent, &self.comm);
    if (way == 1)
        MPI_Comm_split(parent, 0, chosen(size), &self.comm);
    if (way == 2) {
        MPI_Comm_idup(parent, &self.comm, &request);
        maybe_leave();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    self.p2p = way == 3 ? WORLD : self.comm;
    MPI_Comm_rank(self.comm, &self.rank);
}

static void run_round(void)
{
    /* Those for windows come last, so that a round can leave them out. */
    static void (*const steps[])(void) = {
        send_to_one,      send_to_one,      send_to_one,     send_to_one,
        cancel_some,      exchange,         run_collective,  run_collective,
        access_passively, access_passively, access_actively,
    };
    choose_communicator();
    int choices = COUNT_OF(steps) - (planned(3) ? 3 : 0);
    for (self.step = 0; self.step < STEPS; self.step++) {
        steps[planned(choices)]();
        maybe_leave();
        if (!chosen(3))
            complete_some(true);
    }
    while (pending->count)
        complete_some(true);
    cancel_strays();
    MPI_Barrier(self.comm);
    check_messages();
    check_and_free_window();
    MPI_Barrier(self.comm);
    if (self.comm != comms[self.thread]) {
        send_strays();
        MPI_Comm_free(&self.comm);
    }
}

static void *run_rounds(void *thread)
{
    self.thread = (int)(intptr_t)thread;
    self.allows_calls = true;
    self.plan = ((uint64_t)number_from("SEED") * THREADS + self.thread) * 0x9e3779b97f4a7c15U;
    self.own = (self.plan + rank + 1) * 0xbf58476d1ce4e5b9U;
    pending = allocate(1, sizeof *pending);
    traffic = allocate(1, sizeof *traffic);
    int rounds = ROUNDS * number_from("EFFORT") / (thread_level == MPI_THREAD_SINGLE ? 1 : THREADS);
    for (self.round = 0; self.round < rounds; self.round++)
        run_round();
    cancel_strays();
    free(pending);
    free(traffic);
    return NULL;
}

static void run_threads(int count)
{
    uint64_t state = 1;
    for (int i = 0; i < COUNT_OF(noise); i++)
        noise[i] = (uint32_t)random_below(&state, INT32_MAX) * 3;
    cancels_sends = is_muster();
    /* A round's buffered sends may keep their room for a while after they have been received. */
    int room = 4 * count * BUFFERED_IN_ROUND;
    void *attached = allocate(room, 1);
    MPI_Buffer_attach(attached, room);
    for (int i = 0; i < count; i++)
        MPI_Comm_dup(WORLD, &comms[i]);

    pthread_t threads[THREADS];
    for (intptr_t i = 1; i < count; i++)
        CHECK(pthread_create(&threads[i], NULL, run_rounds, (void *)i) == 0);
    run_rounds(NULL);
    for (int i = 1; i < count; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);

    for (int i = 0; i < count; i++)
        MPI_Comm_free(&comms[i]);
    MPI_Buffer_detach(&attached, &room);
    free(attached);
}

static void single(void)
{
    run_threads(1);
}

static void multiple(void)
{
    run_threads(THREADS);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = { CASE(single), CASE(multiple) };
    bool is_single = argc > 1 && strcmp(argv[1], "single") == 0;
    thread_level = is_single ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE;
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
