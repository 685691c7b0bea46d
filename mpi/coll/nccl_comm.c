#include "mpi/coll/nccl_comm.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "mpi/coll/collectives.h"
#include "mpi/engine/progress.h"
#include "mpi/p2p/buffered.h"

int nccl_comm_count;

static int nccl_failed(ncclResult_t result)
{
    const char *detail = nccl.GetLastError(NULL);
    return error_set(MPI_ERR_OTHER, "NCCL failed: %s%s%s", nccl.GetErrorString(result),
                     detail && *detail ? ": " : "", detail ? detail : "");
}

/* Returns true once the call is over at this rank, and then sets `*rc` if it failed. */
static bool has_ended(const struct nccl_comm *nccl_comm, ncclResult_t state, int *rc)
{
    CUresult work = CUDA_ERROR_NOT_READY;
    gpu_enter(nccl_comm->gpu);
    if (state == ncclSuccess || state == ncclInProgress) {
        ncclResult_t asked = nccl.CommGetAsyncError(nccl_comm->handle, &state);
        state = asked == ncclSuccess ? state : asked;
    }
    if (state == ncclSuccess) /* before this, NCCL may not have put its work on the stream */
        work = cu.StreamQuery(nccl_comm->gpu->streams[STREAM_NCCL]);
    gpu_leave(nccl_comm->gpu);
    if (state != ncclSuccess && state != ncclInProgress)
        *rc = nccl_failed(state);
    else if (work != CUDA_SUCCESS && work != CUDA_ERROR_NOT_READY)
        *rc = error_set(MPI_ERR_OTHER, "NCCL's work on the GPU failed: %s", cuda_error_name(work));
    return *rc || work == CUDA_SUCCESS;
}

/* It aborts because ncclCommDestroy would wait for the other ranks. Nothing is lost, since every
 * call has ended with all ranks reporting that it was over. */
static void destructor(void *object)
{
    struct nccl_comm *nccl_comm = object;
    if (nccl_comm->handle && gpu_is_alive(nccl_comm->gpu)) {
        gpu_enter(nccl_comm->gpu);
        (void)nccl.CommAbort(nccl_comm->handle); /* a failure only leaks memory */
        gpu_leave(nccl_comm->gpu);
    }
    nccl_comm_count--;
}

/* A rank aborts its communicator only after all know of the failure. If it aborted sooner, NCCL
 * might complete the others' calls with wrong data. */
int nccl_comm_finish(struct comm *comm, ncclResult_t started)
{
    int tag = (int)(comm->next_tag++ & INT_MAX), rc = MPI_SUCCESS;
    const struct envelope failure_notice = { comm->context | SUBCONTEXT_COLLECTIVE, 0, tag };
    for (struct progress_waiter waiter = { .naps = true };
         !has_ended(comm->nccl_comm, started, &rc) &&
         !match_find_unexpected(&comm->engine->matcher, &failure_notice);)
        progress_wait(comm->engine, &waiter);
    for (int rank = 0; rc && rank < comm->local.size; rank++) {
        struct send_args send =
            protocol_send_args(comm, rank, SUBCONTEXT_COLLECTIVE, tag, data_none());
        send.envelope.source = failure_notice.source;
        buffered_send_own(&send);
    }
    if ((rc = coll_propagate_error(comm, rc)) != MPI_SUCCESS) {
        object_release(comm->nccl_comm);
        comm->nccl_comm = NULL;
    }
    return rc;
}

/* Fails if two ranks share a GPU. NCCL would refuse that too, but only after seconds of
 * start-up. */
static int check_own_gpu(struct comm *comm, const struct gpu *gpu)
{
    const struct proc_table *procs = comm->engine->procs;
    const struct team *team = &comm->local;
    CUuuid *uuids = alloc_zeroed((size_t)team->size, sizeof *uuids);
    CUresult result = cu.DeviceGetUuid(&uuids[team->rank], gpu->device);
    int rc = COLL_RUN(comm, coll_plan_allgather_bytes, uuids, sizeof *uuids);
    if (!rc && result != CUDA_SUCCESS)
        rc = error_set(MPI_ERR_OTHER, "cannot identify the GPU: %s", cuda_error_name(result));
    bool may_share = getenv("NCCL_MULTI_RANK_GPU_ENABLE");
    for (int rank = 0; !rc && rank < team->rank && !may_share; rank++) {
        int peer = team->members[rank].peer;
        if (proc_is_local(procs, peer) &&
            memcmp(&uuids[rank], &uuids[team->rank], sizeof *uuids) == 0)
            rc = error_set(MPI_ERR_OTHER, "ranks %d%s and %d share a GPU",
                           proc_name_of(procs, peer).rank,
                           proc_is_foreign(procs, peer) ? " of another job" : "",
                           proc_name_of(procs, procs->self).rank);
    }
    free(uuids);
    return rc;
}

/* Loads NCCL. At the first rank, it also makes the id by which the others join. */
static int load(const struct gpu *gpu, ncclUniqueId *id_if_first)
{
    struct cause cause;
    if (nccl_load(&cause) < 0)
        return error_set(MPI_ERR_OTHER, "%s", cause.text);
    gpu_enter(gpu);
    ncclResult_t result = id_if_first ? nccl.GetUniqueId(id_if_first) : ncclSuccess;
    gpu_leave(gpu);
    return result == ncclSuccess ? MPI_SUCCESS : nccl_failed(result);
}

int nccl_comm_create(struct comm *comm, struct gpu *gpu)
{
    ncclUniqueId id;
    int rc;
    if ((rc = coll_propagate_error(comm, check_own_gpu(comm, gpu))) ||
        (rc = coll_propagate_error(comm, load(gpu, comm->local.rank == 0 ? &id : NULL))) ||
        (rc = COLL_RUN(comm, coll_plan_bcast, data_of_bytes(&id, sizeof id), 0)))
        return rc;
    struct nccl_comm *nccl_comm = comm->nccl_comm =
        object_create(sizeof *nccl_comm, HANDLE_HIDDEN, destructor);
    nccl_comm->gpu = gpu;
    nccl_comm_count++;
    gpu_enter(gpu);
    ncclResult_t started =
        nccl.CommInitRankConfig(&nccl_comm->handle, comm->local.size, id, comm->local.rank,
                                (ncclConfig_t *)&NCCL_NONBLOCKING);
    gpu_leave(gpu);
    return nccl_comm_finish(comm, started);
}
