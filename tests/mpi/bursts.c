/* Which sends over TCP the library holds back, on two ranks. Muster holds back the tail of a burst
 * of nonblocking sends, so that the messages share a system call and packets.
 *
 * Nothing here depends on speed. This program defines clock_gettime, so it decides how far apart
 * the sends seem to be. It also defines send and sendmsg, so it sees what reaches the kernel. And
 * it defines ppoll, in which the progress thread sleeps, so it decides when that thread runs. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "harness.h"
#include "processes.h"

enum {
    BURST = 40,
    FEW = 8, /* the messages at the start of a burst that go at once */
    WORK_NS = 50000,
    BETWEEN_STEPS_NS = 2000000,
    LONG_BURST = 300,
    GAP_NS = 8000,
    NS_PER_SECOND = 1000000000,
    RECORD_SIZE = 20 + sizeof(int), /* of each message on the wire */
    FLOOD = 20000,
    FLOOD_LENGTH = 4000,
};

static MPI_Request requests[BURST];
static MPI_Status statuses[BURST];
static int values[BURST];

static _Atomic int64_t frozen_ns;  /* what the monotonic clock reads, or 0 while it runs */
static _Atomic int64_t skipped_ns; /* added to every reading, to stand for time spent computing */

/* Since the clock was frozen. The first two count what has been written to TCP sockets. */
static _Atomic int writes, written_bytes, started_sends;

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    int rc = (int)syscall(SYS_clock_gettime, clock_id, tp);
    if (rc == 0 && clock_id == CLOCK_MONOTONIC) {
        int64_t ns = frozen_ns ? frozen_ns : tp->tv_sec * NS_PER_SECOND + tp->tv_nsec;
        ns += skipped_ns;
        *tp = (struct timespec){ ns / NS_PER_SECOND, ns % NS_PER_SECOND };
    }
    return rc;
}

/* The progress thread holds this whenever it is awake. */
static pthread_mutex_t awake = PTHREAD_MUTEX_INITIALIZER;

int ppoll(struct pollfd *fds, nfds_t nfds, const struct timespec *timeout, const sigset_t *ss)
{
    static bool has_woken;
    struct timespec left = timeout ? *timeout : (struct timespec){ 0 };
    CHECK(!has_woken || pthread_mutex_unlock(&awake) == 0);
    int rc = (int)syscall(SYS_ppoll, fds, nfds, timeout ? &left : NULL, NULL, 0);
    CHECK(pthread_mutex_lock(&awake) == 0);
    has_woken = true;
    return rc;
}

/* Returns -1 if the socket is not TCP's. */
static int tcp_option(int fd, int name)
{
    int value;
    socklen_t length = sizeof value;
    return getsockopt(fd, IPPROTO_TCP, name, &value, &length) < 0 ? -1 : value;
}

/* The kernel must not hold a write back, for MSG_MORE, for TCP_CORK, or by Nagle's algorithm. */
static ssize_t note_write(int fd, int flags, ssize_t count)
{
    int saved = errno, no_delay = count > 0 && frozen_ns ? tcp_option(fd, TCP_NODELAY) : -1;
    if (no_delay >= 0) {
        CHECK(no_delay && !(flags & MSG_MORE) && !tcp_option(fd, TCP_CORK));
        writes++;
        written_bytes += (int)count;
    }
    errno = saved;
    return count;
}

ssize_t send(int fd, const void *buf, size_t n, int flags)
{
    return note_write(fd, flags, syscall(SYS_sendto, fd, buf, n, flags, NULL, 0));
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    return note_write(fd, flags, syscall(SYS_sendmsg, fd, message, flags));
}

static bool data_is_held(void)
{
    return written_bytes < started_sends * RECORD_SIZE;
}

static void freeze_clock(void)
{
    struct timespec now;
    CHECK(pthread_mutex_lock(&awake) == 0);
    CHECK(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now) == 0);
    frozen_ns = now.tv_sec * NS_PER_SECOND + now.tv_nsec;
    skipped_ns += BETWEEN_STEPS_NS;
    writes = written_bytes = started_sends = 0;
}

/* Rank 0 takes the step with its clock and its progress thread frozen. The step sends `count`
 * messages, and makes `expected_writes`. Rank 1 receives them. */
static void check_step(void (*step)(void), int count, int expected_writes)
{
    for (int i = 0; i < BURST; i++)
        requests[i] = MPI_REQUEST_NULL;
    MPI_Barrier(WORLD);
    if (rank == 0) {
        freeze_clock();
        step();
        CHECK(writes == expected_writes);
        frozen_ns = 0;
        CHECK(pthread_mutex_unlock(&awake) == 0);
    }
    for (int i = 0, value; rank == 1 && i < count; i++) {
        MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(value == i);
    }
    MPI_Waitall(BURST, requests, statuses);
}

static void start_sends(int first, int end)
{
    for (int i = first; i < end; i++) {
        values[i] = i;
        MPI_Isend(&values[i], 1, MPI_INT, 1, 0, WORLD, &requests[i]);
        started_sends++;
    }
}

static void burst(void)
{
    start_sends(0, BURST);
    CHECK(data_is_held());
}

static void a_long_burst_shares_packets(void)
{
    check_step(burst, BURST, FEW);
}

static void burst_then_wait(void)
{
    burst();
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    CHECK(!data_is_held());
}

static void burst_then_test(void)
{
    burst();
    MPI_Testall(BURST, requests, &(int){ 0 }, statuses);
    CHECK(!data_is_held());
}

static void burst_then_send(void)
{
    burst();
    MPI_Send(&(int){ BURST }, 1, MPI_INT, 1, 0, WORLD);
    CHECK(!data_is_held());
}

/* This send does not go through the burst's socket, and must still release what that holds. */
static void burst_then_send_elsewhere(void)
{
    burst();
    MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF);
    CHECK(!data_is_held());
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

static void burst_then_collective(void)
{
    burst();
    MPI_Barrier(MPI_COMM_SELF);
    CHECK(!data_is_held());
}

/* A receive or a probe that finds its message there need not poll, and must still end the burst. */
static void queue_a_message_to_self(void)
{
    MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF);
    MPI_Probe(0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

static void burst_then_receive(void)
{
    queue_a_message_to_self();
    burst();
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    CHECK(!data_is_held());
}

static void burst_then_probe(void)
{
    queue_a_message_to_self();
    burst();
    MPI_Probe(0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    CHECK(!data_is_held());
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

static void any_call_that_waits_or_tests_ends_the_burst(void)
{
    check_step(burst_then_wait, BURST, FEW + 1);
    check_step(burst_then_test, BURST, FEW + 1);
    check_step(burst_then_send, BURST + 1, FEW + 2);
    check_step(burst_then_send_elsewhere, BURST, FEW + 1);
    check_step(burst_then_receive, BURST, FEW + 1);
    check_step(burst_then_probe, BURST, FEW + 1);
    check_step(burst_then_collective, BURST, FEW + 1);
}

static void blocking_sends(void)
{
    for (int i = 0; i < BURST; i++)
        MPI_Send(&i, 1, MPI_INT, 1, 0, WORLD);
}

static void sends_between_work(void)
{
    for (int i = 0; i < BURST; i++) {
        start_sends(i, i + 1);
        skipped_ns += WORK_NS;
    }
}

static void few_sends(void)
{
    start_sends(0, FEW);
}

static void one_send_after_a_wait(void)
{
    start_sends(0, FEW);
    MPI_Waitall(FEW, requests, statuses);
    start_sends(FEW, FEW + 1);
}

static void other_sends_go_at_once(void)
{
    check_step(blocking_sends, BURST, BURST);
    check_step(sends_between_work, BURST, BURST);
    check_step(few_sends, FEW, FEW);
    check_step(one_send_after_a_wait, FEW + 1, FEW + 1);
}

static void burst_then_compute(void)
{
    burst();
    CHECK(pthread_mutex_unlock(&awake) == 0);
    AWAIT(!data_is_held());
    CHECK(pthread_mutex_lock(&awake) == 0);
}

static void the_progress_thread_releases_the_tail(void)
{
    check_step(burst_then_compute, BURST, FEW + 1);
}

static void endless_burst(void)
{
    for (int i = 0; i < LONG_BURST; i++) {
        MPI_Isend(&i, 1, MPI_INT, 1, 0, WORLD, &requests[0]);
        MPI_Request_free(&requests[0]); /* it is complete, since the socket has room */
        skipped_ns += GAP_NS;
    }
}

/* The burst lasts 2.4 ms. */
static void a_burst_that_goes_on_is_released_each_millisecond(void)
{
    check_step(endless_burst, LONG_BURST, FEW + 2);
}

/* The receiver reads nothing meanwhile, so the socket fills while frames are held. */
static void a_burst_that_fills_the_socket_arrives_whole(void)
{
    static MPI_Request flood[FLOOD];
    static int messages[FLOOD][FLOOD_LENGTH / sizeof(int)];
    MPI_Barrier(WORLD);
    if (rank == 1) {
        CHECK(pthread_mutex_lock(&awake) == 0);
        nanosleep(&(struct timespec){ .tv_nsec = 100000000 }, NULL);
        CHECK(pthread_mutex_unlock(&awake) == 0);
    }
    for (int i = 0; i < FLOOD; i++) {
        int last = i % (int)COUNT_OF(messages[i]);
        messages[i][last] = rank == 0 ? i : -1;
        if (rank == 0)
            MPI_Isend(messages[i], last + 1, MPI_INT, 1, 0, WORLD, &flood[i]);
        else
            MPI_Recv(messages[i], last + 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(messages[i][last] == i);
    }
    MPI_Waitall(rank == 0 ? FLOOD : 0, flood, MPI_STATUSES_IGNORE);
}

static MPI_Win win;
static int puts_in_step;

static void put_some(void)
{
    for (int i = 0; i < puts_in_step; i++)
        MPI_Put(values, 1, MPI_INT, 1, i, 1, MPI_INT, win);
}

static void puts_then_flush(void)
{
    put_some();
    MPI_Win_flush(1, win);
}

static void strided_put_then_flush(void)
{
    MPI_Datatype type;
    MPI_Type_vector(3, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Put(values, 3, MPI_INT, 1, 0, 1, type, win);
    MPI_Type_free(&type);
    MPI_Win_flush(1, win);
}

static void puts_then_compute(void)
{
    put_some();
    CHECK(writes == FEW && pthread_mutex_unlock(&awake) == 0);
    AWAIT(writes > FEW);
    CHECK(pthread_mutex_lock(&awake) == 0);
}

static void puts_then_complete(void)
{
    put_some();
    MPI_Win_complete(win);
}

static void check_puts(void (*step)(void), int count, int expected_writes)
{
    puts_in_step = count;
    check_step(step, 0, expected_writes);
}

/* A flush is no message of its own if it follows as many puts as the last one did. */
static void puts_take_few_packets(void)
{
    static int cells[BURST];
    MPI_Win_create(cells, sizeof cells, sizeof *cells, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
    check_puts(puts_then_flush, 1, 2);
    check_puts(puts_then_flush, 1, 1);
    check_puts(strided_put_then_flush, 1, 1);
    check_puts(puts_then_flush, 3, 4);
    check_puts(puts_then_flush, 0, 0);
    check_puts(puts_then_flush, 3, 3);
    check_puts(puts_then_flush, 2, 3);
    check_puts(puts_then_flush, BURST, FEW + 3); /* the second asks for an answer in vain */
    check_puts(puts_then_flush, BURST, FEW + 2);
    check_puts(puts_then_compute, BURST - 1, FEW + 1);
    MPI_Win_unlock_all(win);
    MPI_Barrier(WORLD);

    MPI_Group all, other;
    MPI_Win_get_group(win, &all);
    MPI_Group_incl(all, 1, &next, &other);
    (rank == 0 ? MPI_Win_start : MPI_Win_post)(other, 0, win);
    check_puts(puts_then_complete, 1, 2);
    if (rank == 1)
        MPI_Win_wait(win);
    MPI_Group_free(&other);
    MPI_Group_free(&all);
    MPI_Win_free(&win);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(a_long_burst_shares_packets),
        CASE(any_call_that_waits_or_tests_ends_the_burst),
        CASE(other_sends_go_at_once),
        CASE(the_progress_thread_releases_the_tail),
        CASE(a_burst_that_goes_on_is_released_each_millisecond),
        CASE(a_burst_that_fills_the_socket_arrives_whole),
        CASE(puts_take_few_packets),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
