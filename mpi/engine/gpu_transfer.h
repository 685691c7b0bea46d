/* gpu_transfer.h - the GPU's side of a send or receive whose buffer is on one.
 * The data takes one of three ways. Within a host, the receiver exports its buffer in the clearance
 * and the sender copies into it. A fabric may take the buffer itself. Otherwise frames carry it,
 * through a pipeline. Nothing here waits for the program's work on the GPU. */
#pragma once

#include "mpi/datatype/gpu_copy.h"
#include "mpi/engine/p2p_request.h"

typedef void transit_step(struct transit *transit);

/* Those that only polling can move on. */
extern struct list ferries_busy;

void ferries_configure(void);
/* Returns false if nothing could be done. */
bool ferries_poll(void) NOINLINE;
void ferries_close(void);

void ferry_create(struct transit *transit, struct gpu_place place) NOINLINE;

/* Gives a transit that has just begun a ferry, if it needs one. */
static inline void ferry_begin(struct transit *transit)
{
    struct gpu_place place = data_place(&transit->data);
    if (UNLIKELY(place.gpu))
        ferry_create(transit, place);
}

/* Starts a transit that moves nothing, and is done when the default stream's present work is. */
void ferry_await_default_stream(struct transit *transit, struct gpu *gpu);

/* The rest are for a transit that has a ferry. */

/* A later poll takes the step, once the default stream and the ferry's own copy are done. */
void ferry_then(struct transit *transit, transit_step *step);
/* Completes the request, once all that was written has arrived. */
void ferry_finish(struct transit *transit) NOINLINE;

/* Staging. Say first how many bytes there are in all. */
void ferry_stage(struct transit *transit, size_t length) NOINLINE;
/* As pipeline_peek. */
const char *ferry_read(struct transit *transit, size_t offset, size_t *length);
void ferry_write(struct transit *transit, const char *bytes, size_t length) NOINLINE;

/* Returns whether the transport's bulk path can now take the transit's transfer. */
bool ferry_pin(struct transit *transit, const struct transport *transport);

/* For a peer on this host. The first fills in the transit's ticket, or leaves it empty. The second
 * starts copying to where that says, or returns false. */
void ferry_export(struct transit *transit);
bool ferry_copy_to_peer(struct transit *transit);
