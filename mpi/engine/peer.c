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
    struct header header;
    struct handshake handshake;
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
    peer->transport = transports_choose(rank);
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

void peer_enqueue_note(int rank, struct header header, uint32_t id)
{
    struct note *note = alloc_zeroed(1, sizeof *note);
    note->header = header;
    note->handshake.id = id;
    peer_enqueue(peer_at(rank), &note->outgoing, OUT_NOTE);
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

bool peer_send_eager(struct peer *peer, const struct envelope *envelope, const struct data *data)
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
                : peer_send_eager(peer, &transit->match.envelope, &transit->data);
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
        transit_complete(transit);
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
        bool is_note = outgoing->due == OUT_NOTE;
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
