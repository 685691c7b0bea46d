/* unexpected.h - what becomes of a message that arrives before its receive. match.h keeps the queue
 * of them; this module owns their memory, and counts it against the budget (credit.h).
 *
 * An eager message is copied. Of a long or synchronous message only the RTS is kept. A bufferable
 * RTS stands for a short message whose sender lacked credit, and that send must not wait for the
 * receive. So the engine prefetches it: it receives the data into memory of its own, while the
 * message keeps its place in the queue. While the budget is full, prefetches wait their turn. */
#pragma once

#include "mpi/engine/p2p_request.h"

/* These two take a message that no posted receive has matched. The second returns false if the
 * peer has an unexpected RTS with the same id already. */
void unexpected_add_eager(struct peer *peer, struct envelope envelope, uint32_t signature,
                          const void *payload, size_t length);
bool unexpected_add_rts(struct peer *peer, struct envelope envelope, uint32_t signature,
                        const struct rendezvous_payload *rts, bool is_bufferable);

/* Takes a message out of the queue, so that it can no longer be matched or cancelled. The caller
 * then passes it to one of the next two. */
void unexpected_take(struct engine *engine, struct unexpected_message *message);
/* Starts a receive of the message. The request need not be initialised, and may be done at once. */
void unexpected_receive(struct engine *engine, struct p2p_request *req, struct data data,
                        struct unexpected_message *message);
void unexpected_discard(struct engine *engine, struct unexpected_message *message);

/* Drops the peer's RTS with this id, and returns false if that has been matched or prefetched. */
bool unexpected_cancel(struct peer *peer, uint32_t id);
/* The matcher's `drop` function. */
void unexpected_on_drop(struct matcher *matcher, struct unexpected_message *message);
/* Starts the prefetches for which the budget has room, and returns false if there were none. */
bool unexpected_start_prefetches(struct engine *engine) NOINLINE;
/* Ends the prefetches that are still running, when the engine is destroyed. */
void unexpected_end_prefetches(struct engine *engine);
