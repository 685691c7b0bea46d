/* rendezvous.h - the rendezvous protocol: RTS, CTS, and then the data. protocol.h has its diagram,
 * and p2p_request.h its states. Only the engine itself calls this.
 *
 * Each end names its request to the other by an id from the engine's `rendezvous` map, and never
 * by a pointer, so a stale or malformed frame finds nothing. The functions that handle a frame
 * return false if it is malformed. */
#pragma once

#include "mpi/engine/p2p_request.h"

/* Queues the RTS of a send that has begun, and has its peer and length. `blocks` is as in
 * struct send_args. */
void rendezvous_start_send(struct p2p_request *req, bool blocks);
/* Turns a queued eager send that lacks credit into a bufferable RTS, in the same place. */
void rendezvous_replace_eager(struct p2p_request *req);
/* Queues the CTS of a receive that has matched this RTS, perhaps after a pull, or a wait for
 * its GPU. */
void rendezvous_start_receive(struct p2p_request *req, struct peer *peer,
                              const struct rendezvous_payload *rts) NOINLINE;
/* Takes a step of the first of the engine's `pulls`. With `may_delay`, that step may be to wait a
 * moment for the sender to start polling, since frames are then faster. */
void rendezvous_pull(struct engine *engine, bool may_delay) NOINLINE;
/* Asks the receiver to drop the RTS of a send that has had no CTS. */
void rendezvous_cancel(struct p2p_request *req);
void rendezvous_each_unmatched_send(struct engine *engine, p2p_request_visitor *visitor,
                                    void *context);

/* Decodes the payload of an RTS, a CTS or a CANCEL. */
bool rendezvous_read_payload(const void *payload, size_t length, struct rendezvous_payload *out);

bool rendezvous_on_cts(struct peer *peer, struct frame_header header, const void *payload,
                       size_t length) NOINLINE;
bool rendezvous_on_data(struct peer *peer, uint32_t id, const void *payload, size_t length);
bool rendezvous_on_fin(struct peer *peer, uint32_t id) NOINLINE;
void rendezvous_on_cancel_ack(struct peer *peer, uint32_t id, uint32_t context) NOINLINE;
/* The transports' `transfer_done` upcall. */
void rendezvous_on_transfer_done(struct transport_user *user, struct bulk_transfer *transfer);
