/* messages.c - times messages and collectives. Each argument is KIND-BYTES. */
#include "timing.h"

enum { WINDOW = 64, BLOCK = 64 };

static unsigned char *out, *in;
static unsigned serial; /* differs in every operation, so that stale data cannot pass */
static MPI_Datatype every_other_block;

static void stamp(unsigned char *message, size_t bytes)
{
    message[0] = message[bytes - 1] = (unsigned char)serial;
}

static void check_stamp(const unsigned char *message, size_t bytes, unsigned expected)
{
    require(message[0] == (unsigned char)expected && message[bytes - 1] == message[0],
            "wrong data");
}

static void there_and_back(int count, MPI_Datatype type)
{
    if (rank == 0)
        MPI_Send(out, count, type, 1, 0, WORLD);
    MPI_Recv(in, count, type, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(out, count, type, 0, 0, WORLD);
}

static int latency(size_t bytes)
{
    serial++;
    stamp(out, bytes);
    there_and_back((int)bytes, MPI_BYTE);
    check_stamp(in, bytes, serial);
    return 2;
}

/* As in a real program, every byte is written before it is sent, and read once it has come. */
static int rewritten(size_t bytes)
{
    memset(out, (int)++serial, bytes);
    there_and_back((int)bytes, MPI_BYTE);
    require(memcmp(in, out, bytes) == 0, "wrong data");
    return 2;
}

static int strided(size_t bytes)
{
    serial++;
    stamp(out, 2 * bytes - BLOCK);
    there_and_back(1, every_other_block);
    check_stamp(in, 2 * bytes - BLOCK, serial);
    return 2;
}

static int window(size_t bytes)
{
    MPI_Request requests[WINDOW];
    MPI_Status statuses[WINDOW];
    for (size_t i = 0; i < WINDOW; i++) {
        serial++;
        if (rank == 0) {
            stamp(out + i * bytes, bytes);
            MPI_Isend(out + i * bytes, (int)bytes, MPI_BYTE, 1, 0, WORLD, &requests[i]);
        } else {
            MPI_Irecv(in + i * bytes, (int)bytes, MPI_BYTE, 0, 0, WORLD, &requests[i]);
        }
    }
    MPI_Waitall(WINDOW, requests, statuses);
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, WORLD, MPI_STATUS_IGNORE);
        return WINDOW;
    }
    MPI_Send(NULL, 0, MPI_BYTE, 0, 1, WORLD);
    for (unsigned i = 0; i < WINDOW; i++)
        check_stamp(in + i * bytes, bytes, serial - (WINDOW - 1 - i));
    return WINDOW;
}

static int allreduce(size_t bytes)
{
    double *own = (double *)out, *sum = (double *)in;
    size_t last = bytes / sizeof(double) - 1;
    own[0] = own[last / 2] = own[last] = ++serial;
    MPI_Allreduce(own, sum, (int)last + 1, MPI_DOUBLE, MPI_SUM, WORLD);
    require(sum[0] == own[0] * size && sum[last / 2] == sum[0] && sum[last] == sum[0], "wrong sum");
    return 1;
}

/* The root rotates. A fixed root would run ahead, and only throughput would be measured. */
static int bcast(size_t bytes)
{
    int root = (int)(++serial % (unsigned)size);
    unsigned char *message = rank == root ? out : in;
    stamp(out, bytes);
    MPI_Bcast(message, (int)bytes, MPI_BYTE, root, WORLD);
    check_stamp(message, bytes, serial);
    return 1;
}

/* The root is fixed, and a barrier keeps it from running ahead. */
static int announce(size_t bytes)
{
    unsigned char *message = rank == 0 ? out : in;
    serial++;
    stamp(out, bytes);
    MPI_Bcast(message, (int)bytes, MPI_BYTE, 0, WORLD);
    check_stamp(message, bytes, serial);
    MPI_Barrier(WORLD);
    return 1;
}

static int barrier(size_t unused)
{
    MPI_Barrier(WORLD);
    return 1;
}

static int alltoall(size_t bytes)
{
    serial++;
    for (size_t i = 0; i < (size_t)size; i++)
        stamp(out + i * bytes, bytes);
    MPI_Alltoall(out, (int)bytes, MPI_BYTE, in, (int)bytes, MPI_BYTE, WORLD);
    for (size_t i = 0; i < (size_t)size; i++)
        check_stamp(in + i * bytes, bytes, serial);
    return 1;
}

static int shuffle(size_t bytes)
{
    memset(out, (int)++serial, bytes * (size_t)size);
    MPI_Alltoall(out, (int)bytes, MPI_BYTE, in, (int)bytes, MPI_BYTE, WORLD);
    require(memcmp(in, out, bytes * (size_t)size) == 0, "wrong data");
    return 1;
}

static const struct kind {
    const char *name;
    step_function *step;
    int parts; /* how many messages a buffer holds; 0 means one for each rank */
    int is_for_two;
} kinds[] = {
    { "latency", latency, 1, 1 },     { "rewritten", rewritten, 1, 1 },
    { "strided", strided, 2, 1 },     { "window", window, WINDOW, 1 },
    { "allreduce", allreduce, 1, 0 }, { "bcast", bcast, 1, 0 },
    { "alltoall", alltoall, 0, 0 },   { "shuffle", shuffle, 0, 0 },
    { "announce", announce, 1, 0 },   { "barrier", barrier, 1, 0 },
};

/* The stamps check only the ends of each message. This checks every byte of the last one. */
static void check_whole(const struct kind *kind, size_t bytes, size_t room)
{
    for (size_t i = 0; kind->step == allreduce && i < bytes / sizeof(double); i++)
        require(((double *)in)[i] == ((double *)out)[i] * size, "wrong sum");
    if (kind->step == allreduce || kind->step == barrier ||
        ((kind->step == window || kind->step == announce) && rank == 0))
        return;
    for (size_t i = 1; i < room; i++) {
        int is_stamp = i % bytes == 0 || i % bytes == bytes - 1 || i == 2 * bytes - BLOCK - 1;
        if (!is_stamp && !(kind->step == strided && i / BLOCK % 2))
            require(in[i] == out[i], "wrong data");
    }
}

static void run(const char *name, size_t bytes)
{
    const struct kind *kind = kinds, *end = kinds + sizeof kinds / sizeof *kinds;
    while (kind < end && !is_kind(name, kind->name))
        kind++;
    require(kind < end && (size == 2 || !kind->is_for_two), "a bad argument");
    size_t room = bytes * (size_t)(kind->parts ? kind->parts : size);
    out = allocate(room);
    in = allocate(room);
    for (size_t i = 0; i < room; i++)
        out[i] = (unsigned char)(i % bytes % 251);
    for (size_t i = 0; kind->step == allreduce && i < bytes / sizeof(double); i++)
        ((double *)out)[i] = (double)i;
    memset(in, 255, room);
    MPI_Type_vector((int)(bytes / BLOCK), BLOCK, 2 * BLOCK, MPI_BYTE, &every_other_block);
    MPI_Type_commit(&every_other_block);
    measure(name, kind->step, bytes);
    check_whole(kind, bytes, room);
    MPI_Type_free(&every_other_block);
    free(out);
    free(in);
}

int main(int argc, char **argv)
{
    join_job(&argc, &argv);
    return run_each(argc, argv, run);
}
