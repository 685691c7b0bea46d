/* rendezvous.c - the steps of the rendezvous protocol, in the order in which they happen. */
#include "mpi/engine/rendezvous.h"

#include <stdlib.h>
#include <string.h>

#include "mpi/engine/gpu_transfer.h"

/* Several DATA frames in flight let the sender and the receiver copy at the same time, but each
 * must be long enough to be worth a frame, which costs more between hosts. */
enum { FRAGMENTS_WANTED = 8, SHORTEST_LOCAL_FRAGMENT = 8 << 10, SHORTEST_FRAGMENT = 32 << 10 };

enum {
    /* A sender that goes straight on to wait for its send is soon polling. The longer the message,
     * the more a needless pull would lose, and so the longer the receiver waits to see. */
    PULL_DELAY_NS = 20000,
    PULL_BYTES_PER_DELAY_NS = 8,
    /* One poll copies no more, so that other messages and threads are not held up. */
    PULL_SIZE = 512 << 10,
};

/* The kinds in the engine's map. A send has an id until its CTS comes, and a receive has one while
 * DATA frames or a FIN are to come. */
enum { SEND_ID = 1, RECEIVE_ID };

static struct idmap *ids_of(const struct p2p_request *req)
{
    return &req->request.engine->rendezvous;
}

/* Returns the request that a frame names, or NULL unless it is waiting for that from this peer. */
static struct p2p_request *find_request(const struct peer *peer, uint32_t id, enum p2p_state state)
{
    struct p2p_request *req =
        idmap_find(&peer->engine->rendezvous, id, state == P2P_AWAITING_CTS ? SEND_ID : RECEIVE_ID);
    return req && req->peer == peer && req->state == state ? req : NULL;
}

static void await_gpu(struct p2p_request *req, p2p_request_step *next)
{
    req->state = P2P_AWAITING_GPU;
    gpu_transfer_then(req, next);
}

/* Describes this end of a bulk transfer, and returns whether the transport can take it. */
static bool prepare_bulk(struct p2p_request *req, size_t length)
{
    req->pushes_copy = false;
    req->transfer = (struct bulk_transfer){ .data = data_bytes(&req->data), .length = length };
    return req->peer->ops->bulk.offer && data_is_contiguous(&req->data) &&
           (!req->gpu_transfer || gpu_transfer_pin(req));
}

static bool send_rts_or_cts(const struct p2p_request *req, struct frame_header header,
                            size_t length)
{
    struct rendezvous_payload payload = { length, req->id, req->descriptor };
    return peer_send(req->peer, &header, &payload, RENDEZVOUS_FIXED + payload.descriptor.length);
}

bool rendezvous_read_payload(const void *payload, size_t length, struct rendezvous_payload *out)
{
    if (length < RENDEZVOUS_FIXED || length > RENDEZVOUS_FIXED + sizeof out->descriptor.bytes)
        return false;
    memcpy(out, payload, length);
    return length == RENDEZVOUS_FIXED + out->descriptor.length;
}

/* 1. The sender sends the RTS. */

static bool send_rts(struct peer *peer, struct queued_frame *queued)
{
    struct p2p_request *req = p2p_request_of_queued(queued);
    ASSERT(req->state == P2P_RTS_QUEUED);
    struct frame_header header = { req->is_bufferable ? FRAME_BUFFERABLE_RTS : FRAME_RTS,
                                   .envelope = req->match.envelope };
    if (!send_rts_or_cts(req, header, req->length))
        return false;
    peer_dequeue(peer, queued);
    req->state = P2P_AWAITING_CTS;
    return true;
}

static void prepare_rts(struct p2p_request *req)
{
    req->id = idmap_add(ids_of(req), SEND_ID, req);
    req->descriptor.length = 0;
    engine_counts.rendezvous_sends++;
    engine_counts.credit_shortages += req->is_bufferable;
}

void rendezvous_start_send(struct p2p_request *req, bool blocks)
{
    prepare_rts(req);
    bool prefers_frames = req->is_bufferable || (blocks && req->peer->ops->pull.copy);
    if (!prefers_frames && prepare_bulk(req, req->length))
        req->peer->ops->bulk.offer(req->peer->link, &req->transfer, &req->descriptor);
    p2p_request_enqueue(req, P2P_RTS_QUEUED, send_rts);
}

void rendezvous_replace_eager(struct p2p_request *req)
{
    prepare_rts(req);
    req->state = P2P_RTS_QUEUED;
    req->queued.send = send_rts;
}

/* 2. The receiver has matched the RTS, and sends the CTS. */

static bool send_cts(struct peer *peer, struct queued_frame *queued)
{
    struct p2p_request *req = p2p_request_of_queued(queued);
    ASSERT(req->state == P2P_CTS_QUEUED);
    struct frame_header header = { FRAME_CTS, .request = req->remote_id,
                                   .result = req->bulk_result };
    if (!send_rts_or_cts(req, header, req->accepted))
        return false;
    peer_dequeue(peer, queued);
    /* A posted transfer is over already only if a faulty peer has pushed it without waiting. */
    if (req->bulk_result == BULK_PULLED || req->transferred == req->accepted)
        p2p_request_complete(req);
    else
        req->state = req->bulk_result == BULK_POSTED ? P2P_AWAITING_BULK : P2P_AWAITING_DATA;
    return true;
}

/* Chooses how the data will move. The request's descriptor holds the sender's offer on entry, and
 * our answer to it on return. */
static void queue_cts(struct p2p_request *req)
{
    struct peer *peer = req->peer;
    struct bulk_descriptor offer = req->descriptor;
    req->descriptor.length = 0;
    req->bulk_result = req->accepted ? BULK_DECLINED : BULK_PULLED;
    if (req->accepted && offer.length && peer->ops->bulk.accept && prepare_bulk(req, req->accepted))
        req->bulk_result =
            peer->ops->bulk.accept(peer->link, &offer, &req->transfer, &req->descriptor);
    else if (req->gpu_transfer && req->accepted && peer->ops->is_local)
        gpu_transfer_export(req);
    peer->engine->work_in_flight += req->bulk_result == BULK_POSTED;
    if (req->bulk_result == BULK_DECLINED)
        req->id = idmap_add(ids_of(req), RECEIVE_ID, req);
    p2p_request_enqueue(req, P2P_CTS_QUEUED, send_cts);
}

static bool is_worth_pulling(const struct p2p_request *req)
{
    const struct peer *peer = req->peer;
    return peer->ops->pull.copy && req->descriptor.length && req->accepted &&
           data_is_contiguous(&req->data) && !peer->engine->is_finalizing &&
           !peer->ops->pull.sender_is_polling(peer->link);
}

/* Returns false if frames must carry the data, or had better. */
static bool pull_some(struct p2p_request *req, bool may_delay)
{
    if (!req->transferred && !is_worth_pulling(req))
        return false;
    if (may_delay && !req->transferred && now_ns() < req->pull_at)
        return true;
    size_t offset = req->transferred, length = min_size(req->accepted - offset, PULL_SIZE);
    if (!req->peer->ops->pull.copy(req->peer->link, &req->descriptor, offset,
                                   data_address(data_bytes(&req->data), (MPI_Aint)offset), length))
        return false;
    req->transferred += length;
    return true;
}

void rendezvous_pull(struct engine *engine, bool may_delay)
{
    struct p2p_request *req = CONTAINER_OF(engine->pulls.first, struct p2p_request, queued.node);
    ASSERT(req->state == P2P_PULLING);
    bool is_pulling = pull_some(req, may_delay);
    if (is_pulling && req->transferred < req->accepted)
        return;
    list_remove(&engine->pulls, &req->queued.node);
    if (is_pulling) {
        engine_counts.pulls++;
        req->descriptor.length = 0;
        req->bulk_result = BULK_PULLED;
        p2p_request_enqueue(req, P2P_CTS_QUEUED, send_cts);
    } else {
        req->transferred = 0;
        queue_cts(req);
    }
}

void rendezvous_start_receive(struct p2p_request *req, struct peer *peer,
                              const struct rendezvous_payload *rts)
{
    req->peer = peer_get_connected(peer->engine, peer->index);
    req->length = rts->length;
    req->accepted = min_size(req->length, data_size(&req->data));
    req->transferred = 0;
    req->id = 0;
    req->remote_id = rts->request;
    req->descriptor = rts->descriptor;
    if (UNLIKELY(req->gpu_transfer)) {
        gpu_transfer_stage(req, req->accepted);
        await_gpu(req, queue_cts); /* the program's kernels may still be using the buffer */
    } else if (is_worth_pulling(req)) {
        /* The copy is left to a poll, so that MPI_Irecv returns at once. */
        req->state = P2P_PULLING;
        req->pull_at = now_ns() + PULL_DELAY_NS +
                       (int64_t)min_size(req->accepted, PULL_SIZE) / PULL_BYTES_PER_DELAY_NS;
        list_append(&peer->engine->pulls, &req->queued.node);
    } else {
        queue_cts(req);
    }
}

/* 3. The sender has the CTS, and sends the data in one of three ways. */

static bool send_fragment(struct peer *peer, struct queued_frame *queued)
{
    struct p2p_request *req = p2p_request_of_queued(queued);
    ASSERT(req->state == P2P_DATA_QUEUED && req->transferred < req->accepted);
    size_t length = round_up(req->accepted / FRAGMENTS_WANTED + 1,
                             peer->ops->is_local ? SHORTEST_LOCAL_FRAGMENT : SHORTEST_FRAGMENT);
    length = min_size(length, peer->ops->frames.max_payload);
    length = min_size(length, req->accepted - req->transferred);
    struct frame_header header = { FRAME_DATA, .request = req->remote_id };
    if (!p2p_request_send_range(req, &header, req->transferred, &length))
        return false;
    req->transferred += length;
    if (req->transferred == req->accepted) {
        peer_dequeue(peer, queued);
        p2p_request_complete(req);
    }
    return true;
}

static bool send_bulk(struct peer *peer, struct queued_frame *queued)
{
    struct p2p_request *req = p2p_request_of_queued(queued);
    ASSERT(req->state == P2P_PUSH_QUEUED);
    if (peer->ops->bulk.push(peer->link, &req->descriptor, &req->transfer) != 0)
        return false;
    peer->engine->work_in_flight++;
    peer_dequeue(peer, queued);
    if (req->transferred == req->accepted) /* transfer_done came inside the push */
        p2p_request_complete(req);
    else
        req->state = P2P_AWAITING_BULK;
    return true;
}

static bool send_fin(struct peer *peer, struct queued_frame *queued)
{
    struct p2p_request *req = p2p_request_of_queued(queued);
    ASSERT(req->state == P2P_FIN_QUEUED);
    if (!peer_send(peer, &(struct frame_header){ FRAME_FIN, .request = req->remote_id }, NULL, 0))
        return false;
    peer_dequeue(peer, queued);
    p2p_request_complete(req);
    return true;
}

static void queue_fin(struct p2p_request *req)
{
    p2p_request_enqueue(req, P2P_FIN_QUEUED, send_fin);
}

/* A program that has freed its request may reuse the buffer as soon as the receiver says that the
 * data has arrived, but a fabric's library may use the buffer for longer. So such a send pushes
 * from a copy. If there is no memory for one, it pushes from the buffer after all. */
static void push_from_copy(struct p2p_request *req)
{
    void *copy = malloc(req->accepted);
    if (!(req->pushes_copy = copy))
        return;
    data_pack(&req->data, 0, copy, req->accepted);
    req->transfer.data = copy;
    req->transfer.gpu = NULL;
}

static void queue_data(struct p2p_request *req)
{
    const struct transport_ops *ops = req->peer->ops;
    if (req->bulk_result == BULK_POSTED) {
        if (UNLIKELY(req->request.abandoned) && ops->bulk.completes_late)
            push_from_copy(req);
        p2p_request_enqueue(req, P2P_PUSH_QUEUED, send_bulk);
    } else if (req->gpu_transfer && ops->is_local && gpu_transfer_copy_to_peer(req)) {
        await_gpu(req, queue_fin);
    } else {
        if (req->gpu_transfer)
            gpu_transfer_stage(req, req->accepted);
        p2p_request_enqueue(req, P2P_DATA_QUEUED, send_fragment);
    }
}

bool rendezvous_on_cts(struct peer *peer, struct frame_header header, const void *payload,
                       size_t length)
{
    struct rendezvous_payload cts;
    struct p2p_request *req = find_request(peer, header.request, P2P_AWAITING_CTS);
    if (!req || !rendezvous_read_payload(payload, length, &cts) || cts.length > req->length)
        return false;
    bool wants_push = header.result == BULK_POSTED;
    bool has_offered = req->descriptor.length;
    if (wants_push && !(has_offered && peer->ops->bulk.push))
        return false;
    idmap_remove(ids_of(req), req->id);
    req->accepted = req->transfer.length = cts.length;
    req->transferred = 0;
    req->remote_id = cts.request;
    req->descriptor = cts.descriptor;
    req->bulk_result = wants_push ? BULK_POSTED : BULK_DECLINED;
    if (header.result == BULK_PULLED || !req->accepted)
        p2p_request_complete(req);
    else if (UNLIKELY(req->gpu_transfer))
        await_gpu(req, queue_data); /* the program's kernels may still be filling the buffer */
    else
        queue_data(req);
    return true;
}

/* 4. The data arrives. */

/* Returns false if the fragment must be stored instead. Once one has been, all the rest are. */
static bool reduce_fragment(struct fused_reduction *fused, size_t offset, const void *payload,
                            size_t length)
{
    if (!fused || fused->done != offset || ((uintptr_t)payload | length) % fused->unit)
        return false;
    fused->kernel(fused->out + offset, fused->own + offset, payload, length / fused->unit);
    fused->done += length;
    return true;
}

bool rendezvous_on_data(struct peer *peer, uint32_t id, const void *payload, size_t length)
{
    struct p2p_request *req = find_request(peer, id, P2P_AWAITING_DATA);
    if (!req || length > req->accepted - req->transferred)
        return false;
    if (!reduce_fragment(req->fused, req->transferred, payload, length))
        p2p_request_store(req, req->transferred, payload, length);
    req->transferred += length;
    if (req->transferred == req->accepted) {
        idmap_remove(ids_of(req), req->id);
        p2p_request_complete(req);
    }
    return true;
}

bool rendezvous_on_fin(struct peer *peer, uint32_t id)
{
    struct p2p_request *req = find_request(peer, id, P2P_AWAITING_DATA);
    bool has_exported = req && req->gpu_transfer && req->descriptor.length;
    if (!has_exported || req->transferred)
        return false;
    idmap_remove(ids_of(req), req->id);
    p2p_request_complete(req);
    return true;
}

/* This runs at both ends of a bulk transfer. A request that is still in its peer's queue is
 * completed by send_cts or send_bulk, when it leaves that. */
void rendezvous_on_transfer_done(struct transport_user *user, struct bulk_transfer *transfer)
{
    struct p2p_request *req = CONTAINER_OF(transfer, struct p2p_request, transfer);
    ASSERT(req->state == P2P_AWAITING_BULK ||
           req->state == (req->is_receive ? P2P_CTS_QUEUED : P2P_PUSH_QUEUED));
    engine_of_user(user)->work_in_flight--;
    req->transferred = req->accepted;
    if (UNLIKELY(req->pushes_copy))
        free(transfer->data);
    if (req->state == P2P_AWAITING_BULK)
        p2p_request_complete(req);
}

/* Cancelling a send */

void rendezvous_cancel(struct p2p_request *req)
{
    struct frame_header header = { FRAME_CANCEL, .envelope = req->match.envelope };
    peer_enqueue_control(req->peer, header, req->id);
    peer_flush(req->peer);
}

/* After a CTS, the id may be free or may name a later send. The context tells that one apart. */
void rendezvous_on_cancel_ack(struct peer *peer, uint32_t id, uint32_t context)
{
    struct p2p_request *req = find_request(peer, id, P2P_AWAITING_CTS);
    if (!req || req->match.envelope.context != context)
        return;
    idmap_remove(ids_of(req), req->id);
    req->request.cancelled = true;
    p2p_request_complete(req);
}

void rendezvous_each_unmatched_send(struct engine *engine, p2p_request_visitor *visitor,
                                    void *context)
{
    for (uint32_t i = 0; i < engine->rendezvous.count; i++)
        if (engine->rendezvous.slots[i].kind == SEND_ID)
            visitor(engine->rendezvous.slots[i].object, context);
}
