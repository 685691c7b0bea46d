/* credit.h - flow control for eager messages, by credits.
 *
 * A message that arrives before its receive takes the receiver's memory. The setting eager_budget
 * limits that, for all senders together. The promise is that a short send waits for its receive
 * only while the receiver really holds that much, however many ranks the job has.
 *
 * So credit limits only what is on its way. Each sender has a window with each receiver, in bytes.
 *
 *   1. The sender spends credit on each eager message: its length, plus CREDIT_OVERHEAD.
 *   2. The receiver owes that back as soon as the message arrives, whatever becomes of it.
 *   3. Once it owes over half the window, it returns all that in a FRAME_CREDIT, provided that
 *      it holds no more than half its budget.
 *
 * A sender that lacks the credit does not wait for more, since the window may be smaller than the
 * message. It sends a bufferable RTS, and the receiver fetches the data as soon as its budget has
 * room, without waiting for a receive (unexpected.h).
 *
 * The windows start as equal shares of a quarter of the budget. Those of senders that run short
 * grow, out of a second quarter. Senders may still have credit when the budget fills, so in the
 * worst case a receiver holds half as much again. A flood uses its credit up, and adds little. */
#pragma once

#include "mpi/engine/peer.h"

/* What an unexpected message takes beyond its payload, with an allowance for malloc's header. */
enum { CREDIT_OVERHEAD = sizeof(struct unexpected_message) + 24 };

void credit_init(struct engine *engine);
/* Gives a peer the credit of a new link, and takes back what its window has grown by. */
void credit_reset(struct peer *peer);

/* For the sender */

static inline bool credit_covers(const struct peer *peer, size_t length)
{
    return length + CREDIT_OVERHEAD <= peer->credit.available;
}

static inline void credit_spend(struct peer *peer, size_t length)
{
    ASSERT(credit_covers(peer, length));
    peer->credit.available -= length + CREDIT_OVERHEAD;
}

/* Looks for returned credit among the frames that have arrived, which a process that only sends
 * would otherwise never read. */
void credit_collect(struct peer *peer, size_t length) NOINLINE;
/* Handles a FRAME_CREDIT. Returns false if the amount is impossible. */
bool credit_on_return(struct peer *peer, uint32_t bytes);

/* For the receiver. These may queue a frame. */

/* Returns what the peer is owed, unless the budget is half full. */
void credit_return(struct peer *peer) NOINLINE;

static inline void credit_on_eager(struct peer *peer, size_t length)
{
    peer->credit.owed += length + CREDIT_OVERHEAD;
    if (UNLIKELY(peer->credit.owed > peer->credit.window / 2))
        credit_return(peer);
}

/* The peer has lacked the credit for a message of this length. */
void credit_on_shortage(struct peer *peer, size_t length);
