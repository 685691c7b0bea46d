/* gpu_transfer.h - the GPU's side of a send or receive whose buffer is on one.
 * The data takes one of three ways. Within a host, the receiver exports its buffer in the clearance
 * and the sender copies into it. A fabric may take the buffer itself. Otherwise frames carry it,
 * through a pipeline. Nothing here waits for the program's work on the GPU. */
#pragma once

#include "mpi/datatype/gpu_copy.h"
#include "mpi/engine/p2p_request.h"

typedef void p2p_request_step(struct p2p_request *req);

/* Those that only polling can move on. */
extern struct list gpu_transfers_busy;

void gpu_transfers_configure(void);
/* Returns false if nothing could be done. */
bool gpu_transfers_poll(void) NOINLINE;
void gpu_transfers_close(void);

void gpu_transfer_create(struct p2p_request *req, struct gpu_place place) NOINLINE;

/* Gives a transit that has just begun a ferry, if it needs one. */
static inline void gpu_transfer_begin(struct p2p_request *req)
{
    struct gpu_place place = data_place(&req->data);
    if (UNLIKELY(place.gpu))
        gpu_transfer_create(req, place);
}

/* Starts a transit that moves nothing, and is done when the default stream's present work is. */
void gpu_transfer_await_default_stream(struct p2p_request *req, struct gpu *gpu);

/* The rest are for a transit that has a ferry. */

/* A later poll takes the step, once the default stream and the ferry's own copy are done. */
void gpu_transfer_then(struct p2p_request *req, p2p_request_step *step);
/* Completes the request, once all that was written has arrived. */
void gpu_transfer_finish(struct p2p_request *req) NOINLINE;

/* Staging. Say first how many bytes there are in all. */
void gpu_transfer_stage(struct p2p_request *req, size_t length) NOINLINE;
/* As gpu_pipeline_peek. */
const char *gpu_transfer_read(struct p2p_request *req, size_t offset, size_t *length);
void gpu_transfer_write(struct p2p_request *req, const char *bytes, size_t length) NOINLINE;

/* Returns whether the transport's bulk path can now take the transit's transfer. */
bool gpu_transfer_pin(struct p2p_request *req, const struct transport *transport);

/* For a peer on this host. The first fills in the transit's ticket, or leaves it empty. The second
 * starts copying to where that says, or returns false. */
void gpu_transfer_export(struct p2p_request *req);
bool gpu_transfer_copy_to_peer(struct p2p_request *req);
