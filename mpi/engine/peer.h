/* peer.h - the link to another process, which is made on first use, and its send queue.
 *
 * A frame that cannot go at once waits in its peer's queue. Only the first in the queue is ever
 * tried, which keeps frames in order and meets the transports' rule that a busy send is repeated.
 * Queueing never calls a transport's send, so an upcall may do it; the next flush sends. */
#pragma once

#include "mpi/datatype/data.h"
#include "mpi/engine/engine.h"
#include "mpi/engine/frame.h"

struct peer;
struct queued_frame;

/* Tries to send the frame that is first in the queue, and returns false if the link is busy. It
 * calls peer_dequeue once the entry has nothing more to send. */
typedef bool frame_sender(struct peer *peer, struct queued_frame *queued);

/* An entry in a send queue. It is part of its owner, and its frame is built only when it is sent.
 */
struct queued_frame {
    struct list_node node;
    frame_sender *send;
};

struct peer {
    /* These three are NULL until the peer is connected. */
    const struct transport_ops *ops;
    struct transport *transport;
    void *link;

    struct list queue;
    struct list_node in_backlog; /* while the queue is not empty */
    struct engine *engine;
    int index;                             /* in the process table */
    uint64_t frames_sent, frames_received; /* see quiescence.h */

    /* See credit.h. All are in bytes. */
    struct {
        size_t available;   /* what this process may still send eagerly */
        size_t window;      /* what the peer may have on its way to this process */
        size_t owed;        /* what has arrived of that, and is yet to be returned */
        uint32_t returning; /* what the queued FRAME_CREDIT returns, or 0 if none is queued */
        struct queued_frame frame;
    } credit;

    /* See finalize_query.h. Queries have rising numbers, and 0 stands for none. */
    struct {
        uint32_t sent;       /* the last query that this process sent */
        uint32_t answered;   /* the last of those that the peer has answered */
        uint32_t unanswered; /* the peer's query, until this process answers it */
        bool is_only_use;    /* the link is still connecting, and only a query is waiting for it */
    } finalize_query;

    /* See address_wait.h. */
    enum { PEER_NOT_AWAITING, PEER_AWAITING, PEER_ASKING_AGAIN } address;
    struct list_node in_awaiting;
};

struct peer *peer_create(struct engine *engine, int index) COLD;
void peer_connect(struct peer *peer) COLD;
void peer_free_all(struct engine *engine);

/* Returns the peer, which may not be connected yet. */
static inline struct peer *peer_get(struct engine *engine, int index)
{
    struct peer *peer = peer_map_get(&engine->peers, index);
    return UNLIKELY(!peer) ? peer_create(engine, index) : peer;
}

static inline struct peer *peer_get_connected(struct engine *engine, int index)
{
    struct peer *peer = peer_get(engine, index);
    if (UNLIKELY(!peer->ops))
        peer_connect(peer);
    return peer;
}

/* Connects the peer if need be. */
void peer_enqueue(struct peer *peer, struct queued_frame *queued, frame_sender *send);
/* Queues a control frame, which is one that belongs to no request. */
void peer_enqueue_control(struct peer *peer, struct frame_header header, uint32_t request) NOINLINE;
/* An entry that has never been tried may be taken from anywhere in the queue. */
void peer_dequeue(struct peer *peer, struct queued_frame *queued);

/* These send what is queued, and return false if nothing could go. */
bool peer_flush(struct peer *peer) NOINLINE;
bool peer_flush_all(struct engine *engine);

static inline bool peer_queues_are_empty(const struct engine *engine)
{
    return !engine->backlog.first;
}

void peer_drop_queue(struct peer *peer);
/* Once every rank has finalized, whatever is still queued is a reply that nobody needs. Nothing
 * may be queued afterwards. */
void peer_drop_all_queues(struct engine *engine);

/* These two send one frame now, and return false if the link is busy. They are for a frame_sender,
 * or for when the queue is empty. */
static inline bool peer_send(struct peer *peer, const struct frame_header *header,
                             const void *payload, size_t length)
{
    if (peer->ops->frames.send(peer->link, header, payload, length) != 0)
        return false;
    peer->frames_sent++;
    return true;
}

/* The payload is a range of `data`, in the host's memory, and is packed if it has gaps. If the
 * peer has a queue, the frame is the first in it, and is not packed again for each attempt. */
bool peer_send_data(struct peer *peer, const struct frame_header *header, const struct data *data,
                    size_t offset, size_t length);
