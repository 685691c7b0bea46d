/* nccl_exchange.c - what stands in for NCCL's kernel. It copies the rank's data into the memfd, and
 * queues a header for each rank involved. It takes their headers in turn, and ends once all of its
 * own have been taken. */
#include "nccl.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OUTBOX_SIZE (INT64_C(1) << 40)

enum { CHUNK = 65536 };

size_t type_size(ncclDataType_t type)
{
    static const size_t sizes[] = { 1, 1, 4, 4, 8, 8, 2, 4, 8, 2 };
    return sizes[type];
}

/* A 16-bit float has a sign, an exponent, and then `digits` bits. */
static double widen(uint16_t bits, int digits)
{
    int top = 0x7fff >> digits, exponent = (bits & 0x7fff) >> digits;
    int fraction = bits & ((1 << digits) - 1);
    double size = exponent == top ? (fraction ? NAN : INFINITY)
                  : exponent      ? ldexp(fraction + (1 << digits), exponent - top / 2 - digits)
                                  : ldexp(fraction, 1 - top / 2 - digits);
    return bits & 0x8000 ? -size : size;
}

static uint16_t narrow(double value, int digits)
{
    int top = 0x7fff >> digits, least = 1 - top / 2, sign = signbit(value) ? 0x8000 : 0;
    int exponent = fabs(value) < ldexp(1, least) ? least : ilogb(value);
    if (isnan(value) || exponent > top / 2)
        return isnan(value) ? 0x7fff : (uint16_t)(sign | top << digits);
    int rounded = (int)nearbyint(ldexp(fabs(value), digits - exponent));
    return (uint16_t)(sign | (((exponent - least) << digits) + rounded));
}

/* Sums and products are in `wide`, which for integers is unsigned so that they wrap. */
#define COMBINE(wide, a, b)                                                                        \
    (op == ncclSum                    ? (wide)(a) + (wide)(b)                                      \
     : op == ncclProd                 ? (wide)(a) * (wide)(b)                                      \
     : ((b) > (a)) == (op == ncclMax) ? (wide)(b)                                                  \
                                      : (wide)(a))
#define CASE(name, type, wide)                                                                     \
    case name:                                                                                     \
        for (size_t i = 0; i < count; i++)                                                         \
            ((type *)into)[i] = (type)COMBINE(wide, ((type *)into)[i], ((const type *)from)[i]);   \
        break

static void combine(void *into, const void *from, size_t count, ncclDataType_t type, ncclRedOp_t op)
{
    int digits = type == ncclFloat16 ? 10 : 7;
    switch (type) {
        CASE(ncclInt8, int8_t, uint8_t);
        CASE(ncclUint8, uint8_t, uint8_t);
        CASE(ncclInt32, int32_t, uint32_t);
        CASE(ncclUint32, uint32_t, uint32_t);
        CASE(ncclInt64, int64_t, uint64_t);
        CASE(ncclUint64, uint64_t, uint64_t);
        CASE(ncclFloat32, float, float);
        CASE(ncclFloat64, double, double);
    default:
        for (size_t i = 0; i < count; i++) {
            double a = widen(((uint16_t *)into)[i], digits);
            double b = widen(((const uint16_t *)from)[i], digits);
            ((uint16_t *)into)[i] = narrow(COMBINE(double, a, b), digits);
        }
    }
}

static void transfer(int fd, bool writes, char *bytes, size_t length, int64_t offset)
{
    for (ssize_t moved; length; bytes += moved, offset += moved, length -= (size_t)moved)
        if ((moved = writes ? pwrite(fd, bytes, length, offset)
                            : pread(fd, bytes, length, offset)) <= 0)
            misuse("setup", "cannot use the memfd: %m");
}

static struct queue *queue_of(ncclComm_t comm, enum kind kind, int sender, int receiver)
{
    return &comm->segment->queues[kind >= SEND][sender][receiver];
}

static void post(const struct batch *batch)
{
    ncclComm_t comm = batch->comm;
    int64_t offset = (comm->rank + 1) * OUTBOX_SIZE;
    for (const struct operation *operation = batch->operations;
         operation < batch->operations + batch->count; operation++) {
        struct buffer from = operation->from;
        enum kind kind = operation->signature.kind;
        transfer(comm->fd, true,
                 cuda_double_touch(from.address, from.length, false, operation->call).bytes,
                 from.length, offset);
        for (int rank = 0; rank < comm->size; rank++) {
            if (kind == RECEIVE || (kind == SEND && rank != operation->peer))
                continue;
            struct queue *queue = queue_of(comm, kind, comm->rank, rank);
            queue->headers[queue->posted % MAX_OPERATIONS] =
                (struct header){ operation->signature, offset };
            queue->posted++;
        }
        offset += (int64_t)from.length;
    }
}

static void compare(const struct operation *operation, struct signature theirs, int rank)
{
    struct signature own = operation->signature;
    const char *what = theirs.kind != (own.kind == RECEIVE ? SEND : own.kind) ? "call"
                       : theirs.count != own.count                            ? "count"
                       : theirs.type != own.type                              ? "type"
                       : theirs.op != own.op                                  ? "operation"
                       : theirs.root != own.root                              ? "root"
                                                                              : NULL;
    if (what)
        misuse("mismatch", "%s met another %s on rank %d", operation->call, what, rank);
}

static void receive_from(ncclComm_t comm, const struct operation *operation, int rank,
                         int64_t offset)
{
    static uint64_t chunk[CHUNK / sizeof(uint64_t)];
    struct signature signature = operation->signature;
    if (!operation->into.length || (signature.kind == BROADCAST && rank != signature.root))
        return;
    size_t unit = type_size(signature.type), part = signature.count * unit;
    char *into =
        cuda_double_touch(operation->into.address, operation->into.length, true, operation->call)
            .bytes;
    into += signature.kind == ALL_GATHER ? rank * part : 0;
    offset += signature.kind == REDUCE_SCATTER ? comm->rank * (int64_t)part : 0;
    if (signature.kind > REDUCE_SCATTER || rank == 0) {
        transfer(comm->fd, false, into, part, offset);
        return;
    }
    for (size_t at = 0; at < part; at += CHUNK) {
        size_t length = min_size(CHUNK, part - at);
        transfer(comm->fd, false, (char *)chunk, length, offset + (int64_t)at);
        combine(into + at, chunk, length / unit, signature.type, signature.op);
    }
}

/* The next two return the rank that this one must wait for, or -1. */
static int take_headers(struct batch *batch)
{
    ncclComm_t comm = batch->comm;
    for (; batch->done < batch->count; batch->done++, batch->next_rank = 0) {
        const struct operation *operation = &batch->operations[batch->done];
        enum kind kind = operation->signature.kind;
        for (int rank; (rank = batch->next_rank) < comm->size; batch->next_rank++) {
            struct queue *queue = queue_of(comm, kind, rank, comm->rank);
            if (kind == SEND || (kind == RECEIVE && rank != operation->peer))
                continue;
            if (queue->taken == queue->posted)
                return rank;
            const struct header *header = &queue->headers[queue->taken % MAX_OPERATIONS];
            compare(operation, header->signature, rank);
            receive_from(comm, operation, rank, header->offset);
            queue->taken++;
        }
    }
    return -1;
}

static int find_slow_reader(ncclComm_t comm)
{
    for (int i = 0; i < 2 * comm->size; i++) {
        const struct queue *queue = &comm->segment->queues[i % 2][comm->rank][i / 2];
        if (queue->taken != queue->posted)
            return i / 2;
    }
    return -1;
}

bool batch_step(void *argument)
{
    struct batch *batch = argument;
    ncclComm_t comm = batch->comm;
    if (comm->is_open) {
        if (!batch->start && !batch->is_lost)
            post(batch);
        batch->start = batch->start ? batch->start : now_ns();
        int awaited = batch->is_lost ? comm->rank : take_headers(batch);
        if (awaited >= 0 || (awaited = find_slow_reader(comm)) >= 0) {
            check_timeout(batch->start, batch->operations[0].call, awaited);
            return false;
        }
    }
    comm->in_flight--;
    free(batch);
    return true;
}
