/* neighbour.c - the neighbourhood collectives, such as MPI_Neighbor_alltoall. Each is one round,
 * with one message for each edge of the communicator's topology. */
#include "mpi/coll/collectives.h"

/* Returns the neighbours as a team. It may list a rank twice, and need not include this one. */
static const struct team *team_of(struct coll *c, const struct neighbours *neighbours)
{
    struct team *team = coll_array(c, 1, sizeof *team);
    *team = (struct team){ neighbours->count, MPI_UNDEFINED,
                           coll_array(c, neighbours->count, sizeof(struct member)) };
    for (int i = 0; i < team->size; i++) {
        int rank = neighbours->ranks[i];
        team->members[i] = rank == MPI_PROC_NULL ? (struct member){ .peer = MPI_PROC_NULL }
                                                 : c->comm->local.members[rank];
    }
    return team;
}

static int plan_exchange(struct coll *c, struct blocks sent, const struct buffer_layout *received)
{
    const struct topology *topology = c->comm->topology;
    struct blocks blocks;
    int count = topology->sources.count,
        rc = buffer_layout_to_blocks(c, received, count, "receive", &blocks);
    if (rc != MPI_SUCCESS)
        return rc;
    struct stage *s = coll_add_exchange(c, team_of(c, &topology->destinations), sent,
                                        team_of(c, &topology->sources), blocks);
    /* In a periodic dimension of size 1 or 2, the neighbours below and above are one rank, and its
     * two messages match in order. It sends downwards first, and that message belongs in our block
     * for the neighbour above. So each pair of receives is posted in reverse. */
    if (topology->kind == MPI_CART) {
        int *order = coll_array(c, count, sizeof *order);
        for (int i = 0; i < count; i++)
            order[i] = i ^ 1;
        s->order = order;
    }
    return MPI_SUCCESS;
}

int coll_plan_neighbour_allgather(struct coll *c, struct data own,
                                  const struct buffer_layout *received)
{
    coll_identify(c, COLL_NEIGHBOUR_ALLGATHER + received->form, 0);
    int rc = comm_check_topology(c->comm, MPI_UNDEFINED);
    if (rc == MPI_SUCCESS && c->comm->topology->destinations.count)
        rc = coll_check(c, &own, "send");
    return rc ? rc : plan_exchange(c, (struct blocks){ .first = own }, received);
}

int coll_plan_neighbour_alltoall(struct coll *c, const struct buffer_layout *sent,
                                 const struct buffer_layout *received)
{
    struct blocks blocks;
    int rc;
    coll_identify(c, COLL_NEIGHBOUR_ALLTOALL + received->form, 0);
    if ((rc = comm_check_topology(c->comm, MPI_UNDEFINED)) ||
        (rc = buffer_layout_to_blocks(c, sent, c->comm->topology->destinations.count, "send",
                                      &blocks)))
        return rc;
    return plan_exchange(c, blocks, received);
}
