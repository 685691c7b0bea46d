/* Which path a GPU buffer takes, and what happens as CUDA's contexts come and go. Each case needs a
 * job of its own: it depends on CUDA's state, or tests/gpu/table counts its calls.
 * The variable TIMES repeats the messages of some cases. */
#define THREAD_LEVEL MPI_THREAD_MULTIPLE

#include "buffers.h"

static const char *program;

static void send_to_rank_1(struct buffer b, int seed)
{
    refill(b, rank == 0 ? seed : BLANK);
    if (rank == 0)
        MPI_Send(b.at, (int)b.length, MPI_BYTE, 1, 0, WORLD);
    else
        MPI_Recv(b.at, (int)b.length, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(holds(b, seed));
}

static void one_message(void)
{
    struct buffer b = filled(number_from("LENGTH"), BLANK);
    for (int i = 0; i < number_from("TIMES"); i++)
        send_to_rank_1(b, i);
    discard(b);
}

static void a_ring(void)
{
    pass_on(number_from("LENGTH"));
}

static void host_to_device_and_back(void)
{
    for (int turn = 0; turn < 2 * number_from("TIMES"); turn++) {
        struct buffer b = filled_in(rank == turn % 2 ? HOST : DEVICE, MEDIUM, BLANK);
        send_to_rank_1(b, turn);
        discard(b);
    }
}

/* Only the receiver's buffer has to be contiguous for IPC. */
static void one_end_strided(void)
{
    enum { ROWS = 100, WIDTH = 1000 };
    bool is_strided = rank == number_from("STRIDED");
    MPI_Datatype type;
    MPI_Type_vector(ROWS, WIDTH, is_strided ? 2 * WIDTH : WIDTH, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    struct buffer b = filled(2L * ROWS * WIDTH, rank == 0 ? QUEUED : BLANK);
    unsigned char *expected = bytes_for(b.length, rank == 0 ? QUEUED : BLANK);
    for (size_t row = 0; row < ROWS; row++)
        memset(expected + row * WIDTH * (1 + is_strided), QUEUED_BYTE, WIDTH);
    if (rank == 0)
        MPI_Send(b.at, 1, type, 1, 0, WORLD);
    else
        MPI_Recv(b.at, 1, type, 0, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(ends_as(b, expected));
    MPI_Type_free(&type);
    free(expected);
}

/* A real driver puts short buffers together in one allocation, so these are not short. */
static void six_buffers_twice(void)
{
    struct buffer b[6];
    for (int i = 0; i < COUNT_OF(b); i++)
        b[i] = filled(2 << 20, BLANK);
    for (int i = 0; i < 2 * COUNT_OF(b); i++) {
        struct buffer start = b[i % COUNT_OF(b)];
        start.length = MEDIUM;
        send_to_rank_1(start, i);
    }
    for (int i = 0; i < COUNT_OF(b); i++)
        discard(b[i]);
}

/* Fails if the driver never gives an address again, since the case would then show nothing. */
static void one_address_four_times(void)
{
    char *last = NULL;
    int repeats = 0;
    for (int round = 0; round < 4 * number_from("TIMES"); round++) {
        struct buffer b = filled(MEDIUM, BLANK);
        repeats += b.at == last;
        last = b.at;
        send_to_rank_1(b, round);
        discard(b);
    }
    CHECK(repeats > 0);
}

/* Only the buffer's contents can tell that such a receive is over. */
static void freed_receives(void)
{
    for (int length = SHORT; length <= MEDIUM; length *= MEDIUM / SHORT) {
        struct buffer out = filled(length, rank), in = filled(length, BLANK);
        MPI_Request request;
        MPI_Irecv(in.at, length, MPI_BYTE, previous, 0, WORLD, &request);
        MPI_Request_free(&request);
        MPI_Send(out.at, length, MPI_BYTE, next, 0, WORLD);
        do
            MPI_Iprobe(previous, 0, WORLD, &(int){ 0 }, MPI_STATUS_IGNORE);
        while (!holds(in, previous));
        MPI_Barrier(WORLD);
        CHECK(ends_with(in, previous) && ends_with(out, rank));
    }
}

/* The receive buffer is on a device whose context is not current, and whose stream is held. */
static void two_devices_in_a_rank(void)
{
    struct buffer out = filled(MEDIUM, 0), in;
    CUcontext other;
    CUdevice second;
    pass_on(SHORT);
    CU(cuDeviceGet(&second, device == 0));
    CU(cuDevicePrimaryCtxRetain(&other, second));
    for (int turn = 0; turn < 3; turn++) {
        CU(cuCtxSetCurrent(other));
        in = filled(MEDIUM, BLANK);
        hold_stream_then_fill(in);
        CU(cuCtxSetCurrent(context));
        pthread_t releaser = release_stream_soon();
        if (turn < 2)
            MPI_Sendrecv(out.at, MEDIUM, MPI_BYTE, turn ? rank : next, 0, in.at, MEDIUM, MPI_BYTE,
                         turn ? rank : previous, 0, WORLD, MPI_STATUS_IGNORE);
        else
            MPI_Allreduce(out.at, in.at, MEDIUM, MPI_UINT8_T, MPI_MAX, WORLD);
        CHECK(pthread_join(releaser, NULL) == 0);
        CU(cuCtxSetCurrent(other));
        CHECK(ends_with(in, 0));
    }
    CU(cuCtxSetCurrent(context));
    discard(out);
}

static void host_only(void)
{
    unsigned char *out = patterned(MEDIUM, rank), *in = allocate(MEDIUM, 1);
    MPI_Sendrecv(out, MEDIUM, MPI_BYTE, next, 0, in, MEDIUM, MPI_BYTE, previous, 0, WORLD,
                 MPI_STATUS_IGNORE);
    CHECK(has_pattern(in, MEDIUM, previous));
    MPI_Bcast(out, MEDIUM, MPI_BYTE, 0, WORLD);
    CHECK(has_pattern(out, MEDIUM, 0));
    CHECK(cuDeviceGetCount(&(int){ 0 }) == CUDA_ERROR_NOT_INITIALIZED);
    free(out);
    free(in);
}

static void cuda_starts_late(void)
{
    host_only();
    pass_on(MEDIUM);
}

static void *exchange_without_a_context(void *buffers)
{
    struct buffer *b = buffers;
    CUcontext current;
    for (int length = SHORT; length <= MEDIUM; length *= MEDIUM / SHORT)
        MPI_Sendrecv(b[0].at, length, MPI_BYTE, next, 0, b[1].at, length, MPI_BYTE, previous, 0,
                     WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < number_from("TIMES"); i++)
        MPI_Bcast(b[0].at, MEDIUM, MPI_BYTE, 0, WORLD);
    CU(cuCtxGetCurrent(&current));
    CHECK(!current);
    return NULL;
}

static void a_thread_has_no_context(void)
{
    struct buffer b[] = { filled(MEDIUM, rank), filled(MEDIUM, BLANK) };
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, exchange_without_a_context, b) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
    CHECK(ends_with(b[0], 0) && ends_with(b[1], previous));
}

static void use_and_reset(void)
{
    CUcontext current;
    pass_on(SHORT);
    pass_on(MEDIUM);
    struct buffer b = filled(MEDIUM, rank);
    MPI_Bcast(b.at, MEDIUM, MPI_BYTE, 0, WORLD);
    CHECK(ends_with(b, 0));
    CU(cuCtxGetCurrent(&current));
    CHECK(current == context);
    MPI_Barrier(WORLD);
    CU(cuDevicePrimaryCtxReset(device));
    context = NULL;
}

static void resets(void)
{
    use_and_reset();
    use_and_reset();
}

/* The second child takes the first one's place in the process table, but not its mapping. */
static void two_children_in_turn(void)
{
    MPI_Comm parent, inter;
    MPI_Comm_get_parent(&parent);
    bool is_child = parent != MPI_COMM_NULL;
    struct buffer b = filled(MEDIUM, is_child ? BLANK : 1);
    for (int turn = 0; turn < (is_child ? 1 : 2); turn++) {
        if (is_child) {
            MPI_Recv(b.at, MEDIUM, MPI_BYTE, 0, 0, inter = parent, MPI_STATUS_IGNORE);
        } else {
            MPI_Comm_spawn(program, (char *[]){ (char *)current_case, NULL }, 1, MPI_INFO_NULL, 0,
                           WORLD, &inter, MPI_ERRCODES_IGNORE);
            MPI_Send(b.at, MEDIUM, MPI_BYTE, 0, 0, inter);
        }
        MPI_Comm_disconnect(&inter);
    }
    CHECK(ends_with(b, 1));
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(one_message),
        CASE(a_ring),
        CASE(one_end_strided),
        CASE(host_to_device_and_back),
        CASE(six_buffers_twice),
        CASE(one_address_four_times),
        CASE(host_only),
        CASE(cuda_starts_late),
        CASE(freed_receives),
        CASE(two_devices_in_a_rank),
        CASE(resets),
        CASE(two_children_in_turn),
        CASE(a_thread_has_no_context),
    };
    program = argv[0];
    return run_cases(argc, argv, cases, COUNT_OF(cases));
}
