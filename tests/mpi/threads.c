/* Threads that call MPI at the same time. */
#define THREAD_LEVEL MPI_THREAD_MULTIPLE

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "harness.h"
#include "processes.h"

enum { THREADS = 4, LONG = 70000 };

static MPI_Comm comms[THREADS]; /* one for each thread */
static void (*thread_body)(int thread);

static int turns(int usual)
{
    return usual * number_from("EFFORT");
}

static void *enter(void *thread)
{
    int is_main;
    MPI_Is_thread_main(&is_main);
    CHECK(!is_main);
    thread_body((int)(intptr_t)thread);
    return NULL;
}

static void in_threads(void (*body)(int thread))
{
    pthread_t threads[THREADS];
    thread_body = body;
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    for (intptr_t i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, enter, (void *)i) == 0);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_free(&comms[i]);
}

/* Even threads send and odd ones receive, all blocking: with other ranks, and with their own. */
static void send_or_receive(int thread)
{
    for (int turn = 0; turn < turns(60); turn++) {
        int length = turn % 10 < 2 ? LONG : turn % 50, tag = thread / 2;
        int peer = turn % 2 ? rank : thread % 2 ? previous : next;
        unsigned char *data = patterned(length, thread % 2 ? -1 : rank + turn + tag);
        if (thread % 2 == 0) {
            (turn % 3 ? MPI_Send : MPI_Ssend)(data, length, MPI_BYTE, peer, tag, WORLD);
        } else {
            MPI_Recv(data, length, MPI_BYTE, peer, tag, WORLD, MPI_STATUS_IGNORE);
            CHECK(has_pattern(data, length, peer + turn + tag));
        }
        free(data);
    }
}

static MPI_Datatype alternate;

/* The second thread frees the type once the first is waiting for its send. */
static void exchange_or_free(int thread)
{
    static char data[LONG];
    int values[3] = { 1, 2, 3 };
    if (thread == 0) {
        MPI_Sendrecv(data, LONG, MPI_CHAR, 0, 0, values, 1, alternate, 0, 1, MPI_COMM_SELF,
                     MPI_STATUS_IGNORE);
        CHECK(values[0] == 1 && values[1] == 2 && values[2] == 2);
    } else if (thread == 1) {
        char *in = allocate(LONG, 1);
        MPI_Probe(0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
        MPI_Type_free(&alternate);
        MPI_Send(values, 2, MPI_INT, 0, 1, MPI_COMM_SELF);
        MPI_Recv(in, LONG, MPI_CHAR, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
        free(in);
    }
}

static void point_to_point(void)
{
    in_threads(send_or_receive);
    MPI_Type_vector(2, 1, 2, MPI_INT, &alternate);
    MPI_Type_commit(&alternate);
    in_threads(exchange_or_free);
}

static _Atomic long claimed_sum;

static void claim_messages(int thread)
{
    for (int turn = 0; turn < turns(50); turn++) {
        MPI_Request request;
        MPI_Message message;
        MPI_Status status;
        int out = thread * turns(50) + turn, in;
        MPI_Issend(&out, 1, MPI_INT, next, out, WORLD, &request);
        MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, &status);
        MPI_Mrecv(&in, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
        CHECK(in == status.MPI_TAG);
        claimed_sum += in;
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

static void each_message_is_claimed_once(void)
{
    long total = (long)THREADS * turns(50);
    in_threads(claim_messages);
    CHECK(claimed_sum == total * (total - 1) / 2);
}

static MPI_Request task, unwanted, tasks_twin, unwanted_twin;

static _Atomic pid_t thread_ids[THREADS];
static bool waits_spin; /* as they do in other MPIs */

/* Waits until each thread from `first` to the last but one is asleep. */
static void await_sleepers(int first)
{
    for (int i = first; i < THREADS - 1; i++)
        AWAIT(thread_ids[i] && (waits_spin || is_asleep(thread_ids[i])));
}

/* Nothing comes from another rank, so only the last thread can wake the rest. */
static void sleep_or_wake(int thread)
{
    MPI_Status status;
    int cancelled;
    thread_ids[thread] = (pid_t)syscall(SYS_gettid);
    if (thread == 0) {
        MPI_Wait(&task, MPI_STATUS_IGNORE);
    } else if (thread == 1) {
        MPI_Wait(&unwanted, &status);
        MPI_Test_cancelled(&status, &cancelled);
        CHECK(cancelled);
    } else if (thread == 2) {
        MPI_Probe(0, MPI_ANY_TAG, MPI_COMM_SELF, &status);
        MPI_Recv(NULL, 0, MPI_INT, 0, status.MPI_TAG, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    } else {
        await_sleepers(0);
        MPI_Grequest_complete(tasks_twin);
        await_sleepers(1);
        MPI_Cancel(&unwanted_twin);
        await_sleepers(2);
        MPI_Ssend(NULL, 0, MPI_INT, 0, 5, MPI_COMM_SELF);
    }
}

static int query_task(void *state, MPI_Status *status)
{
    return MPI_Status_set_elements(status, MPI_INT, 0);
}

static int free_task(void *state)
{
    return MPI_Comm_rank(WORLD, state);
}

static int cancel_task(void *state, int is_complete)
{
    return MPI_SUCCESS;
}

static void blocked_threads_are_woken_by_others(void)
{
    int told = -1;
    MPI_Grequest_start(query_task, free_task, cancel_task, &told, &task);
    MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 99, WORLD, &unwanted);
    tasks_twin = task;
    unwanted_twin = unwanted;
    waits_spin = !is_muster();
    in_threads(sleep_or_wake);
    CHECK(told == rank);
}

static void add_and_call_mpi(void *in, void *out, int *count, MPI_Datatype *type)
{
    MPI_Reduce_local(in, out, *count, *type, MPI_SUM);
}

static void reduce_and_create(int thread)
{
    MPI_Op op;
    MPI_Op_create(add_and_call_mpi, thread % 2, &op);
    for (int turn = 0; turn < turns(8); turn++) {
        MPI_Comm comm;
        MPI_Group group;
        MPI_Request request;
        MPI_Comm_group(WORLD, &group);
        if (turn % 3 == 0)
            MPI_Comm_dup(comms[thread], &comm);
        else if (turn % 3 == 1)
            MPI_Comm_split(comms[thread], 0, -rank, &comm);
        else
            MPI_Comm_create_group(WORLD, group, thread, &comm);
        MPI_Group_free(&group);

        int count = turn % 4 ? 3 : 20000, *sums = allocate(count, sizeof(int));
        sums[0] = sums[count - 1] = thread + 1;
        MPI_Iallreduce(MPI_IN_PLACE, sums, count, MPI_INT, op, comm, &request);
        MPI_Barrier(comms[thread]);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Allreduce(MPI_IN_PLACE, sums, count, MPI_INT, turn % 2 ? op : MPI_SUM, comm);
        CHECK(sums[0] == (thread + 1) * size * size && sums[count - 1] == sums[0]);
        MPI_Comm_free(&comm);
        free(sums);
    }
    MPI_Op_free(&op);
}

static void collectives_and_new_communicators(void)
{
    in_threads(reduce_and_create);
}

static int copy_inner(MPI_Comm comm, int key, void *state, void *value, void *copy, int *keep)
{
    MPI_Comm inner;
    int error = MPI_Comm_dup(value, &inner);
    *(void **)copy = inner;
    *keep = true;
    return error;
}

static int free_inner(MPI_Comm comm, int key, void *value, void *state)
{
    ++*(int *)state;
    return MPI_Comm_free(&(MPI_Comm){ value });
}

static void call_mpi_on_error(MPI_Comm *comm, int *error, ...)
{
    MPI_Barrier(*comm);
}

/* Caches a private communicator as an attribute of the program's, as libraries do. */
static void use_callbacks(int thread)
{
    int key, frees = 0;
    MPI_Comm inner, twin;
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(call_mpi_on_error, &handler);
    MPI_Comm_set_errhandler(comms[thread], handler);
    MPI_Errhandler_free(&handler);
    MPI_Comm_create_keyval(copy_inner, free_inner, &key, &frees);
    MPI_Comm_dup(comms[thread], &inner);
    MPI_Comm_set_attr(comms[thread], key, inner);
    for (int turn = 0; turn < turns(5); turn++) {
        MPI_Comm_dup(comms[thread], &twin);
        FAILS(MPI_Send(NULL, 0, MPI_INT, 0, -5, twin), MPI_ERR_TAG);
        MPI_Comm_free(&twin);
    }
    MPI_Comm_delete_attr(comms[thread], key);
    MPI_Comm_free_keyval(&key);
    CHECK(frees == turns(5) + 1);
}

static void callbacks_call_mpi(void)
{
    in_threads(use_callbacks);
}

static MPI_Win common_window;

/* The progress thread comes and goes with the windows. */
static void use_own_window(int thread)
{
    for (int turn = 0; turn < turns(4); turn++) {
        int cell = -1, own = rank + thread;
        MPI_Win win;
        MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, comms[thread], &win);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win);
        MPI_Put(&own, 1, MPI_INT, next, 0, 1, MPI_INT, win);
        MPI_Win_unlock(next, win);
        MPI_Win_free(&win);
        CHECK(cell == previous + thread);
    }
}

/* Each thread has a counter of its own at the next rank, and all share one at rank 0. */
static void use_common_window(int thread)
{
    for (int turn = 0, one = 1, old; turn < turns(40); turn++) {
        MPI_Accumulate(&one, 1, MPI_INT, 0, THREADS, 1, MPI_INT, MPI_SUM, common_window);
        MPI_Fetch_and_op(&one, &old, MPI_INT, next, thread, MPI_SUM, common_window);
        MPI_Win_flush(next, common_window);
        CHECK(old == turn);
    }
}

static void windows(void)
{
    int cells[THREADS + 1] = { 0 };
    in_threads(use_own_window);
    MPI_Win_create(cells, sizeof cells, sizeof(int), MPI_INFO_NULL, WORLD, &common_window);
    MPI_Win_lock_all(0, common_window);
    in_threads(use_common_window);
    MPI_Win_unlock_all(common_window);
    MPI_Win_free(&common_window);
    CHECK(rank > 0 || cells[THREADS] == THREADS * turns(40) * size);
}

static MPI_Request partitioned;
static int partitions[THREADS];

static void fill_partition(int thread)
{
    partitions[thread] = rank + thread;
    MPI_Pready(thread, partitioned);
}

static void each_thread_fills_a_partition(void)
{
    int in[THREADS];
    MPI_Request receive;
    MPI_Psend_init(partitions, THREADS, 1, MPI_INT, next, 0, WORLD, MPI_INFO_NULL, &partitioned);
    MPI_Precv_init(in, 1, THREADS, MPI_INT, previous, 0, WORLD, MPI_INFO_NULL, &receive);
    MPI_Start(&partitioned);
    MPI_Start(&receive);
    in_threads(fill_partition);
    MPI_Wait(&receive, MPI_STATUS_IGNORE);
    MPI_Wait(&partitioned, MPI_STATUS_IGNORE);
    for (int i = 0; i < THREADS; i++)
        CHECK(in[i] == previous + i);
    MPI_Request_free(&receive);
    MPI_Request_free(&partitioned);
}

static MPI_File common_file;

static void append_records(int thread)
{
    for (int turn = 0; turn < turns(10); turn++)
        MPI_File_write_shared(common_file, &thread, 1, MPI_INT, MPI_STATUS_IGNORE);
}

/* The view has gaps, so each access takes many system calls. */
static void overwrite_record(int thread)
{
    int record[64];
    for (int turn = 0; turn < turns(30); turn++) {
        for (int i = 0; i < COUNT_OF(record); i++)
            record[i] = thread;
        MPI_File_write_at(common_file, 0, record, COUNT_OF(record), MPI_INT, MPI_STATUS_IGNORE);
        MPI_File_read_at(common_file, 0, record, COUNT_OF(record), MPI_INT, MPI_STATUS_IGNORE);
        for (int i = 0; i < COUNT_OF(record); i++)
            CHECK(record[i] == record[0]);
    }
}

static void one_file(void)
{
    MPI_Offset bytes;
    CHECK(MPI_File_open(WORLD, "records",
                        MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                        &common_file) == MPI_SUCCESS);
    in_threads(append_records);
    MPI_Barrier(WORLD);
    MPI_File_get_size(common_file, &bytes);
    CHECK(bytes == (MPI_Offset)sizeof(int) * THREADS * turns(10) * size);

    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_set_view(common_file, 0, MPI_INT, spaced, "native", MPI_INFO_NULL);
    MPI_Type_free(&spaced);
    MPI_File_set_atomicity(common_file, true);
    in_threads(overwrite_record);
    MPI_File_close(&common_file);
}

static struct {
    MPI_Comm ring;
    MPI_Datatype pair;
    MPI_Status status;
    atomic_bool stops;
    atomic_int rounds;
    char *page;
} queried;

static void *query(void *unused)
{
    for (int got[2]; !queried.stops; queried.rounds++) {
        MPI_Comm ring = MPI_Comm_f2c(MPI_Comm_c2f(queried.ring));
        CHECK(MPI_Comm_rank(ring, got) == MPI_SUCCESS && got[0] == rank);
        CHECK(MPI_Comm_size(WORLD, got) == MPI_SUCCESS && got[0] == size);
        CHECK(MPI_Cart_shift(ring, 0, 1, got, got + 1) == MPI_SUCCESS && got[1] == next);
        CHECK(MPI_Type_size(queried.pair, got) == MPI_SUCCESS && got[0] == 2 * sizeof(int));
        CHECK(MPI_Get_count(&queried.status, queried.pair, got) == MPI_SUCCESS && got[0] == 3);
    }
    return NULL;
}

/* It has interrupted MPI_Pack, which holds the library's lock. */
static void await_queries(int number)
{
    for (int before = queried.rounds; queried.rounds < before + 2;)
        pause_ms(1);
    CHECK(mprotect(queried.page, 1, PROT_READ) == 0);
}

static void queries_take_no_lock(void)
{
    enum { MANY = 20000 };
    pthread_t thread;
    MPI_Cart_create(WORLD, 1, &size, &(int){ true }, false, &queried.ring);
    MPI_Type_contiguous(2, MPI_INT, &queried.pair);
    MPI_Type_commit(&queried.pair);
    MPI_Status_set_elements(&queried.status, MPI_INT, 6);
    CHECK(pthread_create(&thread, NULL, query, NULL) == 0);

    struct sigaction before;
    queried.page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = await_queries }, &before) == 0);
    MPI_Pack(queried.page, 1, MPI_INT, &(int){ 0 }, sizeof(int), &(int){ 0 }, WORLD);
    CHECK(sigaction(SIGSEGV, &before, NULL) == 0 && queried.rounds >= 2);

    MPI_Info *infos = allocate(MANY, sizeof *infos); /* the table of handles grows meanwhile */
    for (int i = 0; i < MANY; i++)
        MPI_Info_create(&infos[i]);
    for (int i = 0; i < MANY; i++)
        MPI_Info_free(&infos[i]);
    queried.stops = true;
    CHECK(pthread_join(thread, NULL) == 0 && munmap(queried.page, 1) == 0);
    MPI_Type_free(&queried.pair);
    MPI_Comm_free(&queried.ring);
    free(infos);
}

enum { SLEEPERS = 20, CALLS = 100 };

/* Waits for one message, in one of the ways that there are. */
static void *sleep_in_mpi(void *number)
{
    int tag = (int)(intptr_t)number;
    MPI_Request requests[2] = { MPI_REQUEST_NULL, MPI_REQUEST_NULL };
    if (tag % 5 == 0)
        MPI_Probe(0, tag, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    if (tag % 5 < 2)
        MPI_Recv(NULL, 0, MPI_INT, 0, tag, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    else
        MPI_Irecv(NULL, 0, MPI_INT, 0, tag, MPI_COMM_SELF, &requests[1]);
    if (tag % 5 == 2)
        MPI_Waitany(2, requests, &(int){ 0 }, MPI_STATUS_IGNORE);
    if (tag % 5 == 3)
        MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    return NULL;
}

/* The poller may wake for each call. If the others did, there would be SLEEPERS times CALLS sleeps.
 */
static void a_message_wakes_only_its_thread(void)
{
    MPI_T_pvar_session session;
    MPI_T_pvar_handle counter;
    int index;
    unsigned long long sleeps;
    CHECK(!MPI_T_init_thread(MPI_THREAD_MULTIPLE, &index) && !MPI_T_pvar_session_create(&session));
    CHECK(!MPI_T_pvar_get_index("sleeps", MPI_T_PVAR_CLASS_COUNTER, &index));
    CHECK(!MPI_T_pvar_handle_alloc(session, index, NULL, &counter, &index));
    CHECK(!MPI_T_pvar_start(session, counter));
    pthread_t threads[SLEEPERS];
    for (intptr_t i = 0; i < SLEEPERS; i++) {
        CHECK(pthread_create(&threads[i], NULL, sleep_in_mpi, (void *)i) == 0);
        pause_ms(2);
    }
    for (int i = 0; i < CALLS; i++) {
        MPI_Sendrecv(NULL, 0, MPI_INT, 0, SLEEPERS, NULL, 0, MPI_INT, 0, SLEEPERS, MPI_COMM_SELF,
                     MPI_STATUS_IGNORE);
        pause_ms(1);
    }
    for (int i = 0; i < SLEEPERS; i++) {
        int tag = i * 7 % SLEEPERS; /* the first is the poller, so another must take over */
        MPI_Send(NULL, 0, MPI_INT, 0, tag, MPI_COMM_SELF);
        CHECK(pthread_join(threads[tag], NULL) == 0);
    }
    CHECK(!MPI_T_pvar_read(session, counter, &sleeps) && !MPI_T_pvar_session_free(&session));
    CHECK(sleeps < SLEEPERS * CALLS / 2 && !MPI_T_finalize());
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(point_to_point),
        CASE(each_message_is_claimed_once),
        CASE(blocked_threads_are_woken_by_others),
        CASE(collectives_and_new_communicators),
        CASE(callbacks_call_mpi),
        CASE(windows),
        CASE(each_thread_fills_a_partition),
        CASE(one_file),
        CASE(queries_take_no_lock),
        CASE(a_message_wakes_only_its_thread),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
