/* Times MPI on device buffers, against staging them by hand and against one copy within a GPU.
 * With the argument "brief", it only shows that it works. */
#include "tests/gpu/buffers.h"

enum { LONGEST = 64 << 20, WARM_UPS = 2 };
enum way { BY_MPI, BY_HAND, BY_COPY, WAYS };

static struct buffer own, result, pinned;
static bool is_brief;

static void to_host(struct buffer from, int bytes)
{
    CU(cuMemcpyDtoH(pinned.at, on_device(from.at), bytes));
}

static void to_result(int bytes)
{
    CU(cuMemcpyHtoD(on_device(result.at), pinned.at, bytes));
}

static void copy(int bytes)
{
    CU(cuMemcpyDtoD(on_device(result.at), on_device(own.at), bytes));
    CU(cuStreamSynchronize(CU_STREAM_LEGACY));
}

/* Rank 1 sends back what it got, so both end with rank 0's data. */
static void round_trip(bool by_hand, int bytes)
{
    for (int sender = 0; sender < 2 && rank < 2; sender++) {
        struct buffer from = sender == 0 ? own : result;
        if (rank == sender && by_hand)
            to_host(from, bytes);
        if (rank == sender)
            MPI_Send(by_hand ? pinned.at : from.at, bytes, MPI_BYTE, 1 - rank, 0, WORLD);
        else
            MPI_Recv(by_hand ? pinned.at : result.at, bytes, MPI_BYTE, sender, 0, WORLD,
                     MPI_STATUS_IGNORE);
        if (rank != sender && by_hand)
            to_result(bytes);
    }
}

static void allreduce(bool by_hand, int bytes)
{
    if (by_hand)
        to_host(own, bytes);
    MPI_Allreduce(by_hand ? MPI_IN_PLACE : own.at, by_hand ? pinned.at : result.at,
                  bytes / (int)sizeof(float), MPI_FLOAT, MPI_SUM, WORLD);
    if (by_hand)
        to_result(bytes);
}

static float value_at(int from, int index)
{
    return (float)((from + 1) * (1 + index % 251));
}

static void check_result(bool is_sum, int bytes)
{
    float *got = (float *)pinned.at;
    to_host(result, bytes);
    for (int i = 0; i < bytes / (int)sizeof(float); i++)
        CHECK(got[i] == value_at(is_sum ? size * (size + 1) / 2 - 1 : 0, i));
}

/* Returns the seconds for one message, one reduction or one copy. Only rank 0 copies. */
static double time_of(void (*step)(bool by_hand, int bytes), enum way way, int bytes)
{
    int turns = is_brief ? 1 : bytes > 1 << 20 ? 10 : 200;
    bool is_sum = step == allreduce && way != BY_COPY;
    bool takes_part = is_sum || rank < (way == BY_COPY ? 1 : 2);
    double start = 0;
    CU(cuMemsetD8(on_device(result.at), 0, bytes));
    CU(cuStreamSynchronize(CU_STREAM_LEGACY));
    MPI_Barrier(WORLD);
    for (int turn = -WARM_UPS; turn < turns && takes_part; turn++) {
        if (turn == 0)
            start = MPI_Wtime();
        if (way == BY_COPY)
            copy(bytes);
        else
            step(way == BY_HAND, bytes);
    }
    double seconds = (MPI_Wtime() - start) / turns / (is_sum || way == BY_COPY ? 1 : 2);
    if (takes_part)
        check_result(is_sum, bytes);
    return seconds;
}

static void print_table(const char *title, void (*step)(bool by_hand, int bytes))
{
    if (rank == 0)
        printf("%s\n%10s %11s %8s %11s %8s %11s %8s\n", title, "bytes", "MPI us", "GB/s",
               "by hand us", "GB/s", "copy us", "GB/s");
    for (int bytes = 4; bytes <= (int)own.length; bytes *= is_brief ? 256 : 4) {
        double seconds[WAYS];
        for (enum way way = 0; way < WAYS; way++)
            seconds[way] = time_of(step, way, bytes);
        if (rank != 0)
            continue;
        printf("%10d", bytes);
        for (enum way way = 0; way < WAYS; way++)
            printf(" %11.1f %8.2f", seconds[way] * 1e6, bytes / seconds[way] / 1e9);
        printf("\n");
    }
}

int main(int argc, char **argv)
{
    char name[256];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    CHECK(size >= 2);
    is_brief = argc > 1 && strcmp(argv[1], "brief") == 0;
    size_t length = is_brief ? 256 << 10 : LONGEST;
    pinned = filled_in(PINNED, length, BLANK);
    for (size_t i = 0; i < length / sizeof(float); i++)
        ((float *)pinned.at)[i] = value_at(rank, (int)i);
    own = buffer_of(pinned.at, length);
    result = filled(length, BLANK);
    CU(cuDeviceGetName(name, sizeof name, device));
    if (rank == 0)
        printf("%d ranks, of which the first has: %s\n", size, name);
    print_table("A message between ranks 0 and 1", round_trip);
    print_table("An allreduce of floats", allreduce);
    discard(own);
    discard(result);
    discard(pinned);
    MPI_Finalize();
    return 0;
}
