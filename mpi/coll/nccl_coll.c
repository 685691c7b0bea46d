#include "mpi/coll/nccl_coll.h"

#include "common/settings.h"
#include "mpi/coll/collectives.h"
#include "mpi/coll/nccl_comm.h"
#include "mpi/core/runtime.h"
#include "mpi/datatype/data_gpu.h"
#include "mpi/engine/gpu_stats.h"
#include "mpi/engine/progress.h"
#include "mpi/engine/selection.h"

/* The lowest wins. */
enum vote { VOTE_NEVER, VOTE_NO, VOTE_YES };

enum { UNSUPPORTED = -1, MOST_NCCL_COMMS = 8 }; /* each takes some hundred MiB of the GPU */

size_t nccl_coll_least_bytes;
static bool is_allowed;

void nccl_coll_configure(void)
{
    nccl_coll_least_bytes = (size_t)setting_number(SETTING_GPU_NCCL_FROM);
    is_allowed = gpu_has_driver && setting_is_on(SETTING_GPU_NCCL);
}

static int operation_of(const struct op *op)
{
    MPI_Op handle = op->object.handle;
    return handle == MPI_SUM    ? ncclSum
           : handle == MPI_PROD ? ncclProd
           : handle == MPI_MAX  ? ncclMax
           : handle == MPI_MIN  ? ncclMin
                                : UNSUPPORTED;
}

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

/* Where the first rank has no driver nobody votes, so a job without GPUs sends nothing more. */
void nccl_coll_propose(struct coll *c, struct nccl_coll nccl_coll)
{
    struct comm *comm = c->comm;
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

/* Whether each part is an array on the collective's GPU. Even blocks must be one array together. */
static bool suit(const struct coll *c, const struct blocks *blocks, bool is_divided)
{
    for (int i = 0; i < (blocks->each ? c->comm->local.size : 1); i++) {
        struct data part = blocks_at(blocks, i);
        struct gpu_place place = data_gpu_locate(&part);
        size_t alignment = reduces(c->nccl_coll) && part.count ? part.type->basic->size : 1;
        if (data_size(&part) &&
            (place.gpu != c->gpu || place.kind == MEMORY_MANAGED || !data_is_contiguous(&part) ||
             (is_divided && !blocks->each && !part.type->dense) ||
             (uintptr_t)data_bytes(&part) % alignment))
            return false;
    }
    return true;
}

static struct data own_share(const struct coll *c)
{
    return blocks_at(&c->nccl_coll->sent, c->comm->local.rank);
}

/* NCCL works in place only on a rank's own part, from where the result must then be copied. */
static bool suits_place(const struct coll *c)
{
    const struct nccl_coll *o = c->nccl_coll;
    struct data own = blocks_at(&o->received, c->comm->local.rank);
    if (o->kind >= NCCL_COLL_ALLGATHER && data_size(&o->sent.first) != data_size(&own))
        return false; /* an error, which the stages report */
    if (!o->is_in_place || o->kind == NCCL_COLL_ALLTOALL)
        return !o->is_in_place;
    struct data share = own_share(c);
    size_t distance = (size_t)(data_bytes(&share) - data_bytes(&o->received.first));
    return distance == 0 || distance >= data_size(&share);
}

/* Two NCCL communicators can deadlock unless all ranks start their work in one order. */
static enum vote own_vote(const struct coll *c)
{
    const struct nccl_coll *o = c->nccl_coll;
    if (!is_allowed)
        return VOTE_NEVER;
    bool suits =
        c->gpu && c->gpu->is_primary &&
        (c->comm->nccl_comm ? c->comm->nccl_comm->gpu == c->gpu
                            : nccl_comm_count < MOST_NCCL_COMMS) &&
        (!runtime_allows_threads() || coll_active_count == 1) &&
        (!reduces(o) || element_of(blocks_at(&o->sent, 0).type) != UNSUPPORTED) &&
        suit(c, &o->sent, o->kind == NCCL_COLL_REDUCE_SCATTER || o->kind == NCCL_COLL_ALLTOALL) &&
        suit(c, &o->received, o->kind >= NCCL_COLL_ALLGATHER) && suits_place(c);
    return suits ? VOTE_YES : VOTE_NO;
}

/* Running */

/* The arguments that NCCL's calls share. What is not reduced goes as bytes. */
struct order {
    ncclDataType_t type;
    size_t unit;
    ncclRedOp_t op;
    ncclComm_t comm;
    CUstream stream;
};

static char *bytes_of(struct data data)
{
    return data_size(&data) ? data_bytes(&data) : NULL;
}

static size_t count_of(struct data data, struct order how)
{
    return data_size(&data) / how.unit;
}

/* Rank `i`'s share of a collective that NCCL has no one call for. */
static ncclResult_t start_share(const struct coll *c, struct order how, int i, struct data into)
{
    struct data sent = blocks_at(&c->nccl_coll->sent, i),
                received = blocks_at(&c->nccl_coll->received, i);
    bool is_own = i == c->comm->local.rank;
    if (!data_size(c->nccl_coll->kind == NCCL_COLL_REDUCE_SCATTER ? &sent : &received))
        return ncclSuccess;
    if (c->nccl_coll->kind == NCCL_COLL_REDUCE_SCATTER)
        return nccl.Reduce(bytes_of(sent), is_own ? bytes_of(into) : NULL, count_of(sent, how),
                           how.type, how.op, i, how.comm, how.stream);
    size_t count = count_of(received, how);
    if (c->nccl_coll->kind == NCCL_COLL_ALLGATHER)
        return nccl.Broadcast(bytes_of(is_own ? sent : received), bytes_of(received), count,
                              how.type, i, how.comm, how.stream);
    ncclResult_t result = nccl.Send(bytes_of(sent), count, how.type, i, how.comm, how.stream);
    return result ? result
                  : nccl.Recv(bytes_of(received), count, how.type, i, how.comm, how.stream);
}

static ncclResult_t start_shares(const struct coll *c, struct order how, struct data into)
{
    ncclResult_t result = nccl.GroupStart();
    if (result != ncclSuccess)
        return result;
    for (int i = 0; i < c->comm->local.size && (!result || result == ncclInProgress); i++)
        result = start_share(c, how, i, into);
    ncclResult_t ended = nccl.GroupEnd();
    return !result || result == ncclInProgress ? ended : result;
}

static ncclResult_t start(const struct coll *c, struct data into)
{
    const struct nccl_coll *o = c->nccl_coll;
    struct data sent = blocks_at(&o->sent, 0);
    struct order how = { ncclUint8, 1, ncclSum, c->comm->nccl_comm->handle,
                         c->gpu->streams[STREAM_NCCL] };
    if (reduces(o)) {
        how.type = (ncclDataType_t)element_of(sent.type);
        how.unit = sent.type->basic->size;
        how.op = (ncclRedOp_t)operation_of(c->op);
    }
    const char *from = bytes_of(sent);
    size_t count = count_of(sent, how);
    if (o->kind == NCCL_COLL_ALLTOALL || o->sent.each || o->received.each)
        return start_shares(c, how, into);
    switch (o->kind) {
    case NCCL_COLL_ALLREDUCE:
        return nccl.AllReduce(from, bytes_of(into), count, how.type, how.op, how.comm, how.stream);
    case NCCL_COLL_REDUCE:
        return nccl.Reduce(from, bytes_of(into), count, how.type, how.op, o->root, how.comm,
                           how.stream);
    case NCCL_COLL_REDUCE_SCATTER:
        return nccl.ReduceScatter(from, bytes_of(into), count, how.type, how.op, how.comm,
                                  how.stream);
    case NCCL_COLL_BCAST:
        return nccl.Broadcast(from, bytes_of(into), count, how.type, o->root, how.comm, how.stream);
    default:
        return nccl.AllGather(from, bytes_of(into), count, how.type, how.comm, how.stream);
    }
}

static int run(struct coll *c)
{
    const struct nccl_coll *o = c->nccl_coll;
    CUevent gate = gpu_event_record_default(c->gpu);
    for (struct progress_waiter waiter = { .naps = true }; !gpu_event_test(c->gpu, &gate);)
        progress_wait(c->comm->engine, &waiter);
    struct data into = o->is_in_place ? own_share(c) : o->received.first;
    gpu_enter(c->gpu);
    ncclResult_t started = start(c, into);
    gpu_leave(c->gpu);
    int rc = nccl_comm_finish(c->comm, started);
    if (rc == MPI_SUCCESS && o->is_in_place)
        data_copy(&o->received.first, &into);
    gpu_stats_counts[GPU_PATH_NCCL] += rc == MPI_SUCCESS;
    return rc;
}

bool nccl_coll_run(struct coll *c, int *rc)
{
    struct comm *comm = c->comm;
    int vote = own_vote(c);
    if ((*rc = COLL_RUN(comm, coll_plan_allreduce, MPI_IN_PLACE,
                        data_of(&vote, 1, datatype_of(MPI_INT)), handle_find(MPI_MIN, HANDLE_OP))))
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
