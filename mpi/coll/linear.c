/* linear.c - stages that move data straight to where it belongs, with no rank in between. */
#include "mpi/coll/collectives.h"

static bool copy_one(struct coll *c, const struct stage *s, int round)
{
    coll_copy(c, s->receive.first, s->send.first);
    return false;
}

void coll_add_copy(struct coll *c, struct data from, struct data into)
{
    coll_add(c, copy_one, &c->comm->local, from, into);
}

static bool copy_each(struct coll *c, const struct stage *s, int round)
{
    for (int i = 0; i < c->size; i++)
        coll_copy(c, blocks_at(&s->receive, i), blocks_at(&s->send, i));
    return false;
}

void coll_add_copies(struct coll *c, const struct team *team, struct blocks from,
                     struct blocks into)
{
    coll_add_blocks(c, copy_each, team, from, into);
}

struct data coll_add_packed_copy(struct coll *c, struct data data)
{
    struct data copy = data_of_bytes(coll_scratch(c, data_size(&data)), data_size(&data));
    coll_add_copy(c, data, copy);
    return copy;
}

struct blocks coll_add_packed_copies(struct coll *c, const struct team *team, struct blocks blocks)
{
    if (!blocks.each && !blocks.step) /* all get the same block */
        return (struct blocks){ .first = coll_add_packed_copy(c, blocks.first) };
    struct blocks wanted = coll_list_blocks(c, team->size);
    for (int i = 0; i < team->size; i++)
        wanted.each[i] =
            team->members[i].peer == MPI_PROC_NULL ? data_none() : blocks_at(&blocks, i);
    struct blocks copies = coll_packed_blocks(c, &wanted, team->size);
    coll_add_copies(c, team, wanted, copies);
    return copies;
}

static bool send_one(struct coll *c, const struct stage *s, int round)
{
    coll_send(c, s->send.first, s->root);
    return false;
}

void coll_add_send(struct coll *c, const struct team *team, struct data data, int to)
{
    coll_add(c, send_one, team, data, data)->root = to;
}

static bool receive_one(struct coll *c, const struct stage *s, int round)
{
    coll_receive(c, s->receive.first, s->root);
    return false;
}

void coll_add_receive(struct coll *c, const struct team *team, struct data data, int from)
{
    coll_add(c, receive_one, team, data, data)->root = from;
}

static bool sendrecv(struct coll *c, const struct stage *s, int round)
{
    receive_one(c, s, round);
    return send_one(c, s, round);
}

void coll_add_sendrecv(struct coll *c, const struct team *team, struct data ours,
                       struct data theirs)
{
    coll_add(c, sendrecv, team, ours, theirs);
}

/* The root's side of the linear gather and scatter. It has one message with each other rank, and
 * posts them COLL_SLOTS to a round.
 *
 * Cost: p / COLL_SLOTS rounds, in which the root moves n bytes. */
static bool move_window(struct coll *c, const struct blocks *blocks, int round,
                        void (*move)(struct coll *, struct data, int))
{
    int rank = round * COLL_SLOTS;
    for (int end = rank + COLL_SLOTS; rank < end && rank < c->size; rank++)
        if (rank != c->rank)
            move(c, blocks_at(blocks, rank), rank);
    return rank < c->size;
}

static bool send_each(struct coll *c, const struct stage *s, int round)
{
    return move_window(c, &s->send, round, coll_send);
}

void coll_add_sends(struct coll *c, const struct team *team, struct blocks blocks)
{
    coll_add_blocks(c, send_each, team, blocks, blocks);
}

static bool receive_each(struct coll *c, const struct stage *s, int round)
{
    return move_window(c, &s->receive, round, coll_receive);
}

void coll_add_receives(struct coll *c, const struct team *team, struct blocks blocks)
{
    coll_add_blocks(c, receive_each, team, blocks, blocks);
}

/* Posts every receive and send in one round. Windows could deadlock here, because the ranks at the
 * other ends list their own partners in no common order. */
static bool exchange(struct coll *c, const struct stage *s, int round)
{
    for (int i = 0; i < s->senders->size; i++) {
        int from = s->order ? s->order[i] : i;
        if (s->senders->members[from].peer != MPI_PROC_NULL)
            coll_receive_from(c, blocks_at(&s->receive, from), &s->senders->members[from]);
    }
    for (int to = 0; to < c->size; to++)
        if (s->team->members[to].peer != MPI_PROC_NULL)
            coll_send(c, blocks_at(&s->send, to), to);
    return false;
}

struct stage *coll_add_exchange(struct coll *c, const struct team *receivers, struct blocks sent,
                                const struct team *senders, struct blocks received)
{
    if (blocks_overlap(&sent, receivers->size, &received, senders->size))
        sent = coll_add_packed_copies(c, receivers, sent);
    coll_reserve_slots(c, receivers->size + senders->size);
    struct stage *s = coll_add_blocks(c, exchange, receivers, sent, received);
    s->senders = senders;
    return s;
}
