/* nccl_comm.h - the NCCL communicator that an MPI communicator makes when it first needs one.
 *
 * When one rank fails in a NCCL call, NCCL leaves the others waiting for ever. So a rank that fails
 * sends the others an MPI message, which ends their waits, and every call ends with the ranks
 * telling each other whether it succeeded. */
#pragma once

#include "mpi/core/comm.h"
#include "transport/gpu/device.h"
#include "transport/gpu/nccl.h"

struct nccl_comm {
    struct object object;
    ncclComm_t handle;
    struct gpu *gpu;
};

/* How many this process has, which is limited because they share its GPUs' memory. */
extern int nccl_comm_count;

/* These are collective, and return an error class.
 * After an error, comm->nccl_comm is NULL. */

/* Sets comm->nccl_comm. Each rank must have a GPU of its own. */
int nccl_comm_create(struct comm *comm, struct gpu *gpu);
/* Waits for the NCCL call that has just returned `started`. */
int nccl_comm_finish(struct comm *comm, ncclResult_t started);
