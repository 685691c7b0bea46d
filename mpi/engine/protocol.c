#include "mpi/engine/protocol.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "mpi/engine/finalize_query.h"
#include "mpi/engine/gpu_transfer.h"
#include "mpi/engine/peer.h"
#include "mpi/engine/transport_set.h"

/* What an unreceived message takes beyond its payload, with malloc's share. It costs credit too. */
enum { ARRIVAL_OVERHEAD = sizeof(struct arrival) + 24 };

/* What a request with an id is waiting for. */
enum awaiting { AWAITS_CLEARANCE = 1, AWAITS_DATA };

const struct transport *protocol_bursting;

static struct idmap awaiting;

/* Starting a send */

static bool goes_eagerly(const struct peer *peer, const struct send *send, size_t length)
{
    return length <= peer->transport->eager_limit && length + ARRIVAL_OVERHEAD <= peer->credit &&
           !send->synchronous;
}

static bool has_bulk_path(const struct peer *peer, struct transit *transit, size_t length)
{
    transit->pushes_copy = false;
    transit->transfer = (struct transfer){ .data = data_bytes(&transit->data), .length = length };
    return peer->transport->offer && data_is_contiguous(&transit->data) &&
           (!transit->ferry || ferry_pin(transit, peer->transport));
}

static inline bool may_go_at_once(const struct peer *peer, const struct send *send, size_t length)
{
    return !peer->queue.first && goes_eagerly(peer, send, length) && !data_gpu(&send->data);
}

static inline bool spend_credit(struct peer *peer, size_t length)
{
    peer->credit -= length + ARRIVAL_OVERHEAD;
    return true;
}

bool protocol_try_send(const struct send *send)
{
    struct peer *peer = peer_at(send->peer);
    size_t length = data_size(&send->data);
    return may_go_at_once(peer, send, length) &&
           peer_send_eager(peer, &send->envelope, &send->data) && spend_credit(peer, length);
}

bool protocol_try_send_in_burst(const struct send *send)
{
    struct peer *peer = peer_at(send->peer);
    size_t length = data_size(&send->data);
    if (!peer->transport->send_in_burst || !data_is_contiguous(&send->data))
        return protocol_try_send(send);
    protocol_bursting = peer->transport;
    return may_go_at_once(peer, send, length) &&
           peer->transport->send_in_burst(
               peer->link, &(struct header){ FRAME_EAGER, .envelope = send->envelope },
               data_bytes(&send->data), length) == 0 &&
           spend_credit(peer, length);
}

NOINLINE void protocol_send(struct transit *transit, const struct send *send)
{
    struct peer *peer = peer_at(send->peer);
    transit_begin(transit, send->data, send->envelope, false);
    ferry_begin(transit);
    transit->peer = send->peer;
    transit->id = 0;
    transit->length = data_size(&send->data);
    if (goes_eagerly(peer, send, transit->length)) {
        spend_credit(peer, transit->length);
        if (UNLIKELY(transit->ferry))
            ferry_stage(transit, transit->length);
        peer_enqueue(peer, &transit->outgoing, OUT_EAGER);
    } else {
        transit->id = idmap_add(&awaiting, AWAITS_CLEARANCE, transit);
        transit->ticket.length = 0;
        if (has_bulk_path(peer, transit, transit->length))
            peer->transport->offer(peer->link, &transit->transfer, &transit->ticket);
        peer_enqueue(peer, &transit->outgoing, OUT_ANNOUNCE);
    }
    peer_flush(peer);
}

/* A receive meets its message */

static void repay_credit(int rank, size_t length)
{
    struct peer *peer = &peers[rank];
    peer->owed += length + ARRIVAL_OVERHEAD;
    if (peer->owed <= peer_full_credit / 4 || peer->repayment.due != OUT_NOTHING)
        return;
    peer->repaying = (uint32_t)peer->owed;
    peer->owed = 0;
    peer_enqueue(peer_at(rank), &peer->repayment, OUT_CREDIT);
}

static inline void store(struct transit *transit, size_t offset, const void *payload, size_t length)
{
    if (UNLIKELY(transit->ferry))
        ferry_write(transit, payload, length);
    else
        data_unpack_on_host(&transit->data, offset, payload, length);
}

static void take_eager(struct transit *transit, int rank, const void *payload, size_t length)
{
    size_t kept = min_size(length, data_size(&transit->data));
    transit->length = length;
    if (UNLIKELY(transit->ferry))
        ferry_stage(transit, kept);
    store(transit, 0, payload, kept);
    transit_complete(transit);
    repay_credit(rank, length);
}

/* The transit's ticket is the sender's offer, and becomes the answer to it. */
static void clear(struct transit *transit)
{
    struct peer *peer = &peers[transit->peer];
    struct ticket offer = transit->ticket;
    transit->ticket.length = 0;
    transit->how = transit->agreed ? ACCEPT_DECLINED : ACCEPT_PULLED;
    if (transit->agreed && offer.length && has_bulk_path(peer, transit, transit->agreed))
        transit->how =
            peer->transport->accept(peer->link, &offer, &transit->transfer, &transit->ticket);
    else if (transit->ferry && transit->agreed && peer->transport->shares_gpus)
        ferry_export(transit);
    if (transit->how == ACCEPT_DECLINED)
        transit->id = idmap_add(&awaiting, AWAITS_DATA, transit);
    peer_enqueue(peer, &transit->outgoing, OUT_CLEAR);
}

NOINLINE static void take_announced(struct transit *transit, int rank,
                                    const struct handshake *announcement)
{
    peer_at(rank);
    transit->peer = rank;
    transit->length = announcement->length;
    transit->agreed = min_size(transit->length, data_size(&transit->data));
    transit->moved = 0;
    transit->id = 0;
    transit->remote_id = announcement->id;
    transit->ticket = announcement->ticket;
    if (UNLIKELY(transit->ferry)) {
        ferry_stage(transit, transit->agreed);
        ferry_then(transit, clear);
    } else {
        clear(transit);
    }
}

void protocol_receive_arrival(struct transit *transit, struct data data, struct arrival *arrival)
{
    transit_begin(transit, data, arrival->envelope, true);
    ferry_begin(transit);
    transit->match.is_waiting = false;
    if (arrival->announced) {
        struct handshake announcement;
        memcpy(&announcement, arrival->payload, sizeof announcement);
        take_announced(transit, arrival->peer, &announcement);
    } else {
        take_eager(transit, arrival->peer, arrival->payload, arrival->length);
    }
    peer_flush(&peers[arrival->peer]);
    free(arrival);
}

void protocol_receive(struct transit *transit, struct data data, struct envelope wanted)
{
    struct arrival *arrival = match_find_arrival(&wanted);
    if (arrival) {
        match_remove_arrival(arrival);
        protocol_receive_arrival(transit, data, arrival);
    } else {
        transit_begin(transit, data, wanted, true);
        ferry_begin(transit);
        match_post(&transit->match);
    }
}

void protocol_cancel(struct transit *transit)
{
    if (transit->is_receive && transit->match.is_waiting) {
        match_withdraw(&transit->match);
        transit->request.cancelled = true;
        transit_complete(transit);
    } else if (!transit->is_receive && idmap_find(&awaiting, transit->id, AWAITS_CLEARANCE)) {
        peer_enqueue_note(transit->peer,
                          (struct header){ FRAME_RECALL, .envelope = transit->match.envelope },
                          transit->id);
        peer_flush(&peers[transit->peer]);
    }
}

/* Waiting in vain */

struct visit {
    transit_visitor *visitor;
    void *context;
};

static void visit_receive(struct posted *receive, void *visit)
{
    ((struct visit *)visit)
        ->visitor(CONTAINER_OF(receive, struct transit, match), ((struct visit *)visit)->context);
}

void protocol_each_unmatched(transit_visitor *visitor, void *context)
{
    match_each_posted(visit_receive, &(struct visit){ visitor, context });
    for (uint32_t i = 0; i < awaiting.count; i++)
        if (awaiting.slots[i].kind == AWAITS_CLEARANCE)
            visitor(idmap_find(&awaiting, awaiting.slots[i].id, AWAITS_CLEARANCE), context);
}

/* Frames from peers. Each handler returns false if the frame is malformed. They only queue what
 * they send in reply, since a transport must not be entered from its own upcall. */

static bool read_handshake(const void *payload, size_t length, struct handshake *out)
{
    if (length < HANDSHAKE_FIXED || length > HANDSHAKE_FIXED + sizeof out->ticket.bytes)
        return false;
    memcpy(out, payload, length);
    return length == HANDSHAKE_FIXED + out->ticket.length;
}

static void keep(int rank, const struct header *header, size_t length, const void *payload,
                 size_t payload_length)
{
    struct arrival *arrival = alloc_resize(NULL, 1, sizeof *arrival + payload_length);
    arrival->envelope = header->envelope;
    arrival->peer = rank;
    arrival->length = length;
    arrival->announced = header->kind == FRAME_ANNOUNCE;
    if (payload_length)
        memcpy(arrival->payload, payload, payload_length);
    match_keep(arrival);
}

static struct transit *take_receive(const struct envelope *envelope)
{
    struct posted *posted = match_take_posted(envelope);
    if (!posted)
        return NULL;
    posted->envelope = *envelope;
    return CONTAINER_OF(posted, struct transit, match);
}

static bool is_rank(int rank)
{
    return rank >= 0 && rank < peer_count;
}

/* A message has no wildcards. */
static bool is_sound(const struct envelope *envelope)
{
    return is_rank(envelope->source) && (envelope->tag >= 0 || envelope->context % LANES);
}

static bool on_eager(int rank, const struct header *header, const void *payload, size_t length)
{
    if (!is_sound(&header->envelope))
        return false;
    struct transit *transit = take_receive(&header->envelope);
    if (transit)
        take_eager(transit, rank, payload, length);
    else
        keep(rank, header, length, payload, length);
    return true;
}

NOINLINE static bool on_announce(int rank, const struct header *header, const void *payload,
                                 size_t length)
{
    struct handshake announcement;
    if (!is_sound(&header->envelope) || !read_handshake(payload, length, &announcement))
        return false;
    struct transit *transit = take_receive(&header->envelope);
    if (transit)
        take_announced(transit, rank, &announcement);
    else
        keep(rank, header, announcement.length, &announcement, sizeof announcement);
    return true;
}

static struct transit *find_awaiting(int rank, uint32_t id, enum awaiting what)
{
    struct transit *transit = idmap_find(&awaiting, id, what);
    return transit && transit->peer == rank && transit->outgoing.due == OUT_NOTHING ? transit
                                                                                    : NULL;
}

/* A program that has freed its request may reuse the buffer once the receiver says that it has the
 * data, and a fabric's library may hold on to it for longer. Without memory, that is risked. */
static void push_from_copy(struct transit *transit)
{
    void *copy = malloc(transit->agreed);
    if (!(transit->pushes_copy = copy))
        return;
    data_pack(&transit->data, 0, copy, transit->agreed);
    transit->transfer.data = copy;
    transit->transfer.gpu = NULL;
}

static void confirm_written(struct transit *transit)
{
    peer_enqueue(&peers[transit->peer], &transit->outgoing, OUT_WRITTEN);
}

static void send_cleared(struct transit *transit)
{
    struct peer *peer = &peers[transit->peer];
    if (transit->how == ACCEPT_POSTED) {
        if (UNLIKELY(transit->request.abandoned) && peer->transport->pushes_late)
            push_from_copy(transit);
        peer_enqueue(peer, &transit->outgoing, OUT_PUSH);
    } else if (transit->ferry && peer->transport->shares_gpus && ferry_copy_to_peer(transit)) {
        ferry_then(transit, confirm_written);
    } else {
        if (transit->ferry)
            ferry_stage(transit, transit->agreed);
        peer_enqueue(peer, &transit->outgoing, OUT_DATA);
    }
}

NOINLINE static bool on_clear(int rank, const struct header *header, const void *payload,
                              size_t length)
{
    struct handshake clearance;
    struct transit *transit = find_awaiting(rank, header->id, AWAITS_CLEARANCE);
    if (!transit || !read_handshake(payload, length, &clearance) ||
        clearance.length > transit->length)
        return false;
    bool pushes = header->how == ACCEPT_POSTED;
    if (pushes && !(transit->ticket.length && peers[rank].transport->push))
        return false;
    idmap_remove(&awaiting, transit->id);
    transit->id = 0;
    transit->agreed = transit->transfer.length = clearance.length;
    transit->moved = 0;
    transit->remote_id = clearance.id;
    transit->ticket = clearance.ticket;
    transit->how = pushes ? ACCEPT_POSTED : ACCEPT_DECLINED;
    if (header->how == ACCEPT_PULLED || !transit->agreed)
        transit_complete(transit);
    else if (UNLIKELY(transit->ferry))
        ferry_then(transit, send_cleared);
    else
        send_cleared(transit);
    return true;
}

static bool fold(struct folding *folding, size_t offset, const void *payload, size_t length)
{
    if (!folding || folding->done != offset || ((uintptr_t)payload | length) % folding->unit)
        return false;
    folding->kernel(folding->out + offset, folding->own + offset, payload, length / folding->unit);
    folding->done += length;
    return true;
}

static bool on_data(int rank, const struct header *header, const void *payload, size_t length)
{
    struct transit *transit = find_awaiting(rank, header->id, AWAITS_DATA);
    if (!transit || length > transit->agreed - transit->moved)
        return false;
    if (!fold(transit->folding, transit->moved, payload, length))
        store(transit, transit->moved, payload, length);
    transit->moved += length;
    if (transit->moved == transit->agreed) {
        idmap_remove(&awaiting, transit->id);
        transit_complete(transit);
    }
    return true;
}

static bool on_written(int rank, const struct header *header)
{
    struct transit *transit = find_awaiting(rank, header->id, AWAITS_DATA);
    if (!transit || !transit->ferry || !transit->ticket.length || transit->moved)
        return false;
    idmap_remove(&awaiting, transit->id);
    transit_complete(transit);
    return true;
}

/* If the announcement has gone, it has been matched, and its clearance is on the way. Or else it
 * was dropped with its context: only the sender can tell, by which answer comes first. */
NOINLINE static bool on_recall(int rank, const struct header *header, const void *payload,
                               size_t length)
{
    struct handshake recall, announcement;
    if (!is_sound(&header->envelope) || !read_handshake(payload, length, &recall))
        return false;
    struct header answer = { FRAME_RECALLED, .id = recall.id, .how = header->envelope.context };
    if (!match_is_open(header->envelope.context))
        peer_enqueue_note(rank, answer, 0);
    struct arrival *arrival = match_find_arrival(&header->envelope);
    for (; arrival; arrival = match_next_arrival(arrival)) {
        if (!arrival->announced || arrival->peer != rank)
            continue;
        memcpy(&announcement, arrival->payload, sizeof announcement);
        if (announcement.id == recall.id) {
            match_remove_arrival(arrival);
            free(arrival);
            peer_enqueue_note(rank, answer, 0);
            break;
        }
    }
    return true;
}

NOINLINE static bool on_recalled(int rank, const struct header *header)
{
    struct transit *transit = find_awaiting(rank, header->id, AWAITS_CLEARANCE);
    if (!transit || transit->match.envelope.context != header->how)
        return true; /* it was cleared first */
    idmap_remove(&awaiting, transit->id);
    transit->request.cancelled = true;
    transit_complete(transit);
    return true;
}

static bool dispatch(int rank, const struct header *header, const void *payload, size_t length)
{
    switch (header->kind) {
    case FRAME_EAGER:
        return on_eager(rank, header, payload, length);
    case FRAME_ANNOUNCE:
        return on_announce(rank, header, payload, length);
    case FRAME_CLEAR:
        return on_clear(rank, header, payload, length);
    case FRAME_DATA:
        return on_data(rank, header, payload, length);
    case FRAME_WRITTEN:
        return on_written(rank, header);
    case FRAME_RECALL:
        return on_recall(rank, header, payload, length);
    case FRAME_RECALLED:
        return on_recalled(rank, header);
    case FRAME_QUESTION:
        leaving_on_question(rank, header->id);
        return true;
    case FRAME_LEAVING:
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
    struct header header;
    memcpy(&header, raw_header, sizeof header);
    if (!is_rank(rank) || !dispatch(rank, &header, payload, length))
        message_fatal("rank %d sent a malformed frame (kind %u)", rank, header.kind);
    return match_has_posted();
}

static void on_transfer_done(struct transfer *transfer)
{
    struct transit *transit = CONTAINER_OF(transfer, struct transit, transfer);
    transit->moved = transit->agreed;
    if (UNLIKELY(transit->pushes_copy))
        free(transfer->data);
    if (transit->outgoing.due == OUT_NOTHING) /* or else send_due completes it */
        transit_complete(transit);
}

/* The program may have no need of a peer that only a question was meant for. */
static void on_failure(int rank, const char *why)
{
    if (!peers[rank].is_only_asked) {
        transports_note_loss(rank, why);
        return;
    }
    peer_drop_queue(&peers[rank]);
    peers[rank] = (struct peer){ .asked = UINT32_MAX };
}

int protocol_open(const struct pmi_job *job, struct cause *cause)
{
    peers_open(job->size);
    ferries_configure();
    struct transport_user upcalls = { .frame = on_frame,
                                      .transfer_done = on_transfer_done,
                                      .failed = on_failure };
    return transports_open(job, &upcalls, cause);
}

void protocol_close(void)
{
    protocol_bursting = NULL;
    transports_close();
    leaving_reset();
    match_reset();
    transits_close();
    idmap_free(&awaiting);
    peers_close();
}
