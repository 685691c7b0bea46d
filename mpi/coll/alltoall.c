/* alltoall.c - MPI_Alltoall and its v and w forms. Costs are for p ranks and n bytes in all of one
 * rank's blocks, and log p is rounded up. */
#include "mpi/coll/algorithm.h"
#include "mpi/coll/collectives.h"
#include "mpi/coll/nccl_coll.h"

/* The pairwise exchange. For each distance d, a rank sends to the rank d places after it and
 * receives from the one d places before it, so no rank is the target of all at once. A round covers
 * as many distances as it has slots for.
 *
 * Cost: p - 1 messages from each rank, in 2p / COLL_SLOTS rounds, and n bytes. */
FLATTEN static bool alltoall_pairwise(struct coll *c, const struct stage *s, int round)
{
    int distance = 1 + round * (COLL_SLOTS / 2);
    for (int end = distance + COLL_SLOTS / 2; distance < end && distance < c->size; distance++) {
        int from = coll_rank_at(c, -distance), to = coll_rank_at(c, distance);
        coll_receive(c, blocks_at(&s->receive, from), from);
        coll_send(c, blocks_at(&s->send, to), to);
    }
    if (round == 0)
        coll_copy(c, blocks_at(&s->receive, c->rank), blocks_at(&s->send, c->rank));
    return distance < c->size;
}

/* Bruck's alltoall. A rank first rotates its blocks, so that block i has i places to go. In round k
 * it sends the blocks whose index has bit k set, in one message, to the rank 2^k places after it,
 * and those that it receives take their places. At the end, block i is the one from i places
 * before.
 *
 * scratch[0] holds the p blocks. scratch[1] holds the round's outgoing blocks in its first half,
 * and the incoming ones in its second.
 *
 * Cost: log p rounds of n/2 bytes. */
static bool alltoall_bruck(struct coll *c, const struct stage *s, int round)
{
    MPI_Count block_size = (MPI_Count)data_size(&s->receive.first);
    struct blocks held = { data_of_bytes(s->scratch[0], (size_t)block_size), .step = block_size };
    struct blocks outgoing = { data_of_bytes(s->scratch[1], (size_t)block_size),
                               .step = block_size };
    struct blocks incoming = { blocks_at(&outgoing, c->size / 2), .step = block_size };
    int64_t hop = INT64_C(1) << round;
    int moving = 0;
    for (int i = 0, arrived = 0; i < c->size; i++) {
        if (round == 0)
            coll_copy(c, blocks_at(&held, i), blocks_at(&s->send, coll_rank_at(c, i)));
        else if (i & hop / 2)
            coll_copy(c, blocks_at(&held, i), blocks_at(&incoming, arrived++));
        if (i & hop)
            coll_copy(c, blocks_at(&outgoing, moving++), blocks_at(&held, i));
    }
    ASSERT(moving <= c->size / 2);
    for (int i = 0; i < c->size && !moving; i++)
        coll_copy(c, blocks_at(&s->receive, coll_rank_at(c, -i)), blocks_at(&held, i));
    if (moving) {
        coll_receive(c, data_part(&incoming.first, 0, moving * block_size), coll_rank_at(c, -hop));
        coll_send(c, data_part(&outgoing.first, 0, moving * block_size), coll_rank_at(c, hop));
    }
    return moving;
}

void coll_add_alltoall(struct coll *c, struct blocks sent, struct blocks received)
{
    coll_add_blocks(c, alltoall_pairwise, &c->comm->local, sent, received);
}

int coll_plan_alltoall(struct coll *c, const struct buffer_layout *sent,
                       const struct buffer_layout *received)
{
    const struct team *team = &c->comm->remote;
    bool in_place = buffer_layout_is_in_place(sent) && !comm_is_inter(c->comm);
    struct blocks out = { 0 }, in;
    int rc;
    coll_identify(c, COLL_ALLTOALL + received->form, 0);
    if ((rc = buffer_layout_to_blocks(c, received, team->size, "receive", &in)) ||
        (!in_place && (rc = buffer_layout_to_blocks(c, sent, team->size, "send", &out))))
        return rc;
    size_t bytes = blocks_size(&in, team->size);
    bool overlaps =
        in_place || (!comm_is_inter(c->comm) && blocks_overlap(&out, team->size, &in, team->size));
    if (in_place)
        out = in;
    /* In the v and w forms the size differs between ranks, so it cannot decide whether to vote. */
    NCCL_COLL_PROPOSE(c, in.each ? 0 : bytes, NCCL_COLL_ALLTOALL, .sent = out, .received = in,
                      .is_in_place = overlaps);
    if (comm_is_inter(c->comm)) {
        coll_add_exchange(c, team, out, team, in);
    } else if (algorithm_choose(ALLTOALL_PAIRWISE, team->size, bytes,
                                in.each ? 0 : TRAIT_UNIFORM) == ALLTOALL_BRUCK) {
        struct stage *s = coll_add_blocks(c, alltoall_bruck, &c->comm->local, out, in);
        s->scratch[0] = coll_scratch(c, bytes);
        s->scratch[1] = coll_scratch(c, bytes);
    } else {
        /* A block may arrive before the one that it replaces has left, so send from a copy. */
        coll_add_alltoall(c, overlaps ? coll_add_packed_copies(c, team, out) : out, in);
    }
    return MPI_SUCCESS;
}
