/* Send modes, the kinds of request, and the calls that complete them. */
#include "harness.h"

enum { LONG = 100000 }; /* beyond any eager message */

static const int lengths[] = { 0, 100, LONG };

static bool is_done(MPI_Request request)
{
    int done;
    MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
    return done;
}

static bool was_cancelled(MPI_Request *request)
{
    MPI_Status status;
    int cancelled;
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

static void expect_pattern(int length, int tag, MPI_Comm comm)
{
    unsigned char *in = allocate(length, 1);
    MPI_Recv(in, length, MPI_BYTE, previous, tag, comm, MPI_STATUS_IGNORE);
    CHECK(has_pattern(in, length, previous + tag));
    free(in);
}

/* Sends from memory that is freed before anyone receives. */
static void send_buffered(int length, int tag, MPI_Comm comm)
{
    unsigned char *out = patterned(length, rank + tag);
    MPI_Bsend(out, length, MPI_BYTE, next, tag, comm);
    free(memset(out, 0, length));
}

static void every_mode_in_every_form(void)
{
    typedef int blocking(const void *, int, MPI_Datatype, int, int, MPI_Comm);
    typedef int starting(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);
    blocking *const sends[] = { MPI_Send, MPI_Ssend, MPI_Rsend, MPI_Bsend };
    starting *const isends[] = { MPI_Isend, MPI_Issend, MPI_Irsend, MPI_Ibsend };
    starting *const inits[] = { MPI_Send_init, MPI_Ssend_init, MPI_Rsend_init, MPI_Bsend_init };
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int turn = 0; turn < COUNT_OF(sends) * COUNT_OF(lengths); turn++) {
        int mode = turn % COUNT_OF(sends), length = lengths[turn / COUNT_OF(sends)], count;
        unsigned char *out = allocate(length, 1), *in = allocate(length, 1);
        MPI_Request receive, persistent, single;
        MPI_Recv_init(in, length, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &receive);
        inits[mode](out, length, MPI_BYTE, next, mode, WORLD, &persistent);
        for (int form = 0; form < 4; form++) {
            for (int i = 0; i < length; i++)
                out[i] = pattern_at(i, rank + form);
            MPI_Start(&receive);
            MPI_Barrier(WORLD);
            if (form == 0)
                sends[mode](out, length, MPI_BYTE, next, mode, WORLD);
            else if (form == 1)
                isends[mode](out, length, MPI_BYTE, next, mode, WORLD, &single);
            else
                MPI_Startall(1, &persistent);
            MPI_Wait(form == 1 ? &single : &persistent, MPI_STATUS_IGNORE);
            MPI_Status status;
            MPI_Wait(&receive, &status);
            MPI_Get_count(&status, MPI_BYTE, &count);
            CHECK(status.MPI_SOURCE == previous && status.MPI_TAG == mode && count == length);
            CHECK(has_pattern(in, length, previous + form));
        }
        MPI_Request_free(&receive);
        MPI_Request_free(&persistent);
        free(out);
        free(in);
    }
    void *buffer;
    MPI_Buffer_detach(&buffer, &(int){ 0 });
    CHECK(buffer == MPI_BUFFER_AUTOMATIC);
}

static void a_buffer_fills_and_is_flushed(void)
{
    static char buffer[2 * (LONG + MPI_BSEND_OVERHEAD)], spare[LONG];
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    FAILS(MPI_Bsend(spare, LONG, MPI_BYTE, next, 9, comm), MPI_ERR_BUFFER);
    MPI_Comm_attach_buffer(comm, buffer, sizeof buffer);
    for (int turn = 0; turn < 3; turn++) {
        send_buffered(LONG, 0, comm);
        send_buffered(LONG, 1, comm);
        FAILS(MPI_Bsend(spare, LONG, MPI_BYTE, next, 9, comm), MPI_ERR_BUFFER);
        MPI_Request flush;
        MPI_Comm_iflush_buffer(comm, &flush);
        CHECK(!is_done(flush));
        MPI_Barrier(comm);
        expect_pattern(LONG, 1, comm);
        expect_pattern(LONG, 0, comm);
        if (turn == 0)
            MPI_Comm_flush_buffer(comm);
        MPI_Wait(&flush, MPI_STATUS_IGNORE);
    }
    void *given;
    int room;
    MPI_Comm_detach_buffer(comm, &given, &room);
    CHECK(given == buffer && room == sizeof buffer);
    MPI_Comm_free(&comm);
}

static void a_cancelled_send_never_arrives(void)
{
    unsigned char *out = patterned(LONG, rank);
    for (int turn = 0; turn < 2 * COUNT_OF(lengths); turn++) {
        int length = lengths[turn / 2], found;
        MPI_Request request;
        (turn % 2 ? MPI_Issend : MPI_Isend)(out, length, MPI_BYTE, next, 0, WORLD, &request);
        MPI_Cancel(&request);
        int cancelled = was_cancelled(&request);
        CHECK(cancelled || (turn % 2 == 0 && length < LONG));
        MPI_Sendrecv_replace(&cancelled, 1, MPI_INT, next, 1, previous, 1, WORLD,
                             MPI_STATUS_IGNORE);
        if (!cancelled)
            expect_pattern(length, 0, WORLD);
        MPI_Iprobe(previous, 0, WORLD, &found, MPI_STATUS_IGNORE);
        CHECK(!found);
        MPI_Barrier(WORLD);
    }
    free(out);
}

static void a_send_is_cancelled_after_its_receiver_has_left(void)
{
    MPI_Comm comm;
    MPI_Request request;
    MPI_Comm_dup(WORLD, &comm);
    if (rank == 0)
        MPI_Issend(&rank, 1, MPI_INT, next, 0, comm, &request);
    MPI_Comm_free(&comm);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        MPI_Cancel(&request);
        CHECK(was_cancelled(&request));
    }
}

static void a_cancelled_persistent_request_starts_again(void)
{
    int in = -1;
    MPI_Request requests[2];
    MPI_Recv_init(&in, 1, MPI_INT, previous, 0, WORLD, &requests[0]);
    MPI_Ssend_init(&rank, 1, MPI_INT, next, 0, WORLD, &requests[1]);
    for (int i = 0; i < (is_muster() ? 2 : 1); i++) {
        MPI_Start(&requests[i]);
        MPI_Cancel(&requests[i]);
        CHECK(was_cancelled(&requests[i]) && in == -1);
        MPI_Barrier(WORLD);
    }
    MPI_Startall(2, requests);
    CHECK(!was_cancelled(&requests[0]) && !was_cancelled(&requests[1]) && in == previous);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void exchanges(void)
{
    for (int turn = 0; turn < COUNT_OF(lengths); turn++) {
        int length = lengths[turn];
        unsigned char *data = patterned(length, rank), *in = allocate(length, 1);
        MPI_Request request;
        MPI_Status status;
        MPI_Isendrecv(data, length, MPI_BYTE, next, 3, in, length, MPI_BYTE, previous, 3, WORLD,
                      &request);
        MPI_Wait(&request, &status);
        CHECK(has_pattern(in, length, previous));
        CHECK(!is_muster() || (status.MPI_SOURCE == previous && status.MPI_TAG == 3));
        MPI_Isendrecv_replace(data, length, MPI_BYTE, next, 4, previous, 4, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(has_pattern(data, length, previous));
        MPI_Sendrecv_replace(data, length, MPI_BYTE, previous, 5, next, 5, WORLD, &status);
        CHECK(has_pattern(data, length, rank) && status.MPI_SOURCE == next);
        free(data);
        free(in);
    }
}

/* Two pairs have one tag, so only the order in which they were made tells them apart. */
static void partitions_pair_up_in_the_order_made(void)
{
    enum { PARTS = 8, INTS = 1 << 15 };
    static int out[2][INTS], in[2][INTS];
    MPI_Request sends[2], receives[2];
    for (int i = 0; i < 2; i++)
        MPI_Psend_init(out[i], PARTS, i ? INTS / PARTS : 1, MPI_INT, next, 0, WORLD, MPI_INFO_NULL,
                       &sends[i]);
    for (int i = 0; i < 2; i++)
        MPI_Precv_init(in[i], 2, i ? INTS / 2 : PARTS / 2, MPI_INT, previous, 0, WORLD,
                       MPI_INFO_NULL, &receives[i]);
    for (int round = 0; round < 4; round++) {
        for (int k = 0; k < 2; k++) {
            int i = k ^ (~round & 1);
            MPI_Start(&receives[k ^ round / 2]);
            MPI_Start(&sends[i]);
            for (int j = 0; j < INTS; j++)
                out[i][j] = j * 1000 + rank * 10 + round * 2 + i;
            MPI_Pready(PARTS - 1, sends[i]);
            MPI_Pready_list(3, (int[]){ 2, 0, 1 }, sends[i]);
            CHECK(!is_done(sends[i]));
            MPI_Pready_range(3, PARTS - 2, sends[i]);
        }
        for (int arrived = false; !arrived;)
            MPI_Parrived(receives[1], 1, &arrived);
        CHECK(in[1][INTS - 1] == out[1][INTS - 1] + (previous - rank) * 10);
        MPI_Status statuses[2];
        MPI_Waitall(2, receives, statuses);
        MPI_Waitall(2, sends, MPI_STATUSES_IGNORE);
        CHECK(statuses[1].MPI_SOURCE == previous && statuses[1].MPI_TAG == 0);
        for (int i = 0; i < 2; i++)
            for (int j = 0; j < (i ? INTS : PARTS); j++)
                CHECK(in[i][j] == out[i][j] + (previous - rank) * 10);
    }
    for (int i = 0; i < 2; i++) {
        MPI_Request_free(&sends[i]);
        MPI_Request_free(&receives[i]);
    }
}

struct task {
    int queries, frees, cancels, was_complete, error;
};

static int query_task(void *state, MPI_Status *status)
{
    struct task *task = state;
    task->queries++;
    status->MPI_TAG = 42;
    MPI_Status_set_elements(status, MPI_INT, 3);
    MPI_Status_set_cancelled(status, task->cancels);
    return task->error;
}

static int free_task(void *state)
{
    ((struct task *)state)->frees++;
    return MPI_SUCCESS;
}

static int cancel_task(void *state, int is_complete)
{
    ((struct task *)state)->cancels++;
    ((struct task *)state)->was_complete = is_complete;
    return MPI_SUCCESS;
}

static MPI_Request start_task(struct task *task)
{
    MPI_Request request;
    *task = (struct task){ 0 };
    MPI_Grequest_start(query_task, free_task, cancel_task, task, &request);
    return request;
}

static void generalized_requests(void)
{
    struct task task;
    MPI_Status status;
    int count;
    MPI_Request request = start_task(&task);
    CHECK(!is_done(request) && task.queries == 0);
    MPI_Grequest_complete(request);
    CHECK(is_done(request) && task.queries == 1 && task.frees == 0);
    MPI_Wait(&request, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(status.MPI_TAG == 42 && count == 3 && task.frees == 1 && request == MPI_REQUEST_NULL);

    request = start_task(&task);
    MPI_Cancel(&request);
    CHECK(task.cancels == 1 && !task.was_complete);
    MPI_Grequest_complete(request);
    CHECK(was_cancelled(&request));

    MPI_Request copy = request = start_task(&task);
    MPI_Request_free(&request);
    CHECK(task.frees == 0 || !is_muster()); /* MPICH does not wait for the completion */
    MPI_Grequest_complete(copy);
    CHECK(task.frees == 1 && task.queries == 0);

    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    request = start_task(&task);
    task.error = MPI_ERR_IO;
    MPI_Grequest_complete(request);
    FAILS(MPI_Waitall(1, &request, &status), MPI_ERR_IN_STATUS);
    CHECK(error_class(status.MPI_ERROR) == MPI_ERR_IO && task.frees == 1);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
}

static bool is_empty(const MPI_Status *status)
{
    int count;
    MPI_Get_count(status, MPI_INT, &count);
    return status->MPI_SOURCE == MPI_ANY_SOURCE && status->MPI_TAG == MPI_ANY_TAG && count == 0;
}

static void null_and_inactive_requests(void)
{
    MPI_Request requests[2] = { MPI_REQUEST_NULL };
    MPI_Status statuses[2] = { { .MPI_TAG = 1 }, { .MPI_TAG = 1 } };
    int index, flag, indices[2];
    MPI_Recv_init(NULL, 0, MPI_INT, 0, 0, WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses);
    CHECK(is_empty(&statuses[0]) && is_empty(&statuses[1]) && requests[1] != MPI_REQUEST_NULL);
    MPI_Waitany(2, requests, &index, statuses);
    CHECK(index == MPI_UNDEFINED && is_empty(statuses));
    MPI_Testany(2, requests, &index, &flag, statuses);
    CHECK(flag && index == MPI_UNDEFINED);
    MPI_Waitsome(2, requests, &index, indices, statuses);
    CHECK(index == MPI_UNDEFINED);
    MPI_Testsome(0, requests, &index, indices, statuses);
    CHECK(index == MPI_UNDEFINED);
    MPI_Testall(2, requests, &flag, statuses);
    CHECK(flag);
    MPI_Request_free(&requests[1]);
}

static void check_status(const MPI_Status *status, int source, int tag, int bytes, bool cancelled)
{
    int flag;
    MPI_Count count;
    MPI_Test_cancelled(status, &flag);
    MPI_Get_elements_x(status, MPI_BYTE, &count);
    CHECK(status->MPI_SOURCE == source && status->MPI_TAG == tag);
    CHECK(count == bytes && flag == cancelled);
}

/* Under another MPI's ABI, MPI_Waitall writes some statuses in place and has others converted. */
static void wait_for_every_kind(bool truncates, bool ignores)
{
    enum {
        RECEIVE,
        SEND,
        NOBODY,
        CANCELLED,
        CUT,
        NONE,
        PERSISTENT,
        TASK,
        SYNCHRONOUS,
        LAST,
        COUNT
    };
    enum { FILL = 0x55, UNTOUCHED = 0x55555555 };
    MPI_Request requests[COUNT];
    MPI_Status guarded[COUNT + 2], *statuses = guarded + 1, fill;
    memset(guarded, FILL, sizeof guarded);
    memset(&fill, FILL, sizeof fill);
    struct task task;
    char out[8] = "", in[COUNT][8];
    MPI_Irecv(in[RECEIVE], 8, MPI_CHAR, MPI_ANY_SOURCE, 1, WORLD, &requests[RECEIVE]);
    MPI_Isend(out, 5, MPI_CHAR, next, 1, WORLD, &requests[SEND]);
    MPI_Irecv(in[NOBODY], 8, MPI_CHAR, MPI_PROC_NULL, 1, WORLD, &requests[NOBODY]);
    MPI_Irecv(in[CANCELLED], 8, MPI_CHAR, previous, 9, WORLD, &requests[CANCELLED]);
    MPI_Cancel(&requests[CANCELLED]);
    MPI_Irecv(in[CUT], 4, MPI_CHAR, previous, 2, WORLD, &requests[CUT]);
    MPI_Send(out, truncates ? 8 : 4, MPI_CHAR, next, 2, WORLD);
    requests[NONE] = MPI_REQUEST_NULL;
    MPI_Recv_init(in[PERSISTENT], 8, MPI_CHAR, previous, 3, WORLD, &requests[PERSISTENT]);
    MPI_Start(&requests[PERSISTENT]);
    MPI_Send(out, 3, MPI_CHAR, next, 3, WORLD);
    requests[TASK] = start_task(&task);
    MPI_Grequest_complete(requests[TASK]);
    MPI_Issend(out, 7, MPI_CHAR, next, 4, WORLD, &requests[SYNCHRONOUS]);
    MPI_Irecv(in[LAST], 8, MPI_CHAR, previous, MPI_ANY_TAG, WORLD, &requests[LAST]);

    int rc = MPI_Waitall(COUNT, requests, ignores ? MPI_STATUSES_IGNORE : statuses);
    CHECK(error_class(rc) == (truncates ? MPI_ERR_IN_STATUS : MPI_SUCCESS));
    for (int i = 0; i < COUNT; i++)
        CHECK((requests[i] == MPI_REQUEST_NULL) == (i != PERSISTENT));
    MPI_Request_free(&requests[PERSISTENT]);
    MPI_Barrier(WORLD);
    CHECK(!memcmp(guarded, &fill, sizeof fill) && !memcmp(&statuses[COUNT], &fill, sizeof fill));
    if (ignores)
        return;
    check_status(&statuses[RECEIVE], previous, 1, 5, false);
    check_status(&statuses[SEND], MPI_ANY_SOURCE, MPI_ANY_TAG, 0, false);
    check_status(&statuses[NOBODY], MPI_PROC_NULL, MPI_ANY_TAG, 0, false);
    check_status(&statuses[CANCELLED], MPI_ANY_SOURCE, MPI_ANY_TAG, 0, true);
    check_status(&statuses[CUT], previous, 2, 4, false);
    check_status(&statuses[NONE], MPI_ANY_SOURCE, MPI_ANY_TAG, 0, false);
    check_status(&statuses[PERSISTENT], previous, 3, 3, false);
    check_status(&statuses[TASK], MPI_ANY_SOURCE, 42, 3 * sizeof(int), false);
    check_status(&statuses[SYNCHRONOUS], MPI_ANY_SOURCE, MPI_ANY_TAG, 0, false);
    check_status(&statuses[LAST], previous, 4, 7, false);
    for (int i = 0; i < COUNT; i++)
        if (truncates)
            CHECK(statuses[i].MPI_ERROR == (i == CUT ? MPI_ERR_TRUNCATE : MPI_SUCCESS));
        else if (i != NONE && i != TASK)
            CHECK(statuses[i].MPI_ERROR == UNTOUCHED);
}

static void one_wait_reports_every_kind(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int turn = 0; turn < 4; turn++)
        wait_for_every_kind(turn % 2, turn / 2);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

static void finish_tag(int tag, MPI_Request requests[])
{
    MPI_Send(NULL, 0, MPI_INT, 0, tag, MPI_COMM_SELF);
    while (!is_done(requests[tag]))
        continue;
}

static void some_any_and_all(void)
{
    enum { COUNT = 5 };
    MPI_Request requests[COUNT];
    MPI_Status statuses[COUNT];
    int index, flag, done, indices[COUNT];
    for (int i = 0; i < COUNT; i++)
        MPI_Irecv(NULL, 0, MPI_INT, 0, i, MPI_COMM_SELF, &requests[i]);
    MPI_Testany(COUNT, requests, &index, &flag, statuses);
    MPI_Testsome(COUNT, requests, &done, indices, statuses);
    CHECK(!flag && index == MPI_UNDEFINED && done == 0);

    finish_tag(3, requests);
    finish_tag(1, requests);
    MPI_Testall(COUNT, requests, &flag, statuses);
    CHECK(!flag && requests[1] != MPI_REQUEST_NULL);
    MPI_Request_get_status_any(COUNT, requests, &index, &flag, statuses);
    CHECK(flag && index % 2 && statuses[0].MPI_TAG == index);
    MPI_Request_get_status_some(COUNT, requests, &done, indices, statuses);
    CHECK(done == 2 && requests[1] != MPI_REQUEST_NULL && requests[3] != MPI_REQUEST_NULL);
    MPI_Waitsome(COUNT, requests, &done, indices, statuses);
    CHECK(done == 2 && indices[0] * indices[1] == 3 && statuses[1].MPI_TAG == indices[1]);
    CHECK(requests[1] == MPI_REQUEST_NULL && requests[3] == MPI_REQUEST_NULL);

    finish_tag(4, requests);
    MPI_Waitany(COUNT, requests, &index, statuses);
    CHECK(index == 4 && statuses[0].MPI_TAG == 4 && requests[4] == MPI_REQUEST_NULL);
    finish_tag(0, requests);
    finish_tag(2, requests);
    MPI_Request_get_status_all(COUNT, requests, &flag, statuses);
    CHECK(flag && statuses[2].MPI_TAG == 2 && requests[2] != MPI_REQUEST_NULL);
    MPI_Testall(COUNT, requests, &flag, statuses);
    CHECK(flag && is_empty(&statuses[1]) && requests[2] == MPI_REQUEST_NULL);
}

static void matched_probes(void)
{
    unsigned char *out = patterned(LONG, rank), *in = allocate(LONG, 1);
    MPI_Request requests[2];
    MPI_Message message;
    MPI_Status status;
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Isend(out, LONG, MPI_BYTE, next, 8, comm, &requests[0]);
    MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &message, MPI_STATUS_IGNORE);
    MPI_Comm_free(&comm);
    MPI_Imrecv(in, LONG, MPI_BYTE, &message, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(message == MPI_MESSAGE_NULL && has_pattern(in, LONG, previous));
    MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, MPI_STATUS_IGNORE);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(in, 1, MPI_BYTE, &message, &status);
    CHECK(message == MPI_MESSAGE_NULL && status.MPI_SOURCE == MPI_PROC_NULL);
    free(out);
    free(in);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(every_mode_in_every_form),
        CASE(a_buffer_fills_and_is_flushed),
        CASE(a_cancelled_send_never_arrives),
        CASE(a_send_is_cancelled_after_its_receiver_has_left),
        CASE(a_cancelled_persistent_request_starts_again),
        CASE(exchanges),
        CASE(partitions_pair_up_in_the_order_made),
        CASE(generalized_requests),
        CASE(null_and_inactive_requests),
        CASE(one_wait_reports_every_kind),
        CASE(some_any_and_all),
        CASE(matched_probes),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
