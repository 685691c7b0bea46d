/* deadlocks.c - jobs that are deadlocked, and jobs that only look so until the file "go" exists. */
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "harness.h"

enum { LONG = 1 << 20 };

static char data[LONG];

static void receive_from(int source)
{
    MPI_Recv(data, LONG, MPI_CHAR, source, 1, WORLD, MPI_STATUS_IGNORE);
}

static void send_to(int destination, int length)
{
    MPI_Send(data, length, MPI_CHAR, destination, 1, WORLD);
}

/* Deadlocks */

static void receives(void)
{
    receive_from(previous);
}

static void long_sends(void)
{
    send_to(next, LONG);
}

/* The messages before it show that all kinds are counted alike at both ends. */
static void missing_rank(void)
{
    for (int length = 1; length <= LONG / 4; length *= 4) {
        MPI_Request requests[64];
        for (int i = 0; i < COUNT_OF(requests); i++)
            MPI_Isend(data, length, MPI_CHAR, next, 2, WORLD, &requests[i]);
        for (int i = 0; i < COUNT_OF(requests); i++)
            MPI_Recv(data + LONG / 2, length, MPI_CHAR, previous, 2, WORLD, MPI_STATUS_IGNORE);
        MPI_Waitall(COUNT_OF(requests), requests, MPI_STATUSES_IGNORE);
        MPI_Allreduce(MPI_IN_PLACE, data, length, MPI_BYTE, MPI_BOR, WORLD);
    }
    if (rank == size - 1)
        receive_from(0);
}

static void wrong_tag(void)
{
    MPI_Send(NULL, 0, MPI_CHAR, next, 5, WORLD);
    receive_from(previous);
}

static void wrong_communicator(void)
{
    MPI_Comm other;
    MPI_Comm_dup(WORLD, &other);
    MPI_Comm_set_name(other, "other");
    if (rank == 0) {
        MPI_Send(NULL, 0, MPI_CHAR, 1, 9, other);
        MPI_Ssend(NULL, 0, MPI_CHAR, 1, 1, other);
    } else {
        receive_from(0);
    }
}

static void different_duplicates(void)
{
    MPI_Comm copies[2];
    MPI_Comm_dup(WORLD, &copies[0]);
    MPI_Comm_dup(WORLD, &copies[1]);
    MPI_Barrier(copies[rank]);
}

static void pairs(void)
{
    receive_from(rank ^ 1);
}

static void some_finalize(void)
{
    if (rank < 2)
        receive_from(1 - rank);
    MPI_Finalize();
}

static void held_lock(void)
{
    MPI_Win win;
    MPI_Win_allocate(1, 1, MPI_INFO_NULL, WORLD, &(char *){ NULL }, &win);
    if (rank == 1)
        receive_from(0);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Put(data, 1, MPI_CHAR, 0, 0, 1, MPI_CHAR, win);
    MPI_Win_flush(0, win);
    send_to(1, 0);
}

static void start_thread(void *(*body)(void *))
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, NULL) == 0 && pthread_detach(thread) == 0);
}

static void *await_work(void *unused)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    for (pthread_mutex_lock(&mutex);;)
        pthread_cond_wait(&never, &mutex);
    return NULL;
}

static void *receive_in_thread(void *unused)
{
    receives();
    return NULL;
}

static void idle_threads(void)
{
    pthread_t thread;
    start_thread(await_work);
    CHECK(pthread_create(&thread, NULL, receive_in_thread, NULL) == 0);
    pthread_join(thread, NULL);
}

/* Jobs of two ranks that will go on */

static bool may_go(void)
{
    return access("go", F_OK) == 0;
}

static void sleep_until_go(void)
{
    while (!may_go())
        pause_ms(100);
}

/* An earlier wait has left its record behind. */
static void sleeping(void)
{
    if (rank == 1) {
        pause_ms(3500);
        send_to(0, 0);
    }
    receive_from(previous);
    if (rank == 0) {
        sleep_until_go();
        send_to(1, 0);
    }
}

static void polling(void)
{
    while (rank == 0 && !may_go()) {
        MPI_Iprobe(1, 1, WORLD, &(int){ 0 }, MPI_STATUS_IGNORE);
        pause_ms(10);
    }
}

static void *send_later(void *unused)
{
    sleep_until_go();
    send_to(rank, 0);
    return NULL;
}

static void late_thread(void)
{
    if (rank == 0) {
        start_thread(send_later);
        receive_from(0);
    }
}

static void *start_thread_soon(void *unused)
{
    pause_ms(300);
    start_thread(send_later);
    return await_work(NULL);
}

/* main has started that before MPI_Init, for which the other rank is late. */
static void thread_from_init(void)
{
    if (rank == 0)
        receive_from(0);
}

static void on_alarm(int number)
{
    if (may_go())
        _exit(7);
}

static void alarm_clock(void)
{
    CHECK(signal(SIGALRM, on_alarm) != SIG_ERR);
    if (rank == 0)
        CHECK(setitimer(ITIMER_REAL, &(struct itimerval){ { 1, 0 }, { 1, 0 } }, NULL) == 0);
    receives();
}

static void own_child(void)
{
    CHECK(signal(SIGCHLD, on_alarm) != SIG_ERR);
    if (rank == 0 && fork() == 0) {
        sleep_until_go();
        _exit(0);
    }
    receives();
}

/* A job of its own connects to the port, through the file "port". */
static void accepting(void)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm other;
    if (rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        FILE *file = fopen("port", "w");
        CHECK(file && fputs(port, file) >= 0 && fclose(file) == 0);
    }
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &other);
    MPI_Comm_disconnect(&other);
}

static void connecting(void)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm other;
    FILE *file = fopen("port", "r");
    CHECK(file && fgets(port, sizeof port, file) && fclose(file) == 0);
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, WORLD, &other);
    MPI_Comm_disconnect(&other);
}

/* Returns the intercommunicator between a job of one rank and its parents. */
static MPI_Comm spawn_self(bool *is_child)
{
    MPI_Comm other;
    char program[4096] = "";
    MPI_Comm_get_parent(&other);
    if ((*is_child = other != MPI_COMM_NULL))
        return other;
    CHECK(readlink("/proc/self/exe", program, sizeof program - 1) > 0);
    MPI_Comm_spawn(program, (char *[]){ (char *)current_case, NULL }, 1, MPI_INFO_NULL, 0, WORLD,
                   &other, MPI_ERRCODES_IGNORE);
    return other;
}

static void slow_child(void)
{
    bool is_child;
    MPI_Comm other = spawn_self(&is_child);
    if (is_child)
        sleep_until_go();
    MPI_Barrier(other);
    MPI_Comm_disconnect(&other);
}

static void working_parent(void)
{
    bool is_child;
    MPI_Comm other = spawn_self(&is_child);
    MPI_Comm_disconnect(&other);
    if (is_child)
        receives();
    sleep_until_go();
}

/* The test cuts the link once this has printed "ready", and then makes the file "cut". */
static void slow_network(void)
{
    MPI_Barrier(WORLD);
    printf("ready\n");
    while (access("cut", F_OK) != 0)
        pause_ms(10);
    send_to(next, 1);
    receive_from(previous);
}

/* The test lets the kernel take all the data at once, so the sender is soon blocked too. */
static void slow_bulk(void)
{
    if (rank == 0)
        send_to(1, LONG);
    else
        receive_from(0);
}

/* This stands in for a slow disk. */
ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset)
{
    sleep_until_go();
    return syscall(SYS_pwrite64, fd, buf, n, offset);
}

static void slow_file(void)
{
    MPI_File file;
    MPI_Request request;
    MPI_File_open(WORLD, "file", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_iwrite_at(file, 0, data, rank, MPI_CHAR, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

static void *compute_then_send(void *unused)
{
    while (!may_go())
        continue;
    return send_later(NULL);
}

static void computing_thread(void)
{
    if (rank == 0) {
        start_thread(compute_then_send);
        receive_from(0);
    }
}

/* Deadlocks in which the user may have a hand */

static void stopped(void)
{
    MPI_Barrier(WORLD);
    if (rank == 0)
        printf("%d\n", getpid());
    receives();
}

static void debugged(void)
{
    int attached[2];
    pid_t own = getpid();
    CHECK(pipe(attached) == 0 && signal(SIGCHLD, SIG_IGN) != SIG_ERR);
    (void)prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* fails where there is no Yama */
    if (rank == 0 && fork() == 0) {
        CHECK(ptrace(PTRACE_SEIZE, own, 0, 0) == 0 && write(attached[1], "", 1) == 1);
        sleep_until_go();
        _exit(0);
    }
    CHECK(rank != 0 || read(attached[0], data, 1) == 1);
    receives();
}

/* Never ends, and no wait in it is long. */
static void ping_pong(void)
{
    int length = number_from("LENGTH");
    MPI_Barrier(WORLD);
    printf("ready\n");
    for (;;)
        MPI_Sendrecv_replace(data, length, MPI_CHAR, next, 1, previous, 1, WORLD,
                             MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(receives),
        CASE(long_sends),
        CASE(missing_rank),
        CASE(wrong_tag),
        CASE(some_finalize),
        CASE(held_lock),
        CASE(idle_threads),
        CASE(different_duplicates),
        CASE(pairs),
        CASE(thread_from_init),
        CASE(own_child),
        CASE(working_parent),
        CASE(wrong_communicator),
        CASE(sleeping),
        CASE(polling),
        CASE(late_thread),
        CASE(alarm_clock),
        CASE(accepting),
        CASE(connecting),
        CASE(slow_child),
        CASE(slow_network),
        CASE(stopped),
        CASE(debugged),
        CASE(ping_pong),
        CASE(slow_bulk),
        CASE(slow_file),
        CASE(computing_thread),
    };
    setlinebuf(stdout);
    if (argc > 2)
        start_thread(start_thread_soon);
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
