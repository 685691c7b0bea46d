/* Nothing may touch a buffer before the work that was on the default stream is done, and a call
 * that does not block may not wait for that work. One that did would hang here. */
#include "buffers.h"

/* A real driver may wait for all streams when it pins memory or loads the code for a fill. */
static void warm_up(void)
{
    struct buffer b = filled(SHORT, BLANK);
    CU(cuMemsetD8Async(on_device(b.at), QUEUED_BYTE, b.length, CU_STREAM_LEGACY));
    CHECK(ends_with(b, QUEUED));
    pass_on(SHORT);
    pass_on(MEDIUM);
}

/* The request must stay incomplete while the stream is held, which is for at least 10 ms. */
static void release_and_wait(MPI_Request *request)
{
    for (int i = 0, is_done; i < 200; i++) {
        MPI_Test(request, &is_done, MPI_STATUS_IGNORE);
        CHECK(!is_done);
        if (i % 20 == 0)
            pause_ms(1);
    }
    release_stream();
    MPI_Wait(request, MPI_STATUS_IGNORE);
}

static void a_send_waits(void)
{
    warm_up();
    for (int length = SHORT; length <= MEDIUM && rank < 2; length *= MEDIUM / SHORT) {
        struct buffer b = filled(length, rank);
        MPI_Request request;
        if (rank == 0) {
            hold_stream_then_fill(b);
            MPI_Isend(b.at, length, MPI_BYTE, 1, 0, WORLD, &request);
            release_and_wait(&request);
        } else {
            MPI_Recv(b.at, length, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        }
        CHECK(ends_with(b, QUEUED));
    }
}

static void a_receive_waits(void)
{
    warm_up();
    for (int turn = 0; turn < 4; turn++) {
        int length = turn / 2 ? MEDIUM : SHORT, comes_first = turn % 2;
        struct buffer b = filled(length, rank);
        MPI_Request request = MPI_REQUEST_NULL;
        if (rank == 0 && comes_first)
            MPI_Isend(b.at, length, MPI_BYTE, 1, 0, WORLD, &request);
        if (rank == 1 && comes_first)
            MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) {
            hold_stream_then_fill(b);
            MPI_Irecv(b.at, length, MPI_BYTE, 0, 0, WORLD, &request);
        }
        MPI_Barrier(WORLD);
        if (rank == 0 && !comes_first)
            MPI_Isend(b.at, length, MPI_BYTE, 1, 0, WORLD, &request);
        if (rank == 1)
            release_and_wait(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(ends_with(b, rank < 2 ? 0 : rank));
    }
}

static void a_nonblocking_collective_waits(void)
{
    warm_up();
    for (int length = SHORT; length <= 400 * SHORT; length *= 400) {
        struct buffer own = filled(length, BLANK), all = filled(length, rank);
        MPI_Request request;
        if (rank == size - 1)
            hold_stream_then_fill(own);
        MPI_Iallreduce(own.at, all.at, length, MPI_UINT8_T, MPI_SUM, WORLD, &request);
        if (rank == size - 1)
            release_and_wait(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(ends_with(all, QUEUED));
        discard(own);
    }
}

/* A request must not wait for work that the program queues after starting it. */
static void later_work_holds_nothing_up(void)
{
    warm_up();
    struct buffer out = filled(MEDIUM, rank), in = filled(MEDIUM, BLANK),
                  all = filled(MEDIUM, rank), other = filled(SHORT, BLANK);
    MPI_Request requests[3];
    MPI_Isend(out.at, MEDIUM, MPI_BYTE, next, 0, WORLD, &requests[0]);
    MPI_Irecv(in.at, MEDIUM, MPI_BYTE, previous, 0, WORLD, &requests[1]);
    MPI_Ibcast(all.at, MEDIUM, MPI_BYTE, 0, WORLD, &requests[2]);
    hold_stream_then_fill(other);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    release_stream();
    CHECK(ends_with(in, previous) && ends_with(all, 0));
    CHECK(ends_with(out, rank) && ends_with(other, QUEUED));
}

static void a_window_waits_and_its_rank_does_not(void)
{
    warm_up();
    struct buffer b = filled(SHORT, BLANK);
    MPI_Win win;
    MPI_Win_create(b.at, SHORT, 1, MPI_INFO_NULL, WORLD, &win);
    if (rank == 1)
        hold_stream_then_fill(b);
    MPI_Barrier(WORLD);
    MPI_Request request;
    if (rank == 0) {
        unsigned char old, own = 1;
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
        MPI_Fetch_and_op(&own, &old, MPI_UINT8_T, 1, 0, MPI_SUM, win);
        MPI_Win_unlock(1, win);
        CHECK(old == QUEUED_BYTE);
        MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
    } else if (rank == 1) {
        MPI_Irecv(NULL, 0, MPI_INT, 0, 0, WORLD, &request);
        release_and_wait(&request);
    }
    MPI_Win_free(&win);
    discard(b);
}

static void blocking_calls_wait(void)
{
    enum { SEND, BCAST, ALLREDUCE, PACK, REDUCE_LOCAL, CALLS };
    warm_up();
    for (int call = 0; call < CALLS; call++) {
        struct buffer out = filled(MEDIUM, rank), in = filled(MEDIUM, BLANK);
        hold_stream_then_fill(out);
        pthread_t releaser = release_stream_soon();
        if (call == SEND)
            MPI_Sendrecv(out.at, MEDIUM, MPI_BYTE, next, 0, in.at, MEDIUM, MPI_BYTE, previous, 0,
                         WORLD, MPI_STATUS_IGNORE);
        else if (call == BCAST)
            MPI_Bcast(rank == 0 ? out.at : in.at, MEDIUM, MPI_BYTE, 0, WORLD);
        else if (call == ALLREDUCE)
            MPI_Allreduce(out.at, in.at, MEDIUM, MPI_UINT8_T, MPI_MAX, WORLD);
        else if (call == PACK)
            MPI_Pack(out.at, MEDIUM, MPI_BYTE, in.at, MEDIUM, &(int){ 0 }, WORLD);
        else
            MPI_Reduce_local(out.at, in.at, MEDIUM, MPI_UINT8_T, MPI_SUM);
        CHECK(pthread_join(releaser, NULL) == 0);
        CHECK(ends_with(in, call == BCAST && rank == 0 ? BLANK : QUEUED) && ends_with(out, QUEUED));
    }
}

/* A transfer may be under way, or may start, while the program captures a graph. */
static void a_graph_can_be_captured_meanwhile(void)
{
    for (int turn = 0; turn < 4; turn++) {
        int length = turn / 2 ? MEDIUM : SHORT;
        struct buffer out = filled(length, rank), in = filled(length, BLANK),
                      later = filled(length, BLANK), packed = filled(length, BLANK);
        CUstream stream;
        CUgraph graph;
        MPI_Request requests[2];
        CU(cuStreamCreate(&stream, turn % 2 ? CU_STREAM_NON_BLOCKING : CU_STREAM_DEFAULT));
        CU(cuCtxSynchronize());
        MPI_Irecv(in.at, length, MPI_BYTE, previous, 0, WORLD, &requests[0]);
        MPI_Isend(out.at, length, MPI_BYTE, next, 0, WORLD, &requests[1]);
        CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        MPI_Sendrecv(out.at, length, MPI_BYTE, next, 1, later.at, length, MPI_BYTE, previous, 1,
                     WORLD, MPI_STATUS_IGNORE);
        MPI_Pack(out.at, length, MPI_BYTE, packed.at, length, &(int){ 0 }, WORLD);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CU(cuStreamEndCapture(stream, &graph));
        CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
        CU(cuThreadExchangeStreamCaptureMode(&mode));
        CHECK(mode == CU_STREAM_CAPTURE_MODE_GLOBAL);
        CU(cuGraphDestroy(graph));
        CU(cuStreamDestroy(stream));
        CHECK(ends_with(in, previous) && ends_with(later, previous));
        CHECK(ends_with(out, rank) && ends_with(packed, rank));
    }
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(a_send_waits),
        CASE(a_receive_waits),
        CASE(a_nonblocking_collective_waits),
        CASE(later_work_holds_nothing_up),
        CASE(a_window_waits_and_its_rank_does_not),
        CASE(blocking_calls_wait),
        CASE(a_graph_can_be_captured_meanwhile),
    };
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
