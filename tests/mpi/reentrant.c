/* Calls that come while another is under way, in a program that asked for MPI_THREAD_SINGLE. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>

#include "harness.h"

enum { REQUESTS = 50, THREADS = 2, ROUNDS = 2000 };

static atomic_int rounds_done;

/* Makes and frees handles all the time, until every rank has seen `rounds` rounds of other work. */
static void communicate_until(int rounds)
{
    for (int is_over = false; !is_over;) {
        MPI_Request requests[REQUESTS];
        int values[REQUESTS];
        for (int i = 0; i < REQUESTS; i++)
            MPI_Irecv(&values[i], 1, MPI_INT, previous, i, WORLD, &requests[i]);
        for (int i = 0; i < REQUESTS; i++)
            MPI_Send(&i, 1, MPI_INT, next, i, WORLD);
        for (int i = 0; i < REQUESTS; i++) {
            MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
            CHECK(values[i] == i);
        }
        is_over = rounds_done >= rounds;
        MPI_Allreduce(MPI_IN_PLACE, &is_over, 1, MPI_INT, MPI_MIN, WORLD);
    }
}

static void *use_info(void *unused)
{
    for (int round = 0, found; round < ROUNDS; round++, rounds_done++) {
        MPI_Info info, copy;
        char text[MPI_MAX_ERROR_STRING];
        MPI_Info_create(&info);
        MPI_Info_set(info, "key", "value");
        MPI_Info_dup(info, &copy);
        MPI_Info_free(&info);
        MPI_Info_get_string(copy, "key", &(int){ sizeof text }, text, &found);
        CHECK(found && strcmp(text, "value") == 0);
        MPI_Info_free(&copy);
        MPI_Error_string(MPI_ERR_TAG, text, &(int){ 0 });
        CHECK(strstr(text, "MPI_ERR_TAG"));
    }
    return NULL;
}

static void info_from_other_threads(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, use_info, NULL) == 0);
    communicate_until(THREADS * ROUNDS);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
}

static void ask_for_size(int number)
{
    int answer = 0;
    MPI_Comm_size(WORLD, &answer); /* NOLINT(bugprone-signal-handler) */
    rounds_done += answer == size;
}

/* First the lock is biased to this thread, and then it is a plain mutex. */
static void calls_from_a_handler(void)
{
    struct itimerval often = { { .tv_usec = 100 }, { .tv_usec = 100 } };
    pthread_t other;
    CHECK(signal(SIGALRM, ask_for_size) != SIG_ERR && setitimer(ITIMER_REAL, &often, NULL) == 0);
    communicate_until(ROUNDS);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL) == 0);
    CHECK(pthread_create(&other, NULL, use_info, NULL) == 0 && pthread_join(other, NULL) == 0);
    CHECK(setitimer(ITIMER_REAL, &often, NULL) == 0);
    communicate_until(rounds_done + ROUNDS);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL) == 0);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(info_from_other_threads),
        CASE(calls_from_a_handler),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
