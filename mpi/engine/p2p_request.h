/* p2p_request.h - the request for one send or receive.
 *
 * A blocking call keeps it on the stack, and a larger request, such as a collective, may have it as
 * a child. Those that stand alone come from the engine's pool, and keep their communicator and
 * datatype alive. It moves through these states, as the frames in protocol.h come and go:
 *
 *   A send in      moves on when                                    to
 *   (the start)    the message may go eagerly                       EAGER_QUEUED
 *                  it may not                                       RTS_QUEUED
 *   EAGER_QUEUED   the frame has gone                               COMPLETE
 *                  it is cancelled before its turn                  COMPLETE
 *                  its turn comes, and there is no credit           RTS_QUEUED
 *   RTS_QUEUED     the frame has gone                               AWAITING_CTS
 *   AWAITING_CTS   a CTS says BULK_DECLINED                         DATA_QUEUED
 *                  a CTS says BULK_DECLINED, and offers a GPU       FIN_QUEUED, after the copy
 *                  a CTS says BULK_POSTED                           PUSH_QUEUED
 *                  a CTS says BULK_PULLED, or a CANCEL_ACK comes    COMPLETE
 *   DATA_QUEUED    the last fragment has gone                       COMPLETE
 *   FIN_QUEUED     the frame has gone                               COMPLETE
 *   PUSH_QUEUED    the transport has taken the push                 AWAITING_BULK
 *   AWAITING_BULK  the transport calls transfer_done                COMPLETE
 *
 *   A receive in   moves on when                                    to
 *   (the start)    no unexpected message matches                    POSTED
 *                  an unexpected eager message matches              COMPLETE
 *                  an unexpected RTS matches                        CTS_QUEUED
 *                  a message matches that is being prefetched       AWAITING_PREFETCH
 *   POSTED         an eager message matches, or it is cancelled     COMPLETE
 *                  an RTS matches                                   CTS_QUEUED
 *   PULLING        the data is copied, or the sender is polling     CTS_QUEUED
 *   CTS_QUEUED     the frame has gone, saying BULK_DECLINED         AWAITING_DATA
 *                  the frame has gone, saying BULK_POSTED           AWAITING_BULK
 *                  the frame has gone, saying BULK_PULLED           COMPLETE
 *   AWAITING_DATA  the last fragment comes, or a FIN                COMPLETE
 *   AWAITING_BULK  the transport calls transfer_done                COMPLETE
 *   AWAITING_PREFETCH  the prefetch ends (unexpected.h)             COMPLETE
 *
 * A receive passes through PULLING before CTS_QUEUED if it could copy the data from a sender on its
 * host that has left MPI.
 * A request whose buffer is on a GPU passes through AWAITING_GPU before CTS_QUEUED, DATA_QUEUED,
 * PUSH_QUEUED and FIN_QUEUED. It is `done` a little after COMPLETE, once its last copy has ended.
 */
#pragma once

#include "mpi/engine/peer.h"
#include "mpi/engine/request.h"

/* In a state that ends in QUEUED, and in no other, the request is in its peer's send queue. */
enum p2p_state {
    P2P_COMPLETE,
    P2P_POSTED,
    P2P_EAGER_QUEUED,
    P2P_RTS_QUEUED,
    P2P_AWAITING_CTS,
    P2P_PULLING,
    P2P_CTS_QUEUED,
    P2P_DATA_QUEUED,
    P2P_AWAITING_DATA,
    P2P_PUSH_QUEUED,
    P2P_AWAITING_BULK,
    P2P_FIN_QUEUED,
    P2P_AWAITING_GPU,
    P2P_AWAITING_PREFETCH,
};

/* Lets a receive reduce its DATA frames as they come, instead of storing them: out = own OP data.
 * That saves a pass over memory. The first `done` bytes have been reduced, and the rest stored. */
struct fused_reduction {
    void (*kernel)(void *out, const void *a, const void *b, size_t count);
    size_t unit; /* the size of an element */
    size_t done;
    char *out;
    const char *own;
};

struct p2p_request {
    struct request request;
    bool is_receive;
    enum p2p_state state;
    struct data data;
    struct gpu_transfer *gpu_transfer; /* NULL unless the buffer is on a GPU and in use */
    struct fused_reduction *fused;     /* NULL unless the caller sets it after the start */
    /* Holds a send's envelope. For a receive it holds what is wanted, and then what matched. */
    struct posted_receive match;
    size_t length;      /* of the whole message, which may be more than a receive has room for */
    uint32_t signature; /* of the message that a collective's receive has matched; see frame.h */

    struct peer *peer;          /* a receive has this only once it has matched an RTS */
    struct queued_frame queued; /* in P2P_PULLING, its node is in the engine's `pulls` */

    /* The rest is for a rendezvous. */
    size_t accepted;    /* the bytes that the receive has room for, which are all that is sent */
    size_t transferred; /* the bytes of those that have been sent, or received */
    uint32_t id;        /* by which the peer's frames name this request */
    uint32_t remote_id; /* by which our frames name the peer's request */
    int64_t pull_at;    /* when the sender has had its chance to start polling */
    enum bulk_result bulk_result;
    bool is_bufferable; /* the send would have been eager, had there been credit */
    bool pushes_copy;   /* `transfer` points to a copy of the data, from malloc */
    struct bulk_transfer transfer;
    struct bulk_descriptor descriptor; /* the sender's offer, and then the receiver's answer */
};

typedef void p2p_request_visitor(const struct p2p_request *req, void *context);

/* The pool */

extern const struct request_kind p2p_request_pooled;

/* `owner` is the communicator, or NULL. The request keeps a reference to it and to the type. */
struct p2p_request *p2p_request_create(struct engine *engine, void *owner, struct datatype *type);
/* The `destroy` of a pooled request. */
int p2p_request_recycle(struct request *request);
void p2p_request_free_pool(struct engine *engine);

/* These suit any kind of request that starts with a struct p2p_request. */
int p2p_request_outcome(struct request *request, MPI_Status *status);
int p2p_request_cancel(struct request *request);

/* Starts and completes a request whose peer is MPI_PROC_NULL. */
void p2p_request_skip(struct engine *engine, struct p2p_request *req, struct data data,
                      bool is_receive);

/* The rest is for the protocols. */

/* Sets only what every message needs, since clearing the whole would slow a short one. The caller
 * sets the state. */
static inline void p2p_request_begin(struct engine *engine, struct p2p_request *req,
                                     struct data data, struct envelope envelope, bool is_receive)
{
    request_begin(&req->request);
    req->request.engine = engine;
    req->request.must_finish = !is_receive;
    req->is_receive = is_receive;
    req->data = data;
    req->gpu_transfer = NULL;
    req->fused = NULL;
    req->match.envelope = envelope;
}

static inline void p2p_request_enqueue(struct p2p_request *req, enum p2p_state state,
                                       frame_sender *send)
{
    req->state = state;
    peer_enqueue(req->peer, &req->queued, send);
}

static inline struct p2p_request *p2p_request_of_queued(struct queued_frame *queued)
{
    return CONTAINER_OF(queued, struct p2p_request, queued);
}

/* Sends a range of the request's data as one frame, or returns false if it cannot yet. From a GPU,
 * it may shorten the range to what has been staged in one piece. */
bool p2p_request_send_range(struct p2p_request *req, const struct frame_header *header,
                            size_t offset, size_t *length);
/* Writes a range of the receive's data. The ranges must come in order. */
void p2p_request_store(struct p2p_request *req, size_t offset, const void *payload, size_t length);
/* Completes a receive with a whole message. One that is too long for it is cut short here, and
 * reported on completion. */
void p2p_request_receive_whole(struct p2p_request *req, const void *message, size_t length);
/* The request may be freed inside this, so it must not be in a queue. */
void p2p_request_complete(struct p2p_request *req);
