#include "mpi/coll/nccl_coll.h"

#include "common/settings.h"
#include "mpi/coll/collectives.h"
#include "mpi/coll/nccl_comm.h"
#include "mpi/core/runtime.h"
#include "mpi/datatype/data_gpu.h"
#include "mpi/engine/gpu_stats.h"
#include "mpi/engine/progress.h"
#include "mpi/engine/selection.h"

/* The lowest vote wins. */
enum vote {
    VOTE_NEVER, /* not on this communicator, so there are no more votes */
    VOTE_NO,    /* not for this call */
    VOTE_YES
};

enum { UNSUPPORTED = -1 };
enum { MAX_NCCL_COMMS = 8 }; /* each takes some hundreds of MiB of GPU memory */

/* These come from the settings, which are one for the process. */
size_t nccl_coll_min_bytes;
static bool is_allowed;

void nccl_coll_configure(void)
{
    nccl_coll_min_bytes = (size_t)setting_number(SETTING_GPU_NCCL_FROM);
    is_allowed = gpu_has_driver && setting_is_on(SETTING_GPU_NCCL);
}

/* Returns the ncclRedOp_t, or UNSUPPORTED. */
static int operation_of(const struct op *op)
{
    MPI_Op handle = op->object.handle;
    return handle == MPI_SUM    ? ncclSum
           : handle == MPI_PROD ? ncclProd
           : handle == MPI_MAX  ? ncclMax
           : handle == MPI_MIN  ? ncclMin
                                : UNSUPPORTED;
}

/* Returns the ncclDataType_t of the type's elements, or UNSUPPORTED. */
static int element_of(const struct datatype *type)
{
    static const struct {
        enum element ours;
        int theirs;
    } elements[] = {
        { ELEMENT_I8, ncclInt8 },       { ELEMENT_U8, ncclUint8 },
        { ELEMENT_I32, ncclInt32 },     { ELEMENT_U32, ncclUint32 },
        { ELEMENT_I64, ncclInt64 },     { ELEMENT_U64, ncclUint64 },
        { ELEMENT_HALF, ncclFloat16 },  { ELEMENT_BFLOAT, ncclBfloat16 },
        { ELEMENT_FLOAT, ncclFloat32 }, { ELEMENT_DOUBLE, ncclFloat64 },
    };
    for (size_t i = 0; type->basic && i < COUNT_OF(elements); i++)
        if (elements[i].ours == type->basic->element)
            return elements[i].theirs;
    return UNSUPPORTED;
}

static bool reduces(const struct nccl_coll *nccl_coll)
{
    return nccl_coll->kind <= NCCL_COLL_REDUCE_SCATTER;
}

/* If the first rank has no GPU driver, there is never a vote. Every rank can tell that from the
 * first rank's address, so a job without GPUs sends no extra messages. */
void nccl_coll_propose(struct coll *c, struct nccl_coll nccl_coll)
{
    struct comm *comm = c->comm;
    if (!c->blocks) /* It never uses NCCL, and must not wait for an address. */
        return;
    if (comm->nccl_use == NCCL_UNCONSIDERED)
        comm->nccl_use =
            comm->local.size > 1 && !comm_is_inter(comm) &&
                    comm->subcontext == SUBCONTEXT_COLLECTIVE &&
                    selection_peer_has_gpu_driver(comm->engine, comm->local.members[0].peer)
                ? NCCL_BY_VOTE
                : NCCL_NEVER;
    if (comm->nccl_use == NCCL_NEVER || (reduces(&nccl_coll) && operation_of(c->op) == UNSUPPORTED))
        return;
    struct nccl_coll *kept = coll_array(c, 1, sizeof *kept);
    *kept = nccl_coll;
    c->nccl_coll = kept;
}

/* Voting */

/* Whether each block is contiguous, aligned and on the collective's GPU. If `is_divided`, uniform
 * blocks must also have no gaps between them, since NCCL takes them as one array. */
static bool blocks_suit(const struct coll *c, const struct blocks *blocks, bool is_divided)
{
    for (int i = 0; i < (blocks->each ? c->comm->local.size : 1); i++) {
        struct data block = blocks_at(blocks, i);
        struct gpu_place place = data_gpu_locate(&block);
        size_t alignment = reduces(c->nccl_coll) && block.count ? block.type->basic->size : 1;
        if (data_size(&block) &&
            (place.gpu != c->gpu || place.kind == MEMORY_MANAGED || !data_is_contiguous(&block) ||
             (is_divided && !blocks->each && !block.type->dense) ||
             (uintptr_t)data_bytes(&block) % alignment))
            return false;
    }
    return true;
}

static struct data own_block(const struct coll *c)
{
    return blocks_at(&c->nccl_coll->sent, c->comm->local.rank);
}

/* Whether NCCL allows the way in which the two buffers overlap. It has no in-place alltoall. Its
 * in-place reduce-scatter leaves the result in the rank's own block, and MPI wants it at the start
 * of the buffer, so it is copied there, which needs the two to be the same or apart. */
static bool overlap_suits(const struct coll *c)
{
    const struct nccl_coll *call = c->nccl_coll;
    struct data own = blocks_at(&call->received, c->comm->local.rank);
    if (call->kind >= NCCL_COLL_ALLGATHER && data_size(&call->sent.first) != data_size(&own))
        return false; /* the counts do not match, which the stages will report */
    if (!call->is_in_place || call->kind == NCCL_COLL_ALLTOALL)
        return !call->is_in_place;
    struct data block = own_block(c);
    size_t distance = (size_t)(data_bytes(&block) - data_bytes(&call->received.first));
    return distance == 0 || distance >= data_size(&block);
}

/* Two NCCL communicators can deadlock unless all ranks start their calls in the same order. With
 * threads that order is not known, so a rank votes no while another collective is active. */
static enum vote own_vote(const struct coll *c)
{
    const struct nccl_coll *call = c->nccl_coll;
    if (!is_allowed)
        return VOTE_NEVER;
    bool suits =
        c->gpu && c->gpu->is_primary &&
        (c->comm->nccl_comm ? c->comm->nccl_comm->gpu == c->gpu
                            : nccl_comm_count < MAX_NCCL_COMMS) &&
        (!runtime_allows_threads() || coll_active_count == 1) &&
        (!reduces(call) || element_of(blocks_at(&call->sent, 0).type) != UNSUPPORTED) &&
        blocks_suit(c, &call->sent,
                    call->kind == NCCL_COLL_REDUCE_SCATTER || call->kind == NCCL_COLL_ALLTOALL) &&
        blocks_suit(c, &call->received, call->kind >= NCCL_COLL_ALLGATHER) && overlap_suits(c);
    return suits ? VOTE_YES : VOTE_NO;
}

/* Running */

/* The arguments that NCCL's calls have in common. Data that is not reduced goes as bytes. */
struct nccl_args {
    ncclDataType_t type;
    size_t unit; /* the bytes in one element of `type` */
    ncclRedOp_t op;
    ncclComm_t comm;
    CUstream stream;
};

static char *bytes_of(struct data data)
{
    return data_size(&data) ? data_bytes(&data) : NULL;
}

static size_t count_of(struct data data, struct nccl_args args)
{
    return data_size(&data) / args.unit;
}

/* Starts the transfer of rank `i`'s block. */
static ncclResult_t start_block(const struct coll *c, struct nccl_args args, int i,
                                struct data into)
{
    struct data sent = blocks_at(&c->nccl_coll->sent, i),
                received = blocks_at(&c->nccl_coll->received, i);
    bool is_own = i == c->comm->local.rank;
    if (!data_size(c->nccl_coll->kind == NCCL_COLL_REDUCE_SCATTER ? &sent : &received))
        return ncclSuccess;
    if (c->nccl_coll->kind == NCCL_COLL_REDUCE_SCATTER)
        return nccl.Reduce(bytes_of(sent), is_own ? bytes_of(into) : NULL, count_of(sent, args),
                           args.type, args.op, i, args.comm, args.stream);
    size_t count = count_of(received, args);
    if (c->nccl_coll->kind == NCCL_COLL_ALLGATHER)
        return nccl.Broadcast(bytes_of(is_own ? sent : received), bytes_of(received), count,
                              args.type, i, args.comm, args.stream);
    ncclResult_t result = nccl.Send(bytes_of(sent), count, args.type, i, args.comm, args.stream);
    return result ? result
                  : nccl.Recv(bytes_of(received), count, args.type, i, args.comm, args.stream);
}

/* NCCL has no call for an alltoall or a v form, so those are a group of calls, a block at a
 * time. */
static ncclResult_t start_blocks(const struct coll *c, struct nccl_args args, struct data into)
{
    ncclResult_t result = nccl.GroupStart();
    if (result != ncclSuccess)
        return result;
    for (int i = 0; i < c->comm->local.size && (!result || result == ncclInProgress); i++)
        result = start_block(c, args, i, into);
    ncclResult_t ended = nccl.GroupEnd();
    return !result || result == ncclInProgress ? ended : result;
}

static ncclResult_t start(const struct coll *c, struct data into)
{
    const struct nccl_coll *call = c->nccl_coll;
    struct data sent = blocks_at(&call->sent, 0);
    struct nccl_args args = { ncclUint8, 1, ncclSum, c->comm->nccl_comm->handle,
                              c->gpu->streams[STREAM_NCCL] };
    if (reduces(call)) {
        args.type = (ncclDataType_t)element_of(sent.type);
        args.unit = sent.type->basic->size;
        args.op = (ncclRedOp_t)operation_of(c->op);
    }
    const char *from = bytes_of(sent);
    size_t count = count_of(sent, args);
    if (call->kind == NCCL_COLL_ALLTOALL || call->sent.each || call->received.each)
        return start_blocks(c, args, into);
    switch (call->kind) {
    case NCCL_COLL_ALLREDUCE:
        return nccl.AllReduce(from, bytes_of(into), count, args.type, args.op, args.comm,
                              args.stream);
    case NCCL_COLL_REDUCE:
        return nccl.Reduce(from, bytes_of(into), count, args.type, args.op, call->root, args.comm,
                           args.stream);
    case NCCL_COLL_REDUCE_SCATTER:
        return nccl.ReduceScatter(from, bytes_of(into), count, args.type, args.op, args.comm,
                                  args.stream);
    case NCCL_COLL_BCAST:
        return nccl.Broadcast(from, bytes_of(into), count, args.type, call->root, args.comm,
                              args.stream);
    default:
        return nccl.AllGather(from, bytes_of(into), count, args.type, args.comm, args.stream);
    }
}

static int run(struct coll *c)
{
    const struct nccl_coll *call = c->nccl_coll;
    /* Work that the program has queued on the default stream may still be writing the buffers. */
    CUevent ready = gpu_event_record_default(c->gpu);
    for (struct progress_waiter waiter = { .naps = true }; !gpu_event_test(c->gpu, &ready);)
        progress_wait(c->comm->engine, &waiter);
    struct data into = call->is_in_place ? own_block(c) : call->received.first;
    gpu_enter(c->gpu);
    ncclResult_t started = start(c, into);
    gpu_leave(c->gpu);
    int rc = nccl_comm_finish(c->comm, started);
    if (rc == MPI_SUCCESS && call->is_in_place)
        data_copy(&call->received.first, &into);
    gpu_stats_counts[GPU_PATH_NCCL] += rc == MPI_SUCCESS;
    return rc;
}

bool nccl_coll_run(struct coll *c, int *rc)
{
    struct comm *comm = c->comm;
    int vote = own_vote(c);
    /* NCCL would not notice that the calls do not match, so the vote must. */
    struct coll voting;
    coll_begin(&voting, comm);
    int planned =
        coll_plan_allreduce(&voting, MPI_IN_PLACE, data_of(&vote, 1, datatype_of(MPI_INT)),
                            handle_find(MPI_MIN, HANDLE_OP));
    if ((*rc = coll_run_within(&voting, planned, c)))
        return true;
    if (vote == VOTE_YES && !comm->nccl_comm && nccl_comm_create(comm, c->gpu) != MPI_SUCCESS) {
        vote = VOTE_NEVER;
        if (comm->local.rank == 0 &&
            (setting_is_on(SETTING_REPORT_TRANSPORTS) || *setting_text(SETTING_NCCL_LIBRARY)))
            message("a communicator does without NCCL: %s", error_detail());
    }
    if (vote == VOTE_YES)
        *rc = run(c);
    if (vote == VOTE_NEVER || *rc)
        comm->nccl_use = NCCL_NEVER;
    return vote == VOTE_YES;
}
