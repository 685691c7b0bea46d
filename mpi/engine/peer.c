#include "mpi/engine/peer.h"

#include <errno.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "common/settings.h"
#include "mpi/engine/transport_set.h"

/* A pipeline wants several pieces in flight, each long enough to be worth a frame. */
enum { PIECES_WANTED = 8, SHORTEST_PIECE = 8 << 10 };

/* A frame that belongs to no request. */
struct note {
    struct outgoing outgoing;
    struct frame_header header;
    struct rendezvous_header handshake;
};

struct peer *peers;
int peer_count;
size_t peer_full_credit;

static struct list backlog;
static char packed[TRANSPORT_MAX_FRAME];

void peers_open(int count)
{
    peer_count = count;
    peers = alloc_zeroed((size_t)peer_count, sizeof *peers);
    peer_full_credit = (size_t)(setting_number(SETTING_EAGER_BUDGET) / peer_count);
}

void peers_close(void)
{
    free(peers);
}

void peer_connect(int rank)
{
    struct peer *peer = &peers[rank];
    peer->transport = transport_set_choose(rank);
    peer->link = peer->transport->connect(rank);
    peer->credit = peer_full_credit;
}

void peer_enqueue(struct peer *peer, struct outgoing *outgoing, int due)
{
    if (!peer->queue.first)
        list_append(&backlog, &peer->in_backlog);
    outgoing->due = due;
    peer->is_only_asked = false;
    list_append(&peer->queue, &outgoing->node);
}

void peer_enqueue_note(int rank, struct frame_header header, uint32_t id)
{
    struct note *note = alloc_zeroed(1, sizeof *note);
    note->header = header;
    note->handshake.id = id;
    peer_enqueue(peer_at(rank), &note->outgoing, OUT_CONTROL);
}

/* Sending frames */

static bool send_staged(struct peer *peer, const struct frame_header *header,
                        struct p2p_request *req, size_t offset, size_t *length)
{
    const char *payload = gpu_transfer_read(req, offset, length);
    return payload && peer->transport->send(peer->link, header, payload, *length) == 0;
}

static bool send_part(struct peer *peer, const struct frame_header *header, const struct data *data,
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

bool peer_send_eager(struct peer *peer, const struct envelope *envelope, const struct data *data)
{
    struct frame_header header = { FRAME_EAGER, .envelope = *envelope };
    return send_part(peer, &header, data, 0, data_size(data));
}

static bool send_handshake(struct peer *peer, const struct frame_header *header,
                           const struct p2p_request *req, size_t length)
{
    struct rendezvous_header handshake = { length, req->id, req->descriptor };
    return peer->transport->send(peer->link, header, &handshake,
                                 RENDEZVOUS_FIXED + handshake.descriptor.length) == 0;
}

static bool send_piece(struct peer *peer, struct p2p_request *req)
{
    size_t piece = round_up(req->agreed / PIECES_WANTED + 1, SHORTEST_PIECE);
    piece = min_size(min_size(piece, peer->transport->max_frame), req->agreed - req->moved);
    struct frame_header header = { FRAME_DATA, .id = req->remote_id };
    if (req->gpu_transfer ? !send_staged(peer, &header, req, req->moved, &piece)
                          : !send_part(peer, &header, &req->data, req->moved, piece))
        return false;
    req->moved += piece;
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
    if (peer->transport->send(peer->link, &note->header, &note->handshake, RENDEZVOUS_FIXED) != 0)
        return false;
    peer->is_only_asked = false;
    dequeue(peer, &note->outgoing);
    free(note);
    return true;
}

/* Sends the frame that is due. Returns false if the transport is busy. */
static bool send_due(struct peer *peer, struct outgoing *outgoing)
{
    struct p2p_request *req = CONTAINER_OF(outgoing, struct p2p_request, outgoing); /* usually */
    bool sent = false, completes = false;
    switch (outgoing->due) {
    case OUT_EAGER:
        completes = sent =
            req->gpu_transfer
                ? send_staged(
                      peer, &(struct frame_header){ FRAME_EAGER, .envelope = req->match.envelope },
                      req, 0, &req->length)
                : peer_send_eager(peer, &req->match.envelope, &req->data);
        break;
    case OUT_RTS:
        sent = send_handshake(peer,
                              &(struct frame_header){ FRAME_RTS, .envelope = req->match.envelope },
                              req, req->length);
        break;
    case OUT_CTS:
        sent = send_handshake(
            peer, &(struct frame_header){ FRAME_CTS, .id = req->remote_id, .how = req->how }, req,
            req->agreed);
        /* A transport may have sent this, and had the data, while it was still answering "busy". */
        completes = sent && (req->how == BULK_PULLED || req->moved == req->agreed);
        break;
    case OUT_DATA:
        completes = sent = send_piece(peer, req);
        if (req->moved < req->agreed)
            return sent;
        break;
    case OUT_PUSH:
        sent = peer->transport->push(peer->link, &req->descriptor, &req->transfer) == 0;
        completes = sent && req->moved == req->agreed;
        break;
    case OUT_FIN:
        completes = sent =
            peer->transport->send(peer->link,
                                  &(struct frame_header){ FRAME_FIN, .id = req->remote_id }, NULL,
                                  0) == 0;
        break;
    case OUT_CONTROL:
        return send_note(peer, CONTAINER_OF(outgoing, struct note, outgoing));
    default:
        sent = peer->transport->send(
                   peer->link, &(struct frame_header){ FRAME_CREDIT, .credit = peer->repaying },
                   NULL, 0) == 0;
    }
    if (sent)
        dequeue(peer, outgoing);
    if (completes)
        p2p_request_complete(req);
    return sent;
}

bool peer_flush(struct peer *peer)
{
    bool moved = false;
    while (peer->queue.first &&
           send_due(peer, CONTAINER_OF(peer->queue.first, struct outgoing, node)))
        moved = true;
    return moved;
}

bool peers_flush(void)
{
    bool moved = false;
    LIST_EACH (node, &backlog)
        moved |= peer_flush(CONTAINER_OF(node, struct peer, in_backlog));
    return moved;
}

bool peers_are_quiet(void)
{
    return !backlog.first;
}

void peer_drop_queue(struct peer *peer)
{
    while (peer->queue.first) {
        struct outgoing *outgoing = CONTAINER_OF(peer->queue.first, struct outgoing, node);
        bool is_note = outgoing->due == OUT_CONTROL;
        dequeue(peer, outgoing);
        if (is_note)
            free(CONTAINER_OF(outgoing, struct note, outgoing));
    }
}

void peers_drop_queues(void)
{
    LIST_EACH (node, &backlog)
        peer_drop_queue(CONTAINER_OF(node, struct peer, in_backlog));
}
