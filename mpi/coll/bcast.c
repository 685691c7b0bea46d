/* bcast.c - MPI_Bcast. Costs are for p ranks and n bytes, and log p is rounded up. */
#include <string.h>

#include "mpi/coll/algorithm.h"
#include "mpi/coll/collectives.h"
#include "mpi/coll/hierarchy.h"
#include "mpi/coll/nccl_coll.h"

enum { SEGMENT_SIZE = 64 << 10 };

/* The binomial tree. In each round, every rank that has the data sends it to one that does not, so
 * their number doubles. The longest steps come first, so the last and busiest rounds are between
 * neighbouring ranks, which tend to share a host.
 *
 * Cost: log p rounds of n bytes, and p - 1 messages in all. */
FLATTEN bool coll_bcast_binomial(struct coll *c, const struct stage *s, int round)
{
    int64_t span = 1;
    while (span < c->size)
        span *= 2;
    int64_t step = span >> (round + 1);
    if (step == 0)
        return false;
    int relative = coll_rank_at(c, -s->root); /* the rank, counted from the root */
    int64_t place = relative & (2 * step - 1);
    if (place == step)
        coll_receive(c, s->receive.first, coll_rank_at(c, -step));
    else if (place == 0 && relative + step < c->size)
        coll_send(c, s->receive.first, coll_rank_at(c, step));
    return step > 1;
}

/* Returns where a segment is received and sent from. Segments are measured in bytes and not in
 * elements, since ranks may describe the same data with different types. Non-contiguous data is
 * packed into the two scratch buffers in turn. */
static struct data segment(const struct stage *s, int index)
{
    size_t offset = (size_t)index * SEGMENT_SIZE;
    char *place = s->scratch[0] ? s->scratch[index % 2]
                                : data_address(data_bytes(&s->receive.first), (MPI_Aint)offset);
    return data_of_bytes(place, min_size(SEGMENT_SIZE, data_size(&s->receive.first) - offset));
}

/* The pipelined binary tree. The data is cut into segments, and in each round a rank receives one
 * from its parent while it sends the one before to its two children. So all levels of the tree work
 * at once.
 *
 * Cost: n / SEGMENT_SIZE + log p rounds, in which a rank sends at most 2n bytes. */
static bool bcast_pipeline(struct coll *c, const struct stage *s, int round)
{
    const struct data *whole = &s->receive.first;
    int64_t relative = coll_rank_at(c, -s->root); /* the rank, counted from the root */
    /* Even no data makes one segment, since a barrier releases its ranks with an empty broadcast.
     */
    bool has_next = round == 0 || (size_t)round * SEGMENT_SIZE < data_size(whole);
    if (has_next && relative)
        coll_receive(c, segment(s, round), coll_rank_at(c, (relative - 1) / 2 - relative));
    if (round == 0)
        return true;
    struct data previous = segment(s, round - 1);
    size_t offset = (size_t)(round - 1) * SEGMENT_SIZE;
    if (s->scratch[0] && relative)
        data_unpack(whole, offset, previous.base, data_size(&previous));
    else if (s->scratch[0])
        data_pack(whole, offset, previous.base, data_size(&previous));
    for (int64_t child = 2 * relative + 1; child <= 2 * relative + 2 && child < c->size; child++)
        coll_send(c, previous, coll_rank_at(c, child - relative));
    return has_next;
}

/* Returns the leaders, with the root in place of its own host's leader, which saves a hop. */
static const struct team *leaders_with_root(struct coll *c, const struct hierarchy *hierarchy,
                                            int root)
{
    struct hierarchy_place origin = hierarchy->place_of[root];
    if (origin.index == 0)
        return &hierarchy->leaders;
    struct team *team = coll_array(c, 1, sizeof *team);
    *team = (struct team){ hierarchy->leaders.size, hierarchy->place_of[c->comm->local.rank].host,
                           coll_array(c, hierarchy->leaders.size, sizeof *team->members) };
    memcpy(team->members, hierarchy->leaders.members, (size_t)team->size * sizeof *team->members);
    team->members[origin.host] = c->comm->local.members[root];
    return team;
}

/* The hierarchical broadcast: among the leaders, and then within each host. The data enters each
 * other host once. */
NOINLINE static void add_by_host(struct coll *c, const struct hierarchy *hierarchy,
                                 struct data data, int root)
{
    struct hierarchy_place origin = hierarchy->place_of[root];
    int leader = origin.host == hierarchy->place_of[c->comm->local.rank].host ? origin.index : 0;
    if (hierarchy->here.rank == leader)
        coll_add_bcast(c, leaders_with_root(c, hierarchy, root), data, origin.host);
    coll_add_bcast(c, &hierarchy->here, data, leader);
}

void coll_add_bcast(struct coll *c, const struct team *team, struct data data, int root)
{
    ASSERT(root >= 0 && root < team->size);
    const struct hierarchy *hierarchy = hierarchy_of(c->comm, team);
    enum algorithm chosen =
        algorithm_choose(BCAST_BINOMIAL, team->size, data_size(&data),
                         hierarchy ? TRAIT_HIERARCHY : publish_traits(c->comm, team));
    if (hierarchy && chosen == BCAST_BY_HOST) {
        add_by_host(c, hierarchy, data, root);
        return;
    }
    if (chosen == BCAST_DIRECT) {
        coll_add_direct_bcast(c, team, data, root);
        return;
    }
    struct stage *s = coll_add(c, chosen == BCAST_PIPELINE ? bcast_pipeline : coll_bcast_binomial,
                               team, data, data);
    s->root = root;
    for (int i = 0; i < 2 && chosen == BCAST_PIPELINE && !data_is_contiguous(&data); i++)
        s->scratch[i] = coll_scratch(c, SEGMENT_SIZE);
}

void coll_add_leader_exchange(struct coll *c, struct data ours, struct data theirs)
{
    if (c->comm->local.rank == 0)
        coll_add_sendrecv(c, &c->comm->remote, ours, theirs);
    coll_add_bcast(c, &c->comm->local, theirs, 0);
}

int coll_plan_bcast(struct coll *c, struct data data, int root)
{
    struct comm *comm = c->comm;
    coll_identify(c, COLL_BCAST, root);
    int rc = root == MPI_PROC_NULL ? MPI_SUCCESS : coll_check(c, &data, "broadcast");
    if (rc != MPI_SUCCESS || root == MPI_PROC_NULL)
        return rc;
    if (root == MPI_ROOT) {
        coll_add_send(c, &comm->remote, data, 0);
        return MPI_SUCCESS;
    }
    NCCL_COLL_PROPOSE(c, data_size(&data), NCCL_COLL_BCAST, .sent.first = data,
                      .received.first = data, .root = root);
    /* In an intercommunicator, the root sends to rank 0 of the other group, which broadcasts. */
    if (comm_is_inter(comm) && comm->local.rank == 0)
        coll_add_receive(c, &comm->remote, data, root);
    coll_add_bcast(c, &comm->local, data, comm_is_inter(comm) ? 0 : root);
    return MPI_SUCCESS;
}
