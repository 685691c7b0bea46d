/* gpu_transfer.h - the GPU's side of a send or receive whose buffer is on one.
 *
 * The data takes one of three paths:
 *   IPC      Within a host, the receiver exports its buffer in the CTS. The sender copies into it,
 *            from GPU to GPU, and then sends a FIN.
 *   fabric   A fabric that can use GPU memory gets the buffer pinned, on its bulk path.
 *   staged   Otherwise frames carry the data, through bounce buffers (datatype/gpu_pipeline.h).
 *
 * A buffer is used only after the work that the program had queued on CUDA's default stream.
 * Nothing here blocks for that: the request names its next step, and a later poll takes it. */
#pragma once

#include "mpi/datatype/data_gpu.h"
#include "mpi/engine/p2p_request.h"

typedef void p2p_request_step(struct p2p_request *req);

/* Moves on the engine's `gpu_transfers`. Returns false if nothing could be done. */
bool gpu_transfer_poll_all(struct engine *engine) NOINLINE;
/* Forgets them, and unmaps the peers' memory. */
void gpu_transfer_close_all(struct engine *engine);

void gpu_transfer_create(struct p2p_request *req, struct gpu_place place) NOINLINE;

/* Gives a request that has just begun its gpu_transfer, if its buffer is on a GPU. */
static inline void gpu_transfer_begin(struct p2p_request *req)
{
    struct gpu_place place = data_gpu_locate(&req->data);
    if (UNLIKELY(place.gpu))
        gpu_transfer_create(req, place);
}

/* Starts a request that moves nothing, and is done when the default stream's present work is. */
void gpu_transfer_await_default_stream(struct engine *engine, struct p2p_request *req,
                                       struct gpu *gpu);

/* The rest are for a request that has a gpu_transfer. */

/* A later poll takes the step, once the default stream and the request's own copies are done. */
void gpu_transfer_then(struct p2p_request *req, p2p_request_step *step);
/* Completes the request, once all that was written has reached the GPU. */
void gpu_transfer_finish(struct p2p_request *req) NOINLINE;

/* The staged path. gpu_transfer_stage comes first, with the number of bytes in all. */
void gpu_transfer_stage(struct p2p_request *req, size_t length) NOINLINE;
/* Returns a sender's bytes at `offset`, or NULL if they have not reached the host yet. It may
 * shorten `*length` to the end of a bounce buffer. */
const char *gpu_transfer_read(struct p2p_request *req, size_t offset, size_t *length);
/* Takes a receiver's next bytes. */
void gpu_transfer_write(struct p2p_request *req, const char *bytes, size_t length) NOINLINE;

/* The fabric path. Returns whether the peer's transport can now take the request's `transfer`. */
bool gpu_transfer_pin(struct p2p_request *req);

/* The IPC path. The first puts a handle for the receiver's buffer in the request's descriptor, or
 * leaves that empty. The second starts the sender's copy to such a buffer, or returns false. */
void gpu_transfer_export(struct p2p_request *req);
bool gpu_transfer_copy_to_peer(struct p2p_request *req);
