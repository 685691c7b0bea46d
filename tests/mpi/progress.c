/* What has been started keeps moving while a rank is outside MPI, on two ranks that share a folder.
 * A rank stays away until the other has made a file, so nothing here depends on speed. */
#include <dirent.h>
#include <fenv.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "waiting.h"

enum { LONG = 3 << 20, MANY = 8, ROUNDS = 3 };

/* Each rank counts its own signs, and those that it has awaited. */
static const char *sign_name(int of_rank, int number)
{
    static char name[200];
    snprintf(name, sizeof name, "%s.%d.%d", current_case, of_rank, number);
    return name;
}

static void give_sign(void)
{
    static int given;
    FILE *sign = fopen(sign_name(rank, given++), "w");
    CHECK(sign && fclose(sign) == 0);
}

static void stay_away_until_sign(void)
{
    static int awaited;
    const char *name = sign_name(next, awaited++);
    AWAIT(file_exists(name));
    CHECK(unlink(name) == 0);
}

/* The rank `away` starts its side of the messages and leaves. The other must be able to finish. */
static void check_messages(int away, int count, int length, MPI_Datatype type)
{
    MPI_Request requests[MANY];
    MPI_Aint low, extent;
    MPI_Type_get_extent(type, &low, &extent);
    size_t bytes = (size_t)length * (size_t)extent;
    unsigned char *buffers[MANY];
    for (int i = 0; i < count; i++) {
        buffers[i] = rank == 0 ? patterned(bytes, i) : allocate(bytes, 1);
        if (rank == 0)
            MPI_Isend(buffers[i], length, type, 1, i, WORLD, &requests[i]);
        else
            MPI_Irecv(buffers[i], length, type, 0, i, WORLD, &requests[i]);
    }
    if (rank == away)
        stay_away_until_sign();
    for (int i = 0; i < count; i++) {
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        for (size_t at = 0; at < bytes; at += (size_t)extent)
            CHECK(buffers[i][at] == pattern_at(at, i));
        free(buffers[i]);
    }
    if (rank != away)
        give_sign();
}

/* Run each of these two alone, so that no connection exists yet. */
static void first_message_with_sender_away(void)
{
    check_messages(0, 1, 1, MPI_BYTE);
}

static void first_message_with_receiver_away(void)
{
    int value = 7;
    if (rank == 0) {
        MPI_Send(&value, 1, MPI_INT, 1, 0, WORLD);
        give_sign();
    } else {
        stay_away_until_sign();
        MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

static void messages_of_every_kind(void)
{
    MPI_Datatype gapped;
    MPI_Type_create_resized(MPI_BYTE, 0, 3, &gapped);
    MPI_Type_commit(&gapped);
    for (int away = 0; away < 2; away++) {
        check_messages(away, 1, LONG, MPI_BYTE);
        check_messages(away, 1, LONG / 8, gapped);
        check_messages(away, MANY, 12 << 10, MPI_BYTE);
        check_messages(away, MANY, 64 << 10, MPI_BYTE);
    }
    MPI_Type_free(&gapped);
}

static void buffered_and_partitioned_sends(void)
{
    unsigned char *data = rank == 0 ? patterned(LONG, 1) : allocate(LONG, 1);
    MPI_Request request;
    if (rank == 0) {
        MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
        MPI_Bsend(data, LONG, MPI_BYTE, 1, 0, WORLD);
        stay_away_until_sign();
        MPI_Buffer_detach(&(void *){ NULL }, &(int){ 0 });
        MPI_Psend_init(data, 2, LONG / 2, MPI_BYTE, 1, 0, WORLD, MPI_INFO_NULL, &request);
        MPI_Start(&request);
        MPI_Pready_range(0, 1, request);
        stay_away_until_sign();
    } else {
        MPI_Recv(data, LONG, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(has_pattern(data, LONG, 1));
        give_sign();
        memset(data, 0, LONG);
        MPI_Precv_init(data, 2, LONG / 2, MPI_BYTE, 0, 0, WORLD, MPI_INFO_NULL, &request);
        MPI_Start(&request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(has_pattern(data, LONG, 1));
    if (rank == 1)
        give_sign();
    MPI_Request_free(&request);
    free(data);
}

/* This case needs three or more ranks, of which only rank 1 stays in MPI. */
static void collectives_within_a_host(void)
{
    MPI_Request requests[2];
    unsigned char *data = rank == 0 ? patterned(LONG, 1) : allocate(LONG, 1);
    unsigned char *expected = patterned(LONG, 1);
    int ranks = 1;
    MPI_Iallreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, WORLD, &requests[0]);
    MPI_Ibcast(data, LONG, MPI_BYTE, 0, WORLD, &requests[1]);
    if (rank != 1)
        stay_away_until_sign();
    for (int i = 0; i < 2; i++)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    if (rank != 2)
        give_sign();
    CHECK(ranks == size && memcmp(data, expected, LONG) == 0);
    free(data);
    free(expected);
}

static void nonblocking_and_persistent_collectives(void)
{
    enum { COUNT = LONG / sizeof(int) };
    int *own = allocate(COUNT, sizeof *own), *sum = allocate(COUNT, sizeof *sum);
    MPI_Request persistent, once;
    MPI_Allreduce_init(own, sum, COUNT, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &persistent);
    for (int round = 0; round < 4; round++) {
        for (int i = 0; i < COUNT; i++)
            own[i] = i + rank * round;
        if (round < 2)
            MPI_Iallreduce(own, sum, COUNT, MPI_INT, MPI_SUM, WORLD, &once);
        else
            MPI_Start(&persistent);
        if (rank == round % 2)
            stay_away_until_sign();
        MPI_Wait(round < 2 ? &once : &persistent, MPI_STATUS_IGNORE);
        if (rank != round % 2)
            give_sign();
        for (int i = 0; i < COUNT; i++)
            CHECK(sum[i] == 2 * i + round);
    }
    MPI_Request_free(&persistent);
    free(own);
    free(sum);
}

/* A sender of short messages must not wait for a receiver that holds far less than its budget. */
static void short_sends_to_a_rank_that_is_away(void)
{
    enum { SENDS = 12000, LENGTH = 1000 };
    unsigned char *data = patterned(LENGTH, 2);
    if (rank == 1)
        stay_away_until_sign();
    for (int i = 0; i < SENDS; i++) {
        if (rank == 0)
            MPI_Send(data, LENGTH, MPI_BYTE, 1, i, WORLD);
        else
            MPI_Recv(data, LENGTH, MPI_BYTE, 0, SENDS - 1 - i, WORLD, MPI_STATUS_IGNORE);
    }
    CHECK(has_pattern(data, LENGTH, 2));
    if (rank == 0)
        give_sign();
    free(data);
}

/* The thread itself */

static pid_t progress_thread(void)
{
    pid_t found = 0;
    DIR *tasks = opendir("/proc/self/task");
    CHECK(tasks);
    for (const struct dirent *task; (task = readdir(tasks));) {
        char text[300];
        snprintf(text, sizeof text, "/proc/self/task/%s/comm", task->d_name);
        FILE *file = fopen(text, "r");
        if (file && fgets(text, sizeof text, file) && strcmp(text, "muster-progress\n") == 0)
            found = (pid_t)strtol(task->d_name, NULL, 10);
        CHECK(!file || fclose(file) == 0);
    }
    closedir(tasks);
    return found;
}

static unsigned long long thread_status(const char *field, int base)
{
    char line[256];
    AWAIT(progress_thread());
    snprintf(line, sizeof line, "/proc/self/task/%d/status", progress_thread());
    FILE *file = fopen(line, "r");
    CHECK(file);
    while (fgets(line, sizeof line, file) && strncmp(line, field, strlen(field)) != 0)
        continue;
    CHECK(!feof(file) && fclose(file) == 0);
    return strtoull(line + strlen(field), NULL, base);
}

/* Passing time is the point: with nothing to do, the thread must stop waking up. */
static bool thread_stays_asleep(void)
{
    unsigned long long before = thread_status("voluntary_ctxt_switches:", 10);
    pause_ms(100);
    return thread_status("voluntary_ctxt_switches:", 10) == before && is_asleep(progress_thread());
}

static void the_thread_parks_and_takes_no_signals(void)
{
    check_messages(0, 1, LONG, MPI_BYTE);
    AWAIT(thread_stays_asleep());
    unsigned long long blocked = thread_status("SigBlk:", 16);
    for (int number = 1; number < 32; number++)
        CHECK(number == SIGKILL || number == SIGSTOP || number == SIGSEGV || number == SIGBUS ||
              number == SIGFPE || (blocked >> (number - 1) & 1));
}

static pthread_t main_thread;
static _Atomic bool is_in_mpi;

static void add_inside_mpi(void *in, void *inout, int *count, MPI_Datatype *type)
{
    CHECK(is_in_mpi && pthread_equal(pthread_self(), main_thread));
    *(int *)inout += *(int *)in;
}

/* The long message follows the reduction's, so that has arrived while rank 0 was away. */
static void the_thread_runs_no_callbacks(void)
{
    MPI_Op op;
    MPI_Request request;
    int sum = rank + 1;
    main_thread = pthread_self();
    MPI_Op_create(add_inside_mpi, true, &op);
    if (rank == 1)
        stay_away_until_sign();
    is_in_mpi = true;
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, op, WORLD, &request);
    is_in_mpi = rank == 1;
    if (rank == 0) {
        MPI_Request arrival;
        MPI_Irecv(NULL, 0, MPI_INT, 1, 0, WORLD, &arrival);
        give_sign();
        stay_away_until_sign();
        is_in_mpi = true;
        MPI_Wait(&arrival, MPI_STATUS_IGNORE);
    } else {
        MPI_Ssend(NULL, 0, MPI_INT, 0, 0, WORLD);
        give_sign();
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(sum == 3);
    MPI_Op_free(&op);
}

/* Rank 0's sum is done once rank 1 has its own, since each rank reduces one half. */
static void the_thread_rounds_as_the_program_does(void)
{
    enum { COUNT = LONG / sizeof(float) };
    float *values = allocate(COUNT, sizeof *values);
    MPI_Request request;
    for (int i = 0; i < COUNT; i++)
        values[i] = rank ? 0x1p-30F : 1;
    CHECK(fesetround(FE_UPWARD) == 0);
    if (rank == 1)
        stay_away_until_sign();
    MPI_Iallreduce(MPI_IN_PLACE, values, COUNT, MPI_FLOAT, MPI_SUM, WORLD, &request);
    if (rank == 0) {
        give_sign();
        stay_away_until_sign();
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == 1)
        give_sign();
    CHECK(fesetround(FE_TONEAREST) == 0);
    for (int i = 0; i < COUNT; i++)
        CHECK(values[i] == 1 + 0x1p-23F);
    free(values);
}

static void *protected;

static void unprotect(int number)
{
    CHECK(mprotect(protected, LONG, PROT_READ | PROT_WRITE) == 0);
}

/* As a program does that tracks which pages are written. */
static void the_programs_handler_gets_the_threads_faults(void)
{
    MPI_Request request;
    if (rank == 0) {
        stay_away_until_sign();
        MPI_Send(&(int){ 7 }, 1, MPI_INT, 1, 0, WORLD);
        MPI_Ssend(NULL, 0, MPI_INT, 1, 1, WORLD);
        give_sign();
        return;
    }
    protected = mmap(NULL, LONG, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(protected != MAP_FAILED);
    CHECK(sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = unprotect }, NULL) == 0);
    MPI_Irecv(NULL, 0, MPI_INT, 0, 1, WORLD, &request);
    MPI_Request_free(&request);
    MPI_Irecv(protected, 1, MPI_INT, 0, 0, WORLD, &request);
    give_sign();
    stay_away_until_sign();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(*(int *)protected == 7);
}

/* The job must then fail, for want of MPI_Finalize. */
static void the_last_thread_exits(void)
{
    if (rank == 1)
        pthread_exit(NULL);
}

/* The thread may have the library's lock at the moment of a fork. */
static void a_forked_child_can_ask_and_exit(void)
{
    unsigned char *data = allocate(LONG, 2);
    for (int round = 0, status; round < 20; round++) {
        MPI_Request request;
        MPI_Isendrecv(data, LONG, MPI_BYTE, next, 0, data + LONG, LONG, MPI_BYTE, next, 0, WORLD,
                      &request);
        pause_ms(round % 4); /* so that some forks find the thread at work */
        pid_t child = fork();
        if (child == 0)
            _exit(MPI_Comm_size(WORLD, &status) == MPI_SUCCESS ? status : 0);
        CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == size);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    free(data);
}

/* Pulling, over shared memory */

static void a_stopped_sender_is_pulled_from(void)
{
    pid_t sender = getpid();
    unsigned char *data = rank == 0 ? patterned(LONG, 3) : allocate(LONG, 1);
    MPI_Bcast(&sender, sizeof sender, MPI_BYTE, 0, WORLD);
    if (rank == 0) {
        MPI_Request request;
        MPI_Isend(data, LONG, MPI_BYTE, 1, 0, WORLD, &request);
        AWAIT(thread_stays_asleep());
        CHECK(raise(SIGSTOP) == 0);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        AWAIT(task_state(sender) == 'T');
        MPI_Recv(data, LONG, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(has_pattern(data, LONG, 3) && kill(sender, SIGCONT) == 0);
    }
    free(data);
}

/* As a container's seccomp profile may. The first message finds the call working. */
static void pulling_may_be_denied(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    if (getenv("PULL_FIRST"))
        check_messages(0, 1, LONG, MPI_BYTE);
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
                  &(struct sock_fprog){ COUNT_OF(rules), rules }) == 0);
    for (int round = 0; round < ROUNDS; round++)
        check_messages(0, 1, LONG, MPI_BYTE);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(first_message_with_sender_away),
        CASE(first_message_with_receiver_away),
        CASE(messages_of_every_kind),
        CASE(buffered_and_partitioned_sends),
        CASE(nonblocking_and_persistent_collectives),
        CASE(short_sends_to_a_rank_that_is_away),
        CASE(the_thread_runs_no_callbacks),
        CASE(the_thread_rounds_as_the_program_does),
        /* The rest do not suit every transport, so they run only when they are named. */
        CASE(the_thread_parks_and_takes_no_signals),
        CASE(a_forked_child_can_ask_and_exit),
        CASE(the_programs_handler_gets_the_threads_faults),
        CASE(the_last_thread_exits),
        CASE(a_stopped_sender_is_pulled_from),
        CASE(pulling_may_be_denied),
        CASE(collectives_within_a_host),
    };
    return run_cases(argc, argv, cases, argc > 1 ? COUNT_OF(cases) : COUNT_OF(cases) - 7);
}
