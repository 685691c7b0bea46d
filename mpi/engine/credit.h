/* credit.h - flow control for eager messages, by credits.
 *
 * An eager message that arrives before its receive is copied into the unexpected queue, so without
 * a limit a fast sender could exhaust a busy receiver's memory. The setting eager_budget is that
 * limit, and each of a process's peers starts with an equal share of it as credit, in bytes.
 *
 *   1. A sender spends credit on each eager message: its length, plus CREDIT_OVERHEAD.
 *   2. The receiver counts that as consumed once a receive has taken the message.
 *   3. When over a quarter of the share has been consumed, it returns all that in a FRAME_CREDIT.
 *
 * A sender that lacks the credit does not wait for more. It sends the message by rendezvous, which
 * leaves the data with the sender until the receive is posted. An RTS costs no credit. */
#pragma once

#include "mpi/engine/peer.h"

/* What an unexpected message takes beyond its payload, with an allowance for malloc's header. */
enum { CREDIT_OVERHEAD = sizeof(struct unexpected_message) + 24 };

static inline bool credit_covers(const struct peer *peer, size_t length)
{
    return length + CREDIT_OVERHEAD <= peer->credit.available;
}

static inline void credit_spend(struct peer *peer, size_t length)
{
    ASSERT(credit_covers(peer, length));
    peer->credit.available -= length + CREDIT_OVERHEAD;
}

/* A receive has taken an eager message of this length from the peer. This may queue a frame. */
void credit_consume(struct peer *peer, size_t length);
/* Handles a FRAME_CREDIT. Returns false if it returns more than was spent. */
bool credit_on_return(struct peer *peer, uint32_t bytes);
