/* Jobs that fail, hang or print something, for tests that watch a job from outside. The argument
 * names the case. In most, the last rank fails or is late, and the others wait in a barrier. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "waiting.h"

static int is_last_rank(void)
{
    return rank == size - 1;
}

static _Noreturn void sleep_for_ever(void)
{
    for (;;)
        pause();
}

static void abort_7(void)
{
    if (is_last_rank()) {
        printf("last words");
        MPI_Abort(WORLD, 7);
    }
}

static void abort_256(void)
{
    if (is_last_rank())
        MPI_Abort(WORLD, 256);
}

static void die(void)
{
    MPI_Barrier(WORLD); /* so that its peers have connections to lose */
    if (is_last_rank())
        raise(SIGKILL);
}

/* The child has the rank's descriptors, and lasts until the launcher hangs up. */
static void die_with_child(void)
{
    const char *launcher = getenv("PMI_FD");
    CHECK(launcher);
    if (is_last_rank() && fork() == 0) {
        close(STDOUT_FILENO);
        close(STDERR_FILENO);
        _exit(poll(&(struct pollfd){ .fd = (int)strtol(launcher, NULL, 10) }, 1, 60000) < 0);
    }
    die();
}

static void leave(void)
{
    if (is_last_rank())
        _exit(0);
}

static void bad_rank(void)
{
    if (is_last_rank())
        MPI_Send(&rank, 1, MPI_INT, 99, 0, WORLD);
}

/* Only rank 0 calls open(2), so the last rank's error has to come from there. */
static void missing_file(void)
{
    MPI_File file;
    if (is_last_rank())
        MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(WORLD, "absent", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
}

static void hang(void)
{
    MPI_Barrier(WORLD);
    if (is_last_rank()) {
        printf("ready\n");
        sleep_for_ever();
    }
}

static void say_ready(void)
{
    MPI_Barrier(WORLD);
    printf("ready\n");
}

/* Ten ranks are stuck in different ways, some of them alike, to test how the report groups them. */
static void deadlock(void)
{
    MPI_Comm ring;
    MPI_Comm_split(WORLD, rank < 3, 0, &ring);
    MPI_Request request;
    say_ready();
    if (rank < 3) {
        MPI_Ssend(&rank, 1, MPI_INT, (rank + 1) % 3, 4, ring);
    } else if (rank == 3 || rank == 5) {
        MPI_Recv(&rank, 1, MPI_INT, 9, 7, WORLD, MPI_STATUS_IGNORE);
    } else if (rank == 4) {
        MPI_Irecv(&rank, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (rank == 8) {
        for (int found = 0; !found; pause_ms(20))
            MPI_Iprobe(0, 0, WORLD, &found, MPI_STATUS_IGNORE);
    } else if (rank == 9) {
        sleep_for_ever();
    }
}

static void ring_deadlock(void)
{
    say_ready();
    MPI_Recv(&rank, 1, MPI_INT, (rank + size - 1) % size, 1, WORLD, MPI_STATUS_IGNORE);
}

static void finalize_if_last(void)
{
    if (!is_last_rank())
        return;
    MPI_Finalize();
    exit(0);
}

/* In the next cases, the other ranks wait for the last, which has called MPI_Finalize. */

static void barrier_with_finalized_peer(void)
{
    finalize_if_last();
}

static void receive_with_finalized_peer(void)
{
    finalize_if_last();
    MPI_Recv(&rank, 1, MPI_INT, size - 1, 3, WORLD, MPI_STATUS_IGNORE);
}

static void probe_with_finalized_peer(void)
{
    finalize_if_last();
    MPI_Probe(MPI_ANY_SOURCE, 3, WORLD, MPI_STATUS_IGNORE);
}

static void send_with_finalized_peer(void)
{
    MPI_Request request;
    finalize_if_last();
    MPI_Issend(&rank, 1, MPI_INT, size - 1, 3, WORLD, &request);
    MPI_Request_free(&request);
    MPI_Finalize();
}

static void detach_with_finalized_peer(void)
{
    enum { LENGTH = 1 << 20 };
    static char room[2 * LENGTH], message[LENGTH];
    finalize_if_last();
    MPI_Buffer_attach(room, sizeof room);
    MPI_Bsend(message, LENGTH, MPI_BYTE, size - 1, 3, WORLD);
    MPI_Buffer_detach(&(void *){ NULL }, &(int){ 0 });
}

static void second_request_with_finalized_peer(void)
{
    MPI_Request requests[2];
    finalize_if_last();
    MPI_Irecv(NULL, 0, MPI_INT, rank, 2, WORLD, &requests[0]);
    MPI_Irecv(NULL, 0, MPI_INT, size - 1, 3, WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

/* The workers have nothing to say to each other. They wait so long for the last rank that each
 * sends the other a finalize query, and has time to give up on connecting. */
static void idle_workers(void)
{
    if (is_last_rank())
        pause_ms(6500);
    for (int worker = 0; is_last_rank() && worker < rank; worker++)
        MPI_Send(NULL, 0, MPI_INT, worker, 0, WORLD);
    if (!is_last_rank())
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Finalize();
    exit(0);
}

/* Rank 0 waits for more than a second, so it asks rank 1 whether it has finalized. Only later does
 * it have a message for rank 1. */
static void query_then_send(void)
{
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
    } else if (is_last_rank()) {
        pause_ms(1500);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    }
    sleep_for_ever();
}

/* Rank 0 waits twice for rank 1, each time for longer than the second after which it sends finalize
 * queries. The last rank has finalized, which must not end either wait. */
static void waits_that_can_end(void)
{
    int values[2], index;
    MPI_Request requests[2];
    if (is_last_rank())
        MPI_Send(&rank, 1, MPI_INT, 0, 2, WORLD);
    for (int i = 0; rank == 1 && i < 2; i++) {
        pause_ms(1400);
        MPI_Send(&rank, 1, MPI_INT, 0, i, WORLD);
    }
    if (rank == 0) {
        MPI_Irecv(&values[0], 1, MPI_INT, size - 1, 0, WORLD, &requests[0]);
        MPI_Irecv(&values[1], 1, MPI_INT, 1, 0, WORLD, &requests[1]);
        MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
        MPI_Recv(&values[1], 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, MPI_STATUS_IGNORE);
        MPI_Cancel(&requests[0]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        MPI_Recv(&values[0], 1, MPI_INT, size - 1, 2, WORLD, MPI_STATUS_IGNORE);
        printf("got %d from request %d, then %d\n", values[1], index, values[0]);
    }
    MPI_Finalize();
    exit(0);
}

/* Keeps messages and output flowing until the file "stop" exists, at 50 rounds a second. */
static void chatter(void)
{
    say_ready();
    int round = 0;
    for (int stops = 0; !stops; pause_ms(20)) {
        stops = access("stop", F_OK) == 0;
        MPI_Allreduce(MPI_IN_PLACE, &stops, 1, MPI_INT, MPI_MAX, WORLD);
        printf("%d says %d\n", rank, round++);
    }
    printf("%d said %d\n", rank, round);
}

/* Only a rank that goes to sleep makes a voluntary context switch. It must then stay asleep, and
 * not wake again and again during the half second for which the last rank is late. */
static void wait_long(void)
{
    struct rusage before, after, all_before,
        all_after; /* The progress thread sleeps in any case. */
    await_blocked_ranks(size - 1);
    CHECK(getrusage(RUSAGE_THREAD, &before) == 0 && getrusage(RUSAGE_SELF, &all_before) == 0);
    if (is_last_rank())
        pause_ms(500);
    MPI_Barrier(WORLD);
    CHECK(getrusage(RUSAGE_THREAD, &after) == 0 && getrusage(RUSAGE_SELF, &all_after) == 0);
    CHECK(after.ru_nvcsw > before.ru_nvcsw && all_after.ru_nvcsw < all_before.ru_nvcsw + 50);
}

static volatile sig_atomic_t told_to_stop;

static void note_signal(int number)
{
    told_to_stop = 1;
}

/* Rank 0 exits at SIGTERM. The other goes on making MPI calls, as a checkpoint might. Its 3 s are
 * longer than a rank would put up with a lost peer if there were no grace period. */
static void checkpoint(void)
{
    signal(SIGTERM, note_signal);
    MPI_Barrier(WORLD);
    printf("ready\n");
    AWAIT(told_to_stop);
    for (int i = 0, found; is_last_rank() && i < 30; i++) {
        pause_ms(100);
        MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &found, MPI_STATUS_IGNORE);
    }
    printf("rank %d saved\n", rank);
    _exit(0);
}

/* The rank starts another MPI program, which the variable CHILD names, and which must fail. */
static void run_child(void)
{
    const char *child = getenv("CHILD");
    CHECK(child && system(child) != 0);
}

/* None of the library's descriptors may have taken the place of a closed standard one. */
static void standard_descriptors(void)
{
    struct stat status;
    MPI_Barrier(WORLD);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        CHECK(fstat(fd, &status) < 0 || S_ISCHR(status.st_mode));
}

static int has_mapped(const char *name)
{
    char line[512];
    int mapped = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    while (fgets(line, sizeof line, maps))
        mapped |= strstr(line, name) != NULL;
    fclose(maps);
    return mapped;
}

static void show_sharing(void)
{
    printf("rank %d %s\n", rank, has_mapped("/memfd:muster") ? "shares" : "does not share");
}

static void show_fabrics(void)
{
    MPI_Barrier(WORLD);
    if (is_last_rank())
        printf("loaded:%s%s\n", has_mapped("/libfabric.") ? " libfabric" : "",
               has_mapped("/libuc") ? " UCX" : "");
}

static void show_library(void)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(version, &length);
    if (is_last_rank())
        printf("%.*s\n", (int)strcspn(version, " \t\n"), version);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(abort_7),
        CASE(abort_256),
        CASE(die),
        CASE(die_with_child),
        CASE(leave),
        CASE(bad_rank),
        CASE(missing_file),
        CASE(hang),
        CASE(wait_long),
        CASE(checkpoint),
        CASE(show_sharing),
        CASE(show_library),
        CASE(deadlock),
        CASE(ring_deadlock),
        CASE(barrier_with_finalized_peer),
        CASE(receive_with_finalized_peer),
        CASE(probe_with_finalized_peer),
        CASE(send_with_finalized_peer),
        CASE(waits_that_can_end),
        CASE(detach_with_finalized_peer),
        CASE(second_request_with_finalized_peer),
        CASE(idle_workers),
        CASE(query_then_send),
        CASE(show_fabrics),
        CASE(chatter),
        CASE(standard_descriptors),
        CASE(run_child),
    };
    if (argc > 1 && strcmp(argv[1], "before_init") == 0)
        MPI_Barrier(WORLD);
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
