/* nccl_operations.c - the calls that move data: the checks on their arguments, and groups. */
#include "nccl.h"

#include <stdlib.h>

static _Thread_local struct {
    int depth;
    ncclResult_t error;
    struct batch *batch;
} group;

static void check_buffer(ncclComm_t comm, struct buffer buffer, size_t alignment)
{
    struct cuda_view view = cuda_double_view(buffer.address, buffer.length, present_call);
    if (!buffer.length || view.is_managed)
        return;
    if (!view.is_device)
        misuse("pointer", "%s was given host memory", present_call);
    if (view.ordinal != comm->ordinal)
        misuse("pointer", "%s on device %d was given memory of device %d", present_call,
               comm->ordinal, view.ordinal);
    if ((uintptr_t)buffer.address % alignment)
        misuse("pointer", "%s was given one that is not aligned for its type", present_call);
}

static bool overlap(struct buffer a, struct buffer b)
{
    return a.length && b.length && a.address < b.address + b.length &&
           b.address < a.address + a.length;
}

/* In place, the shorter buffer is the rank's own part of the longer. */
static void check_overlap(const struct batch *batch, const struct operation *operation)
{
    struct buffer from = operation->from, into = operation->into;
    size_t own = (size_t)batch->comm->rank * min_size(from.length, into.length);
    if (overlap(from, into) && from.address + (from.length > into.length ? own : 0) !=
                                   into.address + (into.length > from.length ? own : 0))
        misuse("overlap", "the buffers of %s do, and are not in place", present_call);
    for (const struct operation *other = batch->operations; other < operation; other++)
        if (overlap(into, other->from) || overlap(into, other->into) || overlap(from, other->into))
            misuse("overlap", "%s and %s in one group share bytes that one writes", other->call,
                   present_call);
}

static ncclResult_t close_group(void)
{
    ncclResult_t error = group.error;
    if (--group.depth)
        return error;
    struct batch *batch = group.batch;
    group.batch = NULL;
    group.error = ncclSuccess;
    if (batch && !error)
        return batch_submit(batch);
    if (batch)
        batch->comm->state = error;
    free(batch);
    return error;
}

static void measure(ncclComm_t comm, struct operation *operation)
{
    enum kind kind = operation->signature.kind;
    size_t part = operation->signature.count * type_size(operation->signature.type),
           all = part * comm->size;
    bool is_root = operation->signature.root == comm->rank;
    bool reads = kind != RECEIVE && (kind != BROADCAST || is_root);
    bool writes = kind != SEND && (kind != REDUCE || is_root);
    operation->from.length = !reads ? 0 : kind == REDUCE_SCATTER ? all : part;
    operation->into.length = !writes ? 0 : kind == ALL_GATHER ? all : part;
}

static ncclResult_t add(bool fails, ncclComm_t comm, CUstream stream, const void *from, void *into,
                        struct signature signature)
{
    need_ready(comm);
    if ((unsigned)signature.type > ncclBfloat16 || (unsigned)signature.op > ncclMin)
        misuse("unsupported", "%s with type %d and operation %d", present_call, (int)signature.type,
               (int)signature.op);
    if (signature.root < 0 || signature.root >= comm->size)
        misuse("rank", "%s names %d, of %d", present_call, signature.root, comm->size);
    if (cuda_double_ordinal(stream) != comm->ordinal)
        misuse("stream", "%s was given one of another device", present_call);
    if (!group.batch) {
        group.batch = allocate(sizeof *group.batch);
        group.batch->comm = comm;
        group.batch->stream = stream;
    }
    struct batch *batch = group.batch;
    if (batch->comm != comm || batch->stream != stream || batch->count == MAX_OPERATIONS)
        misuse("unsupported", "a group takes one communicator, one stream and %d calls",
               MAX_OPERATIONS);
    struct operation *operation = &batch->operations[batch->count++];
    *operation =
        (struct operation){ signature, signature.root, { from, 0 }, { into, 0 }, present_call };
    if (signature.kind == RECEIVE)
        operation->signature.root = comm->rank;
    measure(comm, operation);
    check_buffer(comm, operation->from, type_size(signature.type));
    check_buffer(comm, operation->into, type_size(signature.type));
    check_overlap(batch, operation);
    if (fails)
        group.error = fail(NULL, ncclSystemError, NULL);
    if (group.depth)
        return fails ? group.error : ncclSuccess;
    group.depth++;
    return close_group();
}

ncclResult_t ncclGroupStart(void)
{
    BEGIN();
    group.depth += !fails;
    return fails ? fail(NULL, ncclSystemError, NULL) : ncclSuccess;
}

ncclResult_t ncclGroupEnd(void)
{
    BEGIN();
    if (!group.depth)
        misuse("group", "none was started");
    if (fails)
        group.error = fail(NULL, ncclSystemError, NULL);
    return close_group();
}

#define ADD(from, into, kind, op, root)                                                            \
    BEGIN();                                                                                       \
    return add(fails, comm, stream, from, into, (struct signature){ kind, type, op, root, count })

ncclResult_t ncclAllReduce(const void *from, void *into, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, CUstream stream)
{
    ADD(from, into, ALL_REDUCE, op, 0);
}

ncclResult_t ncclReduce(const void *from, void *into, size_t count, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t comm, CUstream stream)
{
    ADD(from, into, REDUCE, op, root);
}

ncclResult_t ncclReduceScatter(const void *from, void *into, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, CUstream stream)
{
    ADD(from, into, REDUCE_SCATTER, op, 0);
}

ncclResult_t ncclBroadcast(const void *from, void *into, size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, CUstream stream)
{
    ADD(from, into, BROADCAST, ncclSum, root);
}

ncclResult_t ncclAllGather(const void *from, void *into, size_t count, ncclDataType_t type,
                           ncclComm_t comm, CUstream stream)
{
    ADD(from, into, ALL_GATHER, ncclSum, 0);
}

ncclResult_t ncclSend(const void *from, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, CUstream stream)
{
    ADD(from, NULL, SEND, ncclSum, peer);
}

ncclResult_t ncclRecv(void *into, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      CUstream stream)
{
    ADD(NULL, into, RECEIVE, ncclSum, peer);
}
