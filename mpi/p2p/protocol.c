#include "mpi/p2p/protocol.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "mpi/gpu/ferry.h"
#include "mpi/p2p/transports.h"

/* A pipeline wants several pieces in flight, each long enough to be worth a frame. */
enum { PIECES_WANTED = 8, SHORTEST_PIECE = 8 << 10 };

/* What an unreceived message takes beyond its payload, with malloc's share. It costs credit too. */
enum { ARRIVAL_OVERHEAD = sizeof(struct arrival) + 24 };

enum frame_kind {
    FRAME_EAGER = 1,
    FRAME_ANNOUNCE,
    FRAME_CLEAR,
    FRAME_DATA,
    FRAME_CREDIT,
    FRAME_RECALL,   /* of an announcement, which it repeats */
    FRAME_RECALLED, /* in place of a clearance */
    FRAME_QUESTION, /* whether the peer is leaving MPI */
    FRAME_LEAVING,  /* the answer, which waits until it is true */
    FRAME_WRITTEN,  /* in place of data, which the sender has copied into the receiver's GPU */
};

struct header {
    uint32_t kind;
    union {
        struct envelope envelope; /* eager, announce, recall */
        struct {
            uint32_t id;  /* clear, data, recalled, written: the destination's request;
                           * question, leaving: the number of the question */
            uint32_t how; /* clear: an accept_result; recalled: the message's context */
        };
        uint32_t credit;
    };
};

/* The payload of an announcement and of its clearance. The ticket's unused end is not sent. */
struct handshake {
    uint64_t length;
    uint32_t id; /* the request at the frame's origin */
    struct ticket ticket;
};

#define HANDSHAKE_FIXED offsetof(struct handshake, ticket.bytes)

_Static_assert(sizeof(struct header) == TRANSPORT_HEADER_SIZE, "a header fills its space");

/* A frame that belongs to no request. */
struct note {
    struct outgoing outgoing;
    struct header header;
    struct handshake handshake;
};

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

/* What a request with an id is waiting for. */
enum awaiting { AWAITS_CLEARANCE = 1, AWAITS_DATA };

const struct transport *protocol_bursting;

static struct peer *peers;
static int peer_count;
static size_t credit_per_peer;
static struct list backlog;
static bool is_leaving;
static struct idmap awaiting;
static char packed[TRANSPORT_MAX_FRAME];

COLD static void connect_peer(int rank)
{
    struct peer *peer = &peers[rank];
    peer->transport = transports_choose(rank);
    peer->link = peer->transport->connect(rank);
    peer->credit = credit_per_peer;
}

static struct peer *peer_at(int rank)
{
    if (UNLIKELY(!peers[rank].transport))
        connect_peer(rank);
    return &peers[rank];
}

static void enqueue(struct peer *peer, struct outgoing *outgoing, int due)
{
    if (!peer->queue.first)
        list_append(&backlog, &peer->in_backlog);
    outgoing->due = due;
    peer->is_only_asked = false;
    list_append(&peer->queue, &outgoing->node);
}

APART static void enqueue_note(int rank, struct header header, uint32_t id)
{
    struct note *note = alloc_zeroed(1, sizeof *note);
    note->header = header;
    note->handshake.id = id;
    enqueue(peer_at(rank), &note->outgoing, OUT_NOTE);
}

static inline void complete(struct transit *transit)
{
    if (UNLIKELY(transit->ferry))
        ferry_finish(transit);
    else
        request_complete(&transit->request);
}

/* Sending frames */

static bool send_staged(struct peer *peer, const struct header *header, struct transit *transit,
                        size_t offset, size_t *length)
{
    const char *payload = ferry_read(transit, offset, length);
    return payload && peer->transport->send(peer->link, header, payload, *length) == 0;
}

static bool send_part(struct peer *peer, const struct header *header, const struct data *data,
                      size_t offset, size_t length)
{
    const char *payload = packed;
    if (data_is_contiguous(data))
        payload = address_at(data_bytes(data), (MPI_Aint)offset);
    else if (!peer->has_taken) /* once it has, the program may be done with its buffer */
        data_pack_on_host(data, offset, packed, length);
    int rc = peer->transport->send(peer->link, header, payload, length);
    peer->has_taken = rc == -EINPROGRESS;
    return rc == 0;
}

static bool send_eager(struct peer *peer, const struct envelope *envelope, const struct data *data)
{
    struct header header = { FRAME_EAGER, .envelope = *envelope };
    return send_part(peer, &header, data, 0, data_size(data));
}

static bool send_handshake(struct peer *peer, const struct header *header,
                           const struct transit *transit, size_t length)
{
    struct handshake handshake = { length, transit->id, transit->ticket };
    return peer->transport->send(peer->link, header, &handshake,
                                 HANDSHAKE_FIXED + handshake.ticket.length) == 0;
}

static bool send_piece(struct peer *peer, struct transit *transit)
{
    size_t piece = round_up(transit->agreed / PIECES_WANTED + 1, SHORTEST_PIECE);
    piece = min_size(min_size(piece, peer->transport->max_frame), transit->agreed - transit->moved);
    struct header header = { FRAME_DATA, .id = transit->remote_id };
    if (transit->ferry ? !send_staged(peer, &header, transit, transit->moved, &piece)
                       : !send_part(peer, &header, &transit->data, transit->moved, piece))
        return false;
    transit->moved += piece;
    return true;
}

static void dequeue(struct peer *peer, struct outgoing *outgoing)
{
    outgoing->due = OUT_NOTHING;
    list_remove(&peer->queue, &outgoing->node);
    if (!peer->queue.first)
        list_remove(&backlog, &peer->in_backlog);
}

static bool send_note(struct peer *peer, struct note *note)
{
    if (peer->transport->send(peer->link, &note->header, &note->handshake, HANDSHAKE_FIXED) != 0)
        return false;
    peer->is_only_asked = false;
    dequeue(peer, &note->outgoing);
    free(note);
    return true;
}

/* Sends the frame that is due. Returns false if the transport is busy. */
static bool send_due(struct peer *peer, struct outgoing *outgoing)
{
    struct transit *transit = CONTAINER_OF(outgoing, struct transit, outgoing); /* usually */
    bool sent = false, completes = false;
    switch (outgoing->due) {
    case OUT_EAGER:
        completes = sent =
            transit->ferry
                ? send_staged(peer,
                              &(struct header){ FRAME_EAGER, .envelope = transit->match.envelope },
                              transit, 0, &transit->length)
                : send_eager(peer, &transit->match.envelope, &transit->data);
        break;
    case OUT_ANNOUNCE:
        sent = send_handshake(
            peer, &(struct header){ FRAME_ANNOUNCE, .envelope = transit->match.envelope }, transit,
            transit->length);
        break;
    case OUT_CLEAR:
        sent = send_handshake(
            peer, &(struct header){ FRAME_CLEAR, .id = transit->remote_id, .how = transit->how },
            transit, transit->agreed);
        /* A transport may have sent this, and had the data, while it was still answering "busy". */
        completes = sent && (transit->how == ACCEPT_PULLED || transit->moved == transit->agreed);
        break;
    case OUT_DATA:
        completes = sent = send_piece(peer, transit);
        if (transit->moved < transit->agreed)
            return sent;
        break;
    case OUT_PUSH:
        sent = peer->transport->push(peer->link, &transit->ticket, &transit->transfer) == 0;
        completes = sent && transit->moved == transit->agreed;
        break;
    case OUT_WRITTEN:
        completes = sent =
            peer->transport->send(peer->link,
                                  &(struct header){ FRAME_WRITTEN, .id = transit->remote_id }, NULL,
                                  0) == 0;
        break;
    case OUT_NOTE:
        return send_note(peer, CONTAINER_OF(outgoing, struct note, outgoing));
    default:
        sent = peer->transport->send(peer->link,
                                     &(struct header){ FRAME_CREDIT, .credit = peer->repaying },
                                     NULL, 0) == 0;
    }
    if (sent)
        dequeue(peer, outgoing);
    if (completes)
        complete(transit);
    return sent;
}

APART static bool flush_peer(struct peer *peer)
{
    bool moved = false;
    while (peer->queue.first &&
           send_due(peer, CONTAINER_OF(peer->queue.first, struct outgoing, node)))
        moved = true;
    return moved;
}

bool protocol_flush(void)
{
    bool moved = false;
    LIST_EACH (node, &backlog)
        moved |= flush_peer(CONTAINER_OF(node, struct peer, in_backlog));
    return moved;
}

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
    return may_go_at_once(peer, send, length) && send_eager(peer, &send->envelope, &send->data) &&
           spend_credit(peer, length);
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

APART void protocol_send(struct transit *transit, const struct send *send)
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
        enqueue(peer, &transit->outgoing, OUT_EAGER);
    } else {
        transit->id = idmap_add(&awaiting, AWAITS_CLEARANCE, transit);
        transit->ticket.length = 0;
        if (has_bulk_path(peer, transit, transit->length))
            peer->transport->offer(peer->link, &transit->transfer, &transit->ticket);
        enqueue(peer, &transit->outgoing, OUT_ANNOUNCE);
    }
    flush_peer(peer);
}

/* A receive meets its message */

static void repay_credit(int rank, size_t length)
{
    struct peer *peer = &peers[rank];
    peer->owed += length + ARRIVAL_OVERHEAD;
    if (peer->owed <= credit_per_peer / 4 || peer->repayment.due != OUT_NOTHING)
        return;
    peer->repaying = (uint32_t)peer->owed;
    peer->owed = 0;
    enqueue(peer_at(rank), &peer->repayment, OUT_CREDIT);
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
    complete(transit);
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
    enqueue(peer, &transit->outgoing, OUT_CLEAR);
}

APART static void take_announced(struct transit *transit, int rank,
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
    flush_peer(&peers[arrival->peer]);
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
        complete(transit);
    } else if (!transit->is_receive && idmap_find(&awaiting, transit->id, AWAITS_CLEARANCE)) {
        enqueue_note(transit->peer,
                     (struct header){ FRAME_RECALL, .envelope = transit->match.envelope },
                     transit->id);
        flush_peer(&peers[transit->peer]);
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

bool protocol_is_leaving(int rank, uint32_t question)
{
    struct peer *peer = &peers[rank];
    if (peer->asked < question) {
        bool is_unused = !peer->transport || peer->is_only_asked;
        peer->asked = question;
        enqueue_note(rank, (struct header){ FRAME_QUESTION, .id = question }, 0);
        peer->is_only_asked = is_unused;
        flush_peer(peer);
    }
    return peer->answered >= question;
}

static void answer_if_leaving(int rank)
{
    if (!is_leaving || !peers[rank].unanswered)
        return;
    enqueue_note(rank, (struct header){ FRAME_LEAVING, .id = peers[rank].unanswered }, 0);
    peers[rank].unanswered = 0;
}

void protocol_begin_leaving(void)
{
    is_leaving = true;
    for (int rank = 0; rank < peer_count; rank++)
        answer_if_leaving(rank);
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

APART static bool on_announce(int rank, const struct header *header, const void *payload,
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
    enqueue(&peers[transit->peer], &transit->outgoing, OUT_WRITTEN);
}

static void send_cleared(struct transit *transit)
{
    struct peer *peer = &peers[transit->peer];
    if (transit->how == ACCEPT_POSTED) {
        if (UNLIKELY(transit->request.abandoned) && peer->transport->pushes_late)
            push_from_copy(transit);
        enqueue(peer, &transit->outgoing, OUT_PUSH);
    } else if (transit->ferry && peer->transport->shares_gpus && ferry_copy_to_peer(transit)) {
        ferry_then(transit, confirm_written);
    } else {
        if (transit->ferry)
            ferry_stage(transit, transit->agreed);
        enqueue(peer, &transit->outgoing, OUT_DATA);
    }
}

APART static bool on_clear(int rank, const struct header *header, const void *payload,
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
        complete(transit);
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
        complete(transit);
    }
    return true;
}

static bool on_written(int rank, const struct header *header)
{
    struct transit *transit = find_awaiting(rank, header->id, AWAITS_DATA);
    if (!transit || !transit->ferry || !transit->ticket.length || transit->moved)
        return false;
    idmap_remove(&awaiting, transit->id);
    complete(transit);
    return true;
}

/* If the announcement has gone, it has been matched, and its clearance is on the way. Or else it
 * was dropped with its context: only the sender can tell, by which answer comes first. */
APART static bool on_recall(int rank, const struct header *header, const void *payload,
                            size_t length)
{
    struct handshake recall, announcement;
    if (!is_sound(&header->envelope) || !read_handshake(payload, length, &recall))
        return false;
    struct header answer = { FRAME_RECALLED, .id = recall.id, .how = header->envelope.context };
    if (!match_is_open(header->envelope.context))
        enqueue_note(rank, answer, 0);
    struct arrival *arrival = match_find_arrival(&header->envelope);
    for (; arrival; arrival = match_next_arrival(arrival)) {
        if (!arrival->announced || arrival->peer != rank)
            continue;
        memcpy(&announcement, arrival->payload, sizeof announcement);
        if (announcement.id == recall.id) {
            match_remove_arrival(arrival);
            free(arrival);
            enqueue_note(rank, answer, 0);
            break;
        }
    }
    return true;
}

APART static bool on_recalled(int rank, const struct header *header)
{
    struct transit *transit = find_awaiting(rank, header->id, AWAITS_CLEARANCE);
    if (!transit || transit->match.envelope.context != header->how)
        return true; /* it was cleared first */
    idmap_remove(&awaiting, transit->id);
    transit->request.cancelled = true;
    complete(transit);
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
        peers[rank].unanswered = header->id;
        answer_if_leaving(rank);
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

HOT static bool on_frame(int rank, const void *raw_header, const void *payload, size_t length)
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
        complete(transit);
}

static void drop_queue(struct peer *peer)
{
    while (peer->queue.first) {
        struct outgoing *outgoing = CONTAINER_OF(peer->queue.first, struct outgoing, node);
        bool is_note = outgoing->due == OUT_NOTE;
        dequeue(peer, outgoing);
        if (is_note)
            free(CONTAINER_OF(outgoing, struct note, outgoing));
    }
}

/* The program may have no need of a peer that only a question was meant for. */
static void on_failure(int rank, const char *why)
{
    if (!peers[rank].is_only_asked) {
        transports_note_loss(rank, why);
        return;
    }
    drop_queue(&peers[rank]);
    peers[rank] = (struct peer){ .asked = UINT32_MAX };
}

int protocol_open(const struct pmi_job *job, struct cause *cause)
{
    peer_count = job->size;
    peers = alloc_zeroed((size_t)peer_count, sizeof *peers);
    credit_per_peer = (size_t)(setting_number(SETTING_EAGER_BUDGET) / peer_count);
    ferries_configure();
    struct transport_user upcalls = { .frame = on_frame,
                                      .transfer_done = on_transfer_done,
                                      .failed = on_failure };
    return transports_open(job, &upcalls, cause);
}

void protocol_drop_queues(void)
{
    LIST_EACH (node, &backlog)
        drop_queue(CONTAINER_OF(node, struct peer, in_backlog));
}

void protocol_close(void)
{
    protocol_bursting = NULL;
    transports_close();
    is_leaving = false;
    match_reset();
    transits_close();
    idmap_free(&awaiting);
    free(peers);
}

bool protocol_is_quiet(void)
{
    return !backlog.first;
}
