/* nccl_comm.h - the NCCL communicator beside an MPI one.
 * NCCL leaves the other ranks waiting for ever when one fails. So that one raises an alarm by
 * message, and every step ends with all ranks agreeing on how it went. */
#pragma once

#include "mpi/core/comm.h"
#include "transport/gpu/device.h"
#include "transport/gpu/nccl.h"

struct nccl_comm {
    struct object object;
    ncclComm_t handle;
    struct gpu *gpu;
};

extern int nccl_comm_count;

/* These are collective, and return an error class. After an error there is no clique. */

int nccl_comm_create(struct comm *comm, struct gpu *gpu);
/* Waits for what has just been given to NCCL, with that result. */
int nccl_comm_finish(struct comm *comm, ncclResult_t started);
