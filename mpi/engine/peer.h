/* peer.h - the link to each other rank, made on first use, and the frames that wait their turn on
 * it. Queueing only records what is due, so a transport's upcall may do it. */
#pragma once

#include "mpi/engine/frame.h"
#include "mpi/engine/gpu_transfer.h"

struct peer {
    const struct transport *transport; /* NULL until first used */
    void *link;
    struct list queue;
    struct list_node in_backlog; /* while the queue is not empty */
    size_t credit;               /* eager bytes that we may still send */
    size_t owed;                 /* eager bytes of the peer's that we have since consumed */
    struct outgoing repayment;
    uint32_t repaying;
    bool has_taken;     /* the transport has a copy of the frame that is due */
    bool is_only_asked; /* the link is still being made, and just for a question */
    uint32_t asked, answered, unanswered; /* numbers of questions: two of ours, and the peer's */
};

extern struct peer *peers;
extern int peer_count;
extern size_t peer_full_credit;

void peers_open(int count);
void peers_close(void);
void peer_connect(int rank) COLD;

static inline struct peer *peer_at(int rank)
{
    if (UNLIKELY(!peers[rank].transport))
        peer_connect(rank);
    return &peers[rank];
}

static inline void p2p_request_complete(struct p2p_request *req)
{
    if (UNLIKELY(req->gpu_transfer))
        gpu_transfer_finish(req);
    else
        request_complete(&req->request);
}

void peer_enqueue(struct peer *peer, struct outgoing *outgoing, int due);
/* For a frame that belongs to no request. */
void peer_enqueue_note(int rank, struct frame_header header, uint32_t id) NOINLINE;
/* Passes the queue, which must be empty. Returns false if the transport is busy. */
bool peer_send_eager(struct peer *peer, const struct envelope *envelope, const struct data *data);

/* These send what is queued, and return false if nothing could go. */
bool peer_flush(struct peer *peer) NOINLINE;
bool peers_flush(void);
/* True if no frame is queued. */
bool peers_are_quiet(void);
void peer_drop_queue(struct peer *peer);
/* Once every rank has finished, whatever is still queued is an answer that nobody needs. */
void peers_drop_queues(void);
