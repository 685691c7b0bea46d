#include "mpi/engine/finalize_query.h"

bool finalize_query_ask(struct peer *peer, uint32_t query)
{
    if (peer->finalize_query.sent < query && peer->finalize_query.answered < query) {
        bool is_unused = !peer->ops || peer->finalize_query.is_only_use;
        peer->finalize_query.sent = query;
        peer_enqueue_control(peer, (struct frame_header){ FRAME_FINALIZE_QUERY, .query = query },
                             0);
        peer->finalize_query.is_only_use = is_unused;
        peer_flush(peer);
    }
    return peer->finalize_query.answered >= query;
}

static void reply_if_finalizing(struct peer *peer)
{
    uint32_t query = peer->finalize_query.unanswered;
    if (!peer->engine->is_finalizing || !query)
        return;
    peer_enqueue_control(peer, (struct frame_header){ FRAME_FINALIZE_REPLY, .query = query }, 0);
    peer->finalize_query.unanswered = 0;
}

void finalize_query_on_query(struct peer *peer, uint32_t query)
{
    peer->finalize_query.unanswered = query;
    reply_if_finalizing(peer);
}

void finalize_query_start_replying(struct engine *engine)
{
    engine->is_finalizing = true;
    for (int index = 0; index < engine->peers.capacity; index++) {
        struct peer *peer = peer_map_get(&engine->peers, index);
        if (peer)
            reply_if_finalizing(peer);
    }
}

bool finalize_query_excuses_failure(struct peer *peer)
{
    if (!peer->finalize_query.is_only_use)
        return false;
    peer_drop_queue(peer);
    peer->ops = NULL;
    peer->finalize_query.is_only_use = false;
    peer->finalize_query.sent = UINT32_MAX; /* so that it is never asked again */
    return true;
}
