#include "mpi/engine/peer.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "mpi/engine/credit.h"
#include "mpi/engine/progress_thread.h"

struct control_frame {
    struct queued_frame queued;
    struct frame_header header;
    struct rendezvous_payload payload;
};

struct peer *peer_create(struct engine *engine, int index)
{
    ASSERT(index < engine->procs->count);
    struct peer *peer = alloc_zeroed(1, sizeof *peer);
    peer->engine = engine;
    peer->index = index;
    credit_reset(peer);
    peer_map_put(&engine->peers, index, peer);
    return peer;
}

void peer_connect(struct peer *peer)
{
    struct transport *transport = transport_set_choose(&peer->engine->transports, peer->index);
    engine_counts.connections++;
    peer->transport = transport;
    peer->ops = transport->ops; /* first, since a failure to connect may clear it */
    peer->link = transport->ops->frames.connect(transport, peer->index);
}

void peer_free_all(struct engine *engine)
{
    ASSERT(peer_queues_are_empty(engine));
    for (int index = 0; index < engine->peers.capacity; index++)
        free(peer_map_get(&engine->peers, index));
    peer_map_free(&engine->peers);
}

void peer_enqueue(struct peer *peer, struct queued_frame *queued, frame_sender *send)
{
    if (UNLIKELY(!peer->ops))
        peer_connect(peer);
    if (!peer->queue.first)
        list_append(&peer->engine->backlog, &peer->in_backlog);
    queued->send = send;
    peer->finalize_query.is_only_use = false;
    list_append(&peer->queue, &queued->node);
}

void peer_dequeue(struct peer *peer, struct queued_frame *queued)
{
    list_remove(&peer->queue, &queued->node);
    if (peer->engine->packed_frame == queued)
        peer->engine->packed_frame = NULL;
    if (!peer->queue.first)
        list_remove(&peer->engine->backlog, &peer->in_backlog);
}

static bool send_control_frame(struct peer *peer, struct queued_frame *queued)
{
    struct control_frame *frame = CONTAINER_OF(queued, struct control_frame, queued);
    if (!peer_send(peer, &frame->header, &frame->payload, RENDEZVOUS_FIXED))
        return false;
    /* The link is up, so losing it is a real failure. But a foreign peer may yet turn it down. */
    peer->finalize_query.is_only_use &= proc_is_foreign(peer->engine->procs, peer->index);
    peer_dequeue(peer, queued);
    free(frame);
    return true;
}

void peer_enqueue_control(struct peer *peer, struct frame_header header, uint32_t request)
{
    struct control_frame *frame = alloc_zeroed(1, sizeof *frame);
    frame->header = header;
    frame->payload.request = request;
    peer_enqueue(peer, &frame->queued, send_control_frame);
}

static struct queued_frame *first_queued(const struct peer *peer)
{
    return (struct queued_frame *)peer->queue.first;
}

bool peer_flush(struct peer *peer)
{
    bool moved = false;
    for (struct queued_frame *first; (first = first_queued(peer)) && first->send(peer, first);)
        moved = true;
    return moved;
}

bool peer_flush_all(struct engine *engine)
{
    bool moved = false;
    LIST_EACH (node, &engine->backlog)
        moved |= peer_flush(CONTAINER_OF(node, struct peer, in_backlog));
    return moved;
}

void peer_drop_queue(struct peer *peer)
{
    LIST_EACH (node, &peer->queue) {
        struct queued_frame *queued = CONTAINER_OF(node, struct queued_frame, node);
        peer_dequeue(peer, queued);
        if (queued->send == send_control_frame)
            free(CONTAINER_OF(queued, struct control_frame, queued));
    }
}

void peer_drop_all_queues(struct engine *engine)
{
    engine->is_closing = true;
    LIST_EACH (node, &engine->backlog)
        peer_drop_queue(CONTAINER_OF(node, struct peer, in_backlog));
}

bool peer_send_data(struct peer *peer, const struct frame_header *header, const struct data *data,
                    size_t offset, size_t length)
{
    ASSERT(length <= peer->ops->frames.max_payload || length <= peer->ops->frames.eager_limit);
    struct engine *engine = peer->engine;
    const char *payload = engine->pack_buffer;
    if (data_is_contiguous(data)) {
        payload = data_address(data_bytes(data), (MPI_Aint)offset);
    } else if (!engine->packed_frame || engine->packed_frame != first_queued(peer)) {
        data_pack_on_host(data, offset, engine->pack_buffer, length);
        engine->packed_frame = first_queued(peer);
    }
    bool is_sent = peer_send(peer, header, payload, length);
    if (is_sent && payload == engine->pack_buffer)
        engine->packed_frame = NULL;
    if (UNLIKELY(peer->ops->progress.has_unsent) && peer->ops->progress.has_unsent(peer->transport))
        progress_thread_notify(peer->engine); /* even a blocking send may now return */
    return is_sent;
}
