#include "mpi/engine/credit.h"

static bool send_credit(struct peer *peer, struct queued_frame *queued)
{
    struct frame_header header = { FRAME_CREDIT, .credit = peer->credit.returning };
    if (!peer_send(peer, &header, NULL, 0))
        return false;
    peer->credit.returning = 0;
    peer_dequeue(peer, queued);
    return true;
}

/* The amount is fixed when the frame is queued, because a busy send must be repeated unchanged. */
void credit_consume(struct peer *peer, size_t length)
{
    peer->credit.consumed += length + CREDIT_OVERHEAD;
    if (peer->credit.consumed <= peer->engine->credit_per_peer / 4 || peer->credit.returning)
        return;
    peer->credit.returning = (uint32_t)min_size(peer->credit.consumed, UINT32_MAX);
    peer->credit.consumed -= peer->credit.returning;
    peer_enqueue(peer, &peer->credit.frame, send_credit);
}

bool credit_on_return(struct peer *peer, uint32_t bytes)
{
    peer->credit.available += bytes;
    return peer->credit.available <= peer->engine->credit_per_peer;
}
