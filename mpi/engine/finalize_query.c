#include "mpi/engine/finalize_query.h"

#include "mpi/engine/peer.h"

static bool is_leaving;

bool finalize_query_ask(int rank, uint32_t question)
{
    struct peer *peer = &peers[rank];
    if (peer->asked < question) {
        bool is_unused = !peer->transport || peer->is_only_asked;
        peer->asked = question;
        peer_enqueue_note(rank, (struct frame_header){ FRAME_FINALIZE_QUERY, .id = question }, 0);
        peer->is_only_asked = is_unused;
        peer_flush(peer);
    }
    return peer->answered >= question;
}

static void answer_if_leaving(int rank)
{
    if (!is_leaving || !peers[rank].unanswered)
        return;
    peer_enqueue_note(
        rank, (struct frame_header){ FRAME_FINALIZE_REPLY, .id = peers[rank].unanswered }, 0);
    peers[rank].unanswered = 0;
}

void finalize_query_begin(void)
{
    is_leaving = true;
    for (int rank = 0; rank < peer_count; rank++)
        answer_if_leaving(rank);
}

void finalize_query_on_question(int rank, uint32_t question)
{
    peers[rank].unanswered = question;
    answer_if_leaving(rank);
}

void finalize_query_reset(void)
{
    is_leaving = false;
}
