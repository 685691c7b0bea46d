#include "mpi/engine/protocol.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "mpi/engine/finalize_query.h"
#include "mpi/engine/gpu_transfer.h"
#include "mpi/engine/peer.h"
#include "mpi/engine/transport_set.h"

/* What an unreceived message takes beyond its payload, with malloc's share. It costs credit too. */
enum { UNEXPECTED_OVERHEAD = sizeof(struct unexpected_message) + 24 };

/* What a request with an id is waiting for. */
enum awaiting { AWAITS_CTS = 1, AWAITS_DATA };

const struct transport *protocol_bursting;

static struct idmap awaiting;

/* Starting a send */

static bool goes_eagerly(const struct peer *peer, const struct send_args *send, size_t length)
{
    return length <= peer->transport->eager_limit && length + UNEXPECTED_OVERHEAD <= peer->credit &&
           !send->synchronous;
}

static bool has_bulk_path(const struct peer *peer, struct p2p_request *req, size_t length)
{
    req->pushes_copy = false;
    req->transfer = (struct bulk_transfer){ .data = data_bytes(&req->data), .length = length };
    return peer->transport->offer && data_is_contiguous(&req->data) &&
           (!req->gpu_transfer || gpu_transfer_pin(req, peer->transport));
}

static inline bool may_go_at_once(const struct peer *peer, const struct send_args *send,
                                  size_t length)
{
    return !peer->queue.first && goes_eagerly(peer, send, length) && !data_gpu(&send->data);
}

static inline bool spend_credit(struct peer *peer, size_t length)
{
    peer->credit -= length + UNEXPECTED_OVERHEAD;
    return true;
}

bool protocol_try_send(const struct send_args *send)
{
    struct peer *peer = peer_at(send->peer);
    size_t length = data_size(&send->data);
    return may_go_at_once(peer, send, length) &&
           peer_send_eager(peer, &send->envelope, &send->data) && spend_credit(peer, length);
}

bool protocol_try_send_in_burst(const struct send_args *send)
{
    struct peer *peer = peer_at(send->peer);
    size_t length = data_size(&send->data);
    if (!peer->transport->send_in_burst || !data_is_contiguous(&send->data))
        return protocol_try_send(send);
    protocol_bursting = peer->transport;
    return may_go_at_once(peer, send, length) &&
           peer->transport->send_in_burst(
               peer->link, &(struct frame_header){ FRAME_EAGER, .envelope = send->envelope },
               data_bytes(&send->data), length) == 0 &&
           spend_credit(peer, length);
}

NOINLINE void protocol_send(struct p2p_request *req, const struct send_args *send)
{
    struct peer *peer = peer_at(send->peer);
    p2p_request_begin(req, send->data, send->envelope, false);
    gpu_transfer_begin(req);
    req->peer = send->peer;
    req->id = 0;
    req->length = data_size(&send->data);
    if (goes_eagerly(peer, send, req->length)) {
        spend_credit(peer, req->length);
        if (UNLIKELY(req->gpu_transfer))
            gpu_transfer_stage(req, req->length);
        peer_enqueue(peer, &req->outgoing, OUT_EAGER);
    } else {
        req->id = idmap_add(&awaiting, AWAITS_CTS, req);
        req->descriptor.length = 0;
        if (has_bulk_path(peer, req, req->length))
            peer->transport->offer(peer->link, &req->transfer, &req->descriptor);
        peer_enqueue(peer, &req->outgoing, OUT_RTS);
    }
    peer_flush(peer);
}

/* A receive meets its message */

static void repay_credit(int rank, size_t length)
{
    struct peer *peer = &peers[rank];
    peer->owed += length + UNEXPECTED_OVERHEAD;
    if (peer->owed <= peer_full_credit / 4 || peer->repayment.due != OUT_NOTHING)
        return;
    peer->repaying = (uint32_t)peer->owed;
    peer->owed = 0;
    peer_enqueue(peer_at(rank), &peer->repayment, OUT_CREDIT);
}

static inline void store(struct p2p_request *req, size_t offset, const void *payload, size_t length)
{
    if (UNLIKELY(req->gpu_transfer))
        gpu_transfer_write(req, payload, length);
    else
        data_unpack_on_host(&req->data, offset, payload, length);
}

static void take_eager(struct p2p_request *req, int rank, const void *payload, size_t length)
{
    size_t kept = min_size(length, data_size(&req->data));
    req->length = length;
    if (UNLIKELY(req->gpu_transfer))
        gpu_transfer_stage(req, kept);
    store(req, 0, payload, kept);
    p2p_request_complete(req);
    repay_credit(rank, length);
}

/* The transit's ticket is the sender's offer, and becomes the answer to it. */
static void clear(struct p2p_request *req)
{
    struct peer *peer = &peers[req->peer];
    struct bulk_descriptor offer = req->descriptor;
    req->descriptor.length = 0;
    req->how = req->agreed ? BULK_DECLINED : BULK_PULLED;
    if (req->agreed && offer.length && has_bulk_path(peer, req, req->agreed))
        req->how = peer->transport->accept(peer->link, &offer, &req->transfer, &req->descriptor);
    else if (req->gpu_transfer && req->agreed && peer->transport->shares_gpus)
        gpu_transfer_export(req);
    if (req->how == BULK_DECLINED)
        req->id = idmap_add(&awaiting, AWAITS_DATA, req);
    peer_enqueue(peer, &req->outgoing, OUT_CTS);
}

NOINLINE static void take_announced(struct p2p_request *req, int rank,
                                    const struct rendezvous_header *announcement)
{
    peer_at(rank);
    req->peer = rank;
    req->length = announcement->length;
    req->agreed = min_size(req->length, data_size(&req->data));
    req->moved = 0;
    req->id = 0;
    req->remote_id = announcement->id;
    req->descriptor = announcement->descriptor;
    if (UNLIKELY(req->gpu_transfer)) {
        gpu_transfer_stage(req, req->agreed);
        gpu_transfer_then(req, clear);
    } else {
        clear(req);
    }
}

void protocol_receive_matched(struct p2p_request *req, struct data data,
                              struct unexpected_message *unexpected)
{
    p2p_request_begin(req, data, unexpected->envelope, true);
    gpu_transfer_begin(req);
    req->match.is_waiting = false;
    if (unexpected->announced) {
        struct rendezvous_header announcement;
        memcpy(&announcement, unexpected->payload, sizeof announcement);
        take_announced(req, unexpected->peer, &announcement);
    } else {
        take_eager(req, unexpected->peer, unexpected->payload, unexpected->length);
    }
    peer_flush(&peers[unexpected->peer]);
    free(unexpected);
}

void protocol_receive(struct p2p_request *req, struct data data, struct envelope wanted)
{
    struct unexpected_message *unexpected = match_find_unexpected(&wanted);
    if (unexpected) {
        match_remove_unexpected(unexpected);
        protocol_receive_matched(req, data, unexpected);
    } else {
        p2p_request_begin(req, data, wanted, true);
        gpu_transfer_begin(req);
        match_post(&req->match);
    }
}

void protocol_cancel(struct p2p_request *req)
{
    if (req->is_receive && req->match.is_waiting) {
        match_withdraw(&req->match);
        req->request.cancelled = true;
        p2p_request_complete(req);
    } else if (!req->is_receive && idmap_find(&awaiting, req->id, AWAITS_CTS)) {
        peer_enqueue_note(req->peer,
                          (struct frame_header){ FRAME_CANCEL, .envelope = req->match.envelope },
                          req->id);
        peer_flush(&peers[req->peer]);
    }
}

/* Waiting in vain */

struct visit {
    p2p_request_visitor *visitor;
    void *context;
};

static void visit_receive(struct posted_receive *receive, void *visit)
{
    ((struct visit *)visit)
        ->visitor(CONTAINER_OF(receive, struct p2p_request, match),
                  ((struct visit *)visit)->context);
}

void protocol_each_unmatched(p2p_request_visitor *visitor, void *context)
{
    match_each_posted(visit_receive, &(struct visit){ visitor, context });
    for (uint32_t i = 0; i < awaiting.count; i++)
        if (awaiting.slots[i].kind == AWAITS_CTS)
            visitor(idmap_find(&awaiting, awaiting.slots[i].id, AWAITS_CTS), context);
}

/* Frames from peers. Each handler returns false if the frame is malformed. They only queue what
 * they send in reply, since a transport must not be entered from its own upcall. */

static bool read_handshake(const void *payload, size_t length, struct rendezvous_header *out)
{
    if (length < RENDEZVOUS_FIXED || length > RENDEZVOUS_FIXED + sizeof out->descriptor.bytes)
        return false;
    memcpy(out, payload, length);
    return length == RENDEZVOUS_FIXED + out->descriptor.length;
}

static void keep(int rank, const struct frame_header *header, size_t length, const void *payload,
                 size_t payload_length)
{
    struct unexpected_message *unexpected =
        alloc_resize(NULL, 1, sizeof *unexpected + payload_length);
    unexpected->envelope = header->envelope;
    unexpected->peer = rank;
    unexpected->length = length;
    unexpected->announced = header->kind == FRAME_RTS;
    if (payload_length)
        memcpy(unexpected->payload, payload, payload_length);
    match_add_unexpected(unexpected);
}

static struct p2p_request *take_receive(const struct envelope *envelope)
{
    struct posted_receive *posted = match_take_posted(envelope);
    if (!posted)
        return NULL;
    posted->envelope = *envelope;
    return CONTAINER_OF(posted, struct p2p_request, match);
}

static bool is_rank(int rank)
{
    return rank >= 0 && rank < peer_count;
}

/* A message has no wildcards. */
static bool is_sound(const struct envelope *envelope)
{
    return is_rank(envelope->source) && (envelope->tag >= 0 || envelope->context % SUBCONTEXTS);
}

static bool on_eager(int rank, const struct frame_header *header, const void *payload,
                     size_t length)
{
    if (!is_sound(&header->envelope))
        return false;
    struct p2p_request *req = take_receive(&header->envelope);
    if (req)
        take_eager(req, rank, payload, length);
    else
        keep(rank, header, length, payload, length);
    return true;
}

NOINLINE static bool on_announce(int rank, const struct frame_header *header, const void *payload,
                                 size_t length)
{
    struct rendezvous_header announcement;
    if (!is_sound(&header->envelope) || !read_handshake(payload, length, &announcement))
        return false;
    struct p2p_request *req = take_receive(&header->envelope);
    if (req)
        take_announced(req, rank, &announcement);
    else
        keep(rank, header, announcement.length, &announcement, sizeof announcement);
    return true;
}

static struct p2p_request *find_awaiting(int rank, uint32_t id, enum awaiting what)
{
    struct p2p_request *req = idmap_find(&awaiting, id, what);
    return req && req->peer == rank && req->outgoing.due == OUT_NOTHING ? req : NULL;
}

/* A program that has freed its request may reuse the buffer once the receiver says that it has the
 * data, and a fabric's library may hold on to it for longer. Without memory, that is risked. */
static void push_from_copy(struct p2p_request *req)
{
    void *copy = malloc(req->agreed);
    if (!(req->pushes_copy = copy))
        return;
    data_pack(&req->data, 0, copy, req->agreed);
    req->transfer.data = copy;
    req->transfer.gpu = NULL;
}

static void confirm_written(struct p2p_request *req)
{
    peer_enqueue(&peers[req->peer], &req->outgoing, OUT_FIN);
}

static void send_cleared(struct p2p_request *req)
{
    struct peer *peer = &peers[req->peer];
    if (req->how == BULK_POSTED) {
        if (UNLIKELY(req->request.abandoned) && peer->transport->pushes_late)
            push_from_copy(req);
        peer_enqueue(peer, &req->outgoing, OUT_PUSH);
    } else if (req->gpu_transfer && peer->transport->shares_gpus &&
               gpu_transfer_copy_to_peer(req)) {
        gpu_transfer_then(req, confirm_written);
    } else {
        if (req->gpu_transfer)
            gpu_transfer_stage(req, req->agreed);
        peer_enqueue(peer, &req->outgoing, OUT_DATA);
    }
}

NOINLINE static bool on_clear(int rank, const struct frame_header *header, const void *payload,
                              size_t length)
{
    struct rendezvous_header clearance;
    struct p2p_request *req = find_awaiting(rank, header->id, AWAITS_CTS);
    if (!req || !read_handshake(payload, length, &clearance) || clearance.length > req->length)
        return false;
    bool pushes = header->how == BULK_POSTED;
    if (pushes && !(req->descriptor.length && peers[rank].transport->push))
        return false;
    idmap_remove(&awaiting, req->id);
    req->id = 0;
    req->agreed = req->transfer.length = clearance.length;
    req->moved = 0;
    req->remote_id = clearance.id;
    req->descriptor = clearance.descriptor;
    req->how = pushes ? BULK_POSTED : BULK_DECLINED;
    if (header->how == BULK_PULLED || !req->agreed)
        p2p_request_complete(req);
    else if (UNLIKELY(req->gpu_transfer))
        gpu_transfer_then(req, send_cleared);
    else
        send_cleared(req);
    return true;
}

static bool fold(struct fused_reduction *fused, size_t offset, const void *payload, size_t length)
{
    if (!fused || fused->done != offset || ((uintptr_t)payload | length) % fused->unit)
        return false;
    fused->kernel(fused->out + offset, fused->own + offset, payload, length / fused->unit);
    fused->done += length;
    return true;
}

static bool on_data(int rank, const struct frame_header *header, const void *payload, size_t length)
{
    struct p2p_request *req = find_awaiting(rank, header->id, AWAITS_DATA);
    if (!req || length > req->agreed - req->moved)
        return false;
    if (!fold(req->fused, req->moved, payload, length))
        store(req, req->moved, payload, length);
    req->moved += length;
    if (req->moved == req->agreed) {
        idmap_remove(&awaiting, req->id);
        p2p_request_complete(req);
    }
    return true;
}

static bool on_written(int rank, const struct frame_header *header)
{
    struct p2p_request *req = find_awaiting(rank, header->id, AWAITS_DATA);
    if (!req || !req->gpu_transfer || !req->descriptor.length || req->moved)
        return false;
    idmap_remove(&awaiting, req->id);
    p2p_request_complete(req);
    return true;
}

/* If the announcement has gone, it has been matched, and its clearance is on the way. Or else it
 * was dropped with its context: only the sender can tell, by which answer comes first. */
NOINLINE static bool on_recall(int rank, const struct frame_header *header, const void *payload,
                               size_t length)
{
    struct rendezvous_header recall, announcement;
    if (!is_sound(&header->envelope) || !read_handshake(payload, length, &recall))
        return false;
    struct frame_header answer = { FRAME_CANCEL_ACK, .id = recall.id,
                                   .how = header->envelope.context };
    if (!match_context_is_open(header->envelope.context))
        peer_enqueue_note(rank, answer, 0);
    struct unexpected_message *unexpected = match_find_unexpected(&header->envelope);
    for (; unexpected; unexpected = match_next_unexpected(unexpected)) {
        if (!unexpected->announced || unexpected->peer != rank)
            continue;
        memcpy(&announcement, unexpected->payload, sizeof announcement);
        if (announcement.id == recall.id) {
            match_remove_unexpected(unexpected);
            free(unexpected);
            peer_enqueue_note(rank, answer, 0);
            break;
        }
    }
    return true;
}

NOINLINE static bool on_recalled(int rank, const struct frame_header *header)
{
    struct p2p_request *req = find_awaiting(rank, header->id, AWAITS_CTS);
    if (!req || req->match.envelope.context != header->how)
        return true; /* it was cleared first */
    idmap_remove(&awaiting, req->id);
    req->request.cancelled = true;
    p2p_request_complete(req);
    return true;
}

static bool dispatch(int rank, const struct frame_header *header, const void *payload,
                     size_t length)
{
    switch (header->kind) {
    case FRAME_EAGER:
        return on_eager(rank, header, payload, length);
    case FRAME_RTS:
        return on_announce(rank, header, payload, length);
    case FRAME_CTS:
        return on_clear(rank, header, payload, length);
    case FRAME_DATA:
        return on_data(rank, header, payload, length);
    case FRAME_FIN:
        return on_written(rank, header);
    case FRAME_CANCEL:
        return on_recall(rank, header, payload, length);
    case FRAME_CANCEL_ACK:
        return on_recalled(rank, header);
    case FRAME_FINALIZE_QUERY:
        finalize_query_on_question(rank, header->id);
        return true;
    case FRAME_FINALIZE_REPLY:
        peers[rank].answered = header->id;
        return true;
    case FRAME_CREDIT:
        peers[rank].credit += header->credit;
        return true;
    default:
        return false;
    }
}

FLATTEN static bool on_frame(int rank, const void *raw_header, const void *payload, size_t length)
{
    struct frame_header header;
    memcpy(&header, raw_header, sizeof header);
    if (!is_rank(rank) || !dispatch(rank, &header, payload, length))
        message_fatal("rank %d sent a malformed frame (kind %u)", rank, header.kind);
    return match_has_posted();
}

static void on_transfer_done(struct bulk_transfer *transfer)
{
    struct p2p_request *req = CONTAINER_OF(transfer, struct p2p_request, transfer);
    req->moved = req->agreed;
    if (UNLIKELY(req->pushes_copy))
        free(transfer->data);
    if (req->outgoing.due == OUT_NOTHING) /* or else send_due completes it */
        p2p_request_complete(req);
}

/* The program may have no need of a peer that only a question was meant for. */
static void on_failure(int rank, const char *why)
{
    if (!peers[rank].is_only_asked) {
        transport_set_note_loss(rank, why);
        return;
    }
    peer_drop_queue(&peers[rank]);
    peers[rank] = (struct peer){ .asked = UINT32_MAX };
}

int protocol_open(const struct pmi_job *job, struct cause *cause)
{
    peers_open(job->size);
    gpu_transfers_configure();
    struct transport_user upcalls = { .frame = on_frame,
                                      .transfer_done = on_transfer_done,
                                      .failed = on_failure };
    return transport_set_open(job, &upcalls, cause);
}

void protocol_close(void)
{
    protocol_bursting = NULL;
    transport_set_close();
    finalize_query_reset();
    match_reset();
    p2p_requests_close();
    idmap_free(&awaiting);
    peers_close();
}
