/* protocol.c - starts sends and receives, carries out the eager protocol, and dispatches frames.
 * rendezvous.c has the other protocol. */
#include "mpi/engine/protocol.h"

#include <string.h>

#include "mpi/core/profile.h"
#include "mpi/engine/credit.h"
#include "mpi/engine/finalize_query.h"
#include "mpi/engine/gpu_transfer.h"
#include "mpi/engine/rendezvous.h"
#include "mpi/engine/unexpected.h"

/* Sending */

static bool is_bufferable(const struct peer *peer, const struct send_args *send, size_t length)
{
    return length <= peer->ops->frames.eager_limit && !send->synchronous;
}

/* A frame must not overtake the queue, and data on a GPU must first be copied to the host. */
static inline bool may_bypass_queue(const struct peer *peer, const struct send_args *send,
                                    size_t length)
{
    return !peer->queue.first && is_bufferable(peer, send, length) && credit_covers(peer, length) &&
           !data_gpu(&send->data);
}

static inline bool try_send(const struct send_args *send, bool is_in_burst)
{
    struct peer *peer = peer_get_connected(send->engine, send->peer);
    struct frame_header header = { FRAME_EAGER, .envelope = send->envelope };
    size_t length = data_size(&send->data);
    if (!may_bypass_queue(peer, send, length))
        return false;
    bool is_sent;
    if (is_in_burst && peer->ops->frames.send_in_burst && send->engine->may_hold_bursts &&
        data_is_contiguous(&send->data)) {
        atomic_store_explicit(&send->engine->bursting, peer->transport, memory_order_relaxed);
        is_sent = peer->ops->frames.send_in_burst(peer->link, &header, data_bytes(&send->data),
                                                  length) == 0;
        peer->frames_sent += is_sent;
    } else {
        is_sent = peer_send_data(peer, &header, &send->data, 0, length);
    }
    if (is_sent) {
        credit_spend(peer, length);
        profile_note_message(peer->ops->name, length);
    }
    return is_sent;
}

bool protocol_try_send(const struct send_args *send)
{
    return try_send(send, false);
}

bool protocol_try_send_in_burst(const struct send_args *send)
{
    return try_send(send, true);
}

static bool send_eager(struct peer *peer, struct queued_frame *queued)
{
    struct p2p_request *req = p2p_request_of_queued(queued);
    ASSERT(req->state == P2P_EAGER_QUEUED);
    struct frame_header header = { FRAME_EAGER, .envelope = req->match.envelope };
    size_t length = req->length;
    if (!p2p_request_send_range(req, &header, 0, &length))
        return false;
    ASSERT(length == req->length);
    peer_dequeue(peer, queued);
    p2p_request_complete(req);
    return true;
}

/* A queued message takes its credit only when its turn comes. Otherwise a long queue would use up
 * the window before the receiver had seen any of it. */
static bool send_if_credited(struct peer *peer, struct queued_frame *queued)
{
    struct p2p_request *req = p2p_request_of_queued(queued);
    if (credit_covers(peer, req->length)) {
        credit_spend(peer, req->length);
        queued->send = send_eager;
    } else {
        rendezvous_replace_eager(req);
    }
    return queued->send(peer, queued);
}

NOINLINE void protocol_send(struct p2p_request *req, const struct send_args *send)
{
    struct peer *peer = peer_get_connected(send->engine, send->peer);
    p2p_request_begin(send->engine, req, send->data, send->envelope, false);
    gpu_transfer_begin(req);
    req->peer = peer;
    req->length = data_size(&send->data);
    profile_note_message(peer->ops->name, req->length);
    req->is_bufferable = is_bufferable(peer, send, req->length);
    if (req->is_bufferable && !credit_covers(peer, req->length))
        credit_collect(peer, req->length);
    if (req->is_bufferable && !req->gpu_transfer) {
        p2p_request_enqueue(req, P2P_EAGER_QUEUED, send_if_credited);
    } else if (req->is_bufferable && credit_covers(peer, req->length)) {
        /* Its copy from the GPU must start now. */
        credit_spend(peer, req->length);
        gpu_transfer_stage(req, req->length);
        p2p_request_enqueue(req, P2P_EAGER_QUEUED, send_eager);
    } else {
        rendezvous_start_send(req, send->blocks);
    }
    peer_flush(peer);
}

/* Receiving */

void protocol_receive(struct engine *engine, struct p2p_request *req, struct data data,
                      struct envelope wanted)
{
    struct unexpected_message *message = match_find_unexpected(&engine->matcher, &wanted);
    if (message) {
        unexpected_take(engine, message);
        unexpected_receive(engine, req, data, message);
    } else {
        p2p_request_begin(engine, req, data, wanted, true);
        req->state = P2P_POSTED;
        match_post(&engine->matcher, &req->match);
        gpu_transfer_begin(req);
    }
}

/* Requests that have not been matched */

void protocol_cancel(struct p2p_request *req)
{
    if (req->state == P2P_POSTED) {
        match_remove_posted(&req->request.engine->matcher, &req->match);
        req->request.cancelled = true;
        p2p_request_complete(req);
    } else if (req->state == P2P_EAGER_QUEUED && req->queued.send == send_if_credited) {
        /* It might yet become an RTS, and then wait for a receive. None of it has gone. */
        peer_dequeue(req->peer, &req->queued);
        req->request.cancelled = true;
        p2p_request_complete(req);
    } else if (req->state == P2P_RTS_QUEUED || req->state == P2P_AWAITING_CTS) {
        rendezvous_cancel(req);
    }
}

struct visit {
    p2p_request_visitor *visitor;
    void *context;
};

static void visit_posted(struct posted_receive *receive, void *context)
{
    const struct visit *visit = context;
    visit->visitor(CONTAINER_OF(receive, struct p2p_request, match), visit->context);
}

void protocol_each_unmatched(struct engine *engine, p2p_request_visitor *visitor, void *context)
{
    match_each_posted(&engine->matcher, visit_posted, &(struct visit){ visitor, context });
    rendezvous_each_unmatched_send(engine, visitor, context);
}

/* Frames from peers. Each handler returns false if its frame is malformed. A handler only queues
 * its reply, because a transport must not be asked to send from inside its own upcall. */

/* Turns an envelope off the wire into one to match, and gives its signature. Only a receive may
 * have wildcards, and only the library's own subcontexts have signatures or negative tags. */
static bool accept_envelope(const struct peer *peer, struct envelope *envelope, uint32_t *signature)
{
    bool is_p2p = envelope_subcontext(envelope) == SUBCONTEXT_P2P;
    *signature = 0;
    if (envelope->source < 0 && !is_p2p) {
        *signature = (uint32_t)~envelope->source;
        envelope->source = peer->index;
    }
    return envelope->source >= 0 && envelope->source < peer->engine->procs->count &&
           (envelope->tag >= 0 || !is_p2p);
}

/* Returns the receive that the message matches, with the message's envelope, or NULL. */
static struct p2p_request *take_posted(struct peer *peer, const struct envelope *envelope,
                                       uint32_t signature)
{
    struct posted_receive *posted = match_take_posted(&peer->engine->matcher, envelope);
    if (!posted)
        return NULL;
    struct p2p_request *req = CONTAINER_OF(posted, struct p2p_request, match);
    ASSERT(req->state == P2P_POSTED);
    req->signature = signature;
    return req;
}

static bool on_eager(struct peer *peer, struct frame_header *header, const void *payload,
                     size_t length)
{
    uint32_t signature;
    if (!accept_envelope(peer, &header->envelope, &signature))
        return false;
    struct p2p_request *req = take_posted(peer, &header->envelope, signature);
    if (req)
        p2p_request_receive_whole(req, payload, length);
    else
        unexpected_add_eager(peer, header->envelope, signature, payload, length);
    credit_on_eager(peer, length);
    return true;
}

NOINLINE static bool on_rts(struct peer *peer, struct frame_header header, const void *payload,
                            size_t length)
{
    struct rendezvous_payload rts;
    uint32_t signature;
    if (!accept_envelope(peer, &header.envelope, &signature) ||
        !rendezvous_read_payload(payload, length, &rts))
        return false;
    bool is_bufferable = header.kind == FRAME_BUFFERABLE_RTS;
    if (is_bufferable && (rts.length > TRANSPORT_MAX_FRAME || rts.descriptor.length))
        return false;
    if (is_bufferable)
        credit_on_shortage(peer, rts.length);
    struct p2p_request *req = take_posted(peer, &header.envelope, signature);
    if (!req)
        return unexpected_add_rts(peer, header.envelope, signature, &rts, is_bufferable);
    rendezvous_start_receive(req, peer, &rts);
    return true;
}

/* An RTS that is no longer unexpected has been matched or prefetched, and its CTS is the answer.
 * But if its context has been closed, it may have been dropped with that, and we cannot tell. Then
 * we acknowledge anyway, and the sender ignores that if a CTS reached it first. */
NOINLINE static bool on_cancel(struct peer *peer, uint32_t context, const void *payload,
                               size_t length)
{
    struct rendezvous_payload cancel;
    if (!rendezvous_read_payload(payload, length, &cancel))
        return false;
    struct frame_header ack = { FRAME_CANCEL_ACK, .request = cancel.request, .context = context };
    if (!match_context_is_open(&peer->engine->matcher, context) ||
        unexpected_cancel(peer, cancel.request))
        peer_enqueue_control(peer, ack, 0);
    return true;
}

static bool dispatch(struct peer *peer, struct frame_header *header, const void *payload,
                     size_t length)
{
    switch (header->kind) {
    case FRAME_EAGER:
        return on_eager(peer, header, payload, length);
    case FRAME_RTS:
    case FRAME_BUFFERABLE_RTS:
        return on_rts(peer, *header, payload, length);
    case FRAME_CTS:
        return rendezvous_on_cts(peer, *header, payload, length);
    case FRAME_DATA:
        return rendezvous_on_data(peer, header->request, payload, length);
    case FRAME_FIN:
        return rendezvous_on_fin(peer, header->request);
    case FRAME_CANCEL:
        return on_cancel(peer, header->envelope.context, payload, length);
    case FRAME_CANCEL_ACK:
        rendezvous_on_cancel_ack(peer, header->request, header->context);
        return true;
    case FRAME_CREDIT:
        return credit_on_return(peer, header->credit);
    case FRAME_FINALIZE_QUERY:
        finalize_query_on_query(peer, header->query);
        return true;
    case FRAME_FINALIZE_REPLY:
        peer->finalize_query.answered = header->query;
        return true;
    case FRAME_BYE:
        return foreign_on_bye(peer);
    default:
        return false;
    }
}

FLATTEN bool protocol_on_frame(struct transport_user *user, int index, const void *raw_header,
                               const void *payload, size_t length)
{
    struct engine *engine = engine_of_user(user);
    struct frame_header header;
    memcpy(&header, raw_header, sizeof header);
    struct peer *peer = peer_get(engine, index);
    peer->frames_received++;
    if (!dispatch(peer, &header, payload, length))
        message_fatal("%s sent a malformed frame (kind %u)",
                      proc_label_of(engine->procs, index).text, header.kind);
    return match_has_posted(&engine->matcher);
}
