#include "mpi/comm/graph.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "common/buffer.h"
#include "mpi/coll/collectives.h"
#include "mpi/core/abi_values.h"

static int check_ranks_or_null(const int ranks[], int count, int size, bool allows_null)
{
    if (count < 0 || (count && !ranks))
        return error_set(MPI_ERR_ARG, "a degree is negative, or an array is a null pointer");
    for (int i = 0; i < count; i++)
        if ((ranks[i] < 0 || ranks[i] >= size) && !(allows_null && ranks[i] == MPI_PROC_NULL))
            return error_set(MPI_ERR_RANK, "there is no node %d in a graph of %d",
                             allows_null ? abi_values.rank_for_message(ranks[i]) : ranks[i], size);
    return MPI_SUCCESS;
}

static int check_ranks(const int ranks[], int count, int size)
{
    return check_ranks_or_null(ranks, count, size, false);
}

/* The result points into the graph's own edges. */
static struct neighbours neighbours_of(const struct topology *graph, int rank)
{
    int first = rank ? graph->index[rank - 1] : 0;
    return (struct neighbours){ graph->index[rank] - first, graph->edges + first, NULL };
}

/* Missing ranks or weights become zeros. */
static struct neighbours copy_of(struct neighbours given)
{
    bool has_weights = given.weights != MPI_UNWEIGHTED && given.weights != MPI_WEIGHTS_EMPTY;
    return (struct neighbours){ given.count, topology_array(given.ranks, given.count),
                                topology_array(has_weights ? given.weights : NULL, given.count) };
}

int graph_map(const struct comm *comm, int nodes, int *rank)
{
    if (nodes < 0 || nodes > comm->local.size)
        return error_set(MPI_ERR_ARG, "%d nodes do not fit %d ranks", nodes, comm->local.size);
    *rank = comm->local.rank < nodes ? comm->local.rank : MPI_UNDEFINED;
    return MPI_SUCCESS;
}

int graph_create(struct comm *parent, int nodes, const int index[], const int edges[],
                 struct comm **out)
{
    int rc = graph_map(parent, nodes, &(int){ 0 }), edge_count = 0;
    for (int i = 0; i < nodes && rc == MPI_SUCCESS; i++) {
        if (!index || index[i] < edge_count)
            return error_set(MPI_ERR_ARG, "index is missing, or falls");
        edge_count = index[i];
    }
    if (rc || (rc = check_ranks(edges, edge_count, nodes)) ||
        (rc = topology_split(parent, nodes, out)) || !*out)
        return rc;
    struct topology *graph = (*out)->topology = topology_create(MPI_GRAPH);
    graph->index = topology_array(index, nodes);
    graph->edges = topology_array(edges, edge_count);
    graph->sources = copy_of(neighbours_of(graph, parent->local.rank));
    graph->destinations = copy_of(graph->sources);
    return MPI_SUCCESS;
}

int graph_size(const struct comm *comm, int *nodes, int *edges)
{
    int rc = comm_check_topology(comm, MPI_GRAPH);
    if (rc == MPI_SUCCESS) {
        *nodes = comm->local.size;
        *edges = comm->topology->index[*nodes - 1];
    }
    return rc;
}

int graph_get(const struct comm *comm, int index_capacity, int edge_capacity, int index[],
              int edges[])
{
    int nodes, edge_count, rc;
    if ((rc = graph_size(comm, &nodes, &edge_count)) ||
        (rc = topology_copy_out(comm->topology->index, nodes, index_capacity, index)))
        return rc;
    return topology_copy_out(comm->topology->edges, edge_count, edge_capacity, edges);
}

int graph_degree(const struct comm *comm, int rank, int *degree)
{
    int rc;
    if (!(rc = comm_check_topology(comm, MPI_GRAPH)) &&
        !(rc = check_ranks(&rank, 1, comm->local.size)))
        *degree = neighbours_of(comm->topology, rank).count;
    return rc;
}

int graph_neighbours(const struct comm *comm, int rank, int capacity, int neighbours[])
{
    int degree, rc = graph_degree(comm, rank, &degree);
    return rc ? rc
              : topology_copy_out(neighbours_of(comm->topology, rank).ranks, degree, capacity,
                                  neighbours);
}

/* Distributed graphs */

static int check_neighbours(const struct comm *comm, struct neighbours given, bool allows_null)
{
    if (given.count > 0 && (!given.weights || given.weights == MPI_WEIGHTS_EMPTY))
        return error_set(MPI_ERR_ARG, "the weights are missing; give MPI_UNWEIGHTED for none");
    return check_ranks_or_null(given.ranks, given.count, comm->local.size, allows_null);
}

int graph_dist_create_adjacent(struct comm *parent, int in_degree, const int sources[],
                               const int *source_weights, int out_degree, const int destinations[],
                               const int *destination_weights, struct comm **out)
{
    struct neighbours from = { in_degree, (int *)sources, (int *)source_weights };
    struct neighbours to = { out_degree, (int *)destinations, (int *)destination_weights };
    int rc;
    /* Programs list what MPI_Cart_shift gives at the edge of a grid, and other MPIs allow that. */
    if ((rc = check_neighbours(parent, from, true)) || (rc = check_neighbours(parent, to, true)) ||
        (rc = topology_split(parent, parent->local.size, out)))
        return rc;
    struct topology *graph = (*out)->topology = topology_create(MPI_DIST_GRAPH);
    graph->sources = copy_of(from);
    graph->destinations = copy_of(to);
    graph->is_weighted = source_weights != MPI_UNWEIGHTED || destination_weights != MPI_UNWEIGHTED;
    return MPI_SUCCESS;
}

/* What the rank at one end of an edge is sent. `other` is the rank at the other end. */
struct edge_end {
    int other, weight, is_outgoing;
};

static int plan_edge_exchange(struct coll *c, const struct buffer *outgoing,
                              const MPI_Count *lengths, char *incoming)
{
    int size = c->comm->local.size;
    struct blocks sent = coll_list_blocks(c, size), received = coll_list_blocks(c, size);
    for (int i = 0; i < size; incoming += lengths[i++]) {
        sent.each[i] = data_of_bytes(buffer_bytes(&outgoing[i]), buffer_length(&outgoing[i]));
        received.each[i] = data_of_bytes(incoming, (size_t)lengths[i]);
    }
    coll_add_alltoall(c, sent, received);
    return MPI_SUCCESS;
}

/* Sends outgoing[i] to rank i, and appends what all ranks send to this one. That takes an alltoall
 * of the lengths, and then one of the edges. */
static int exchange_edges(struct comm *comm, const struct buffer *outgoing, struct buffer *incoming)
{
    size_t size = (size_t)comm->local.size, total = 0;
    MPI_Count *lengths = alloc_zeroed(size, sizeof *lengths);
    for (size_t i = 0; i < size; i++)
        lengths[i] = (MPI_Count)buffer_length(&outgoing[i]);
    int rc = COLL_RUN_AS(COLL_DIST_GRAPH_CREATE, comm, coll_plan_alltoall,
                         BUFFER_LAYOUT_UNIFORM(MPI_IN_PLACE, 0, NULL),
                         BUFFER_LAYOUT_UNIFORM(lengths, sizeof *lengths, datatype_byte));
    for (size_t i = 0; i < size; i++)
        total += (size_t)lengths[i];
    if (!rc && !(rc = COLL_RUN_AS(COLL_DIST_GRAPH_CREATE, comm, plan_edge_exchange, outgoing,
                                  lengths, buffer_reserve(incoming, total + 1))))
        buffer_commit(incoming, total);
    free(lengths);
    return rc;
}

static int create_from_ends(struct comm *parent, const struct buffer *incoming, bool is_weighted,
                            struct comm **out)
{
    const struct edge_end *ends = (const void *)buffer_bytes(incoming);
    int count = (int)(buffer_length(incoming) / sizeof *ends);
    int rc = topology_split(parent, parent->local.size, out);
    if (rc != MPI_SUCCESS)
        return rc;
    struct topology *graph = (*out)->topology = topology_create(MPI_DIST_GRAPH);
    graph->is_weighted = is_weighted;
    /* Either side gets room for all the edges, and is then filled from the start. */
    graph->sources = copy_of((struct neighbours){ .count = count });
    graph->destinations = copy_of(graph->sources);
    graph->sources.count = graph->destinations.count = 0;
    for (int i = 0; i < count; i++) {
        struct neighbours *side = ends[i].is_outgoing ? &graph->destinations : &graph->sources;
        side->ranks[side->count] = ends[i].other;
        side->weights[side->count++] = ends[i].weight;
    }
    return MPI_SUCCESS;
}

int graph_dist_create(struct comm *parent, int count, const int sources[], const int degrees[],
                      const int destinations[], const int *weights, struct comm **out)
{
    int size = parent->local.size, edges = 0, rc;
    if ((rc = comm_check_inter(parent, false)) || (rc = check_ranks(sources, count, size)))
        return rc;
    for (int i = 0; i < count; i++)
        if (!degrees || degrees[i] < 0 || __builtin_add_overflow(edges, degrees[i], &edges))
            return error_set(MPI_ERR_ARG, "a degree is missing, negative or too large");
    struct neighbours given = { edges, (int *)destinations, (int *)weights };
    if ((rc = check_neighbours(parent, given, false)))
        return rc;
    struct buffer *outgoing = alloc_zeroed((size_t)size, sizeof *outgoing), incoming = { 0 };
    for (int i = 0, edge = 0; i < count; i++) {
        for (int end = edge + degrees[i]; edge < end; edge++) {
            int weight = weights == MPI_UNWEIGHTED ? 1 : weights[edge], to = destinations[edge];
            struct edge_end tail = { to, weight, true }, head = { sources[i], weight, false };
            buffer_append(&outgoing[sources[i]], &tail, sizeof tail);
            buffer_append(&outgoing[to], &head, sizeof head);
        }
    }
    if ((rc = exchange_edges(parent, outgoing, &incoming)) == MPI_SUCCESS)
        rc = create_from_ends(parent, &incoming, weights != MPI_UNWEIGHTED, out);
    for (int i = 0; i < size; i++)
        buffer_free(&outgoing[i]);
    free(outgoing);
    buffer_free(&incoming);
    return rc;
}

int graph_dist_degrees(const struct comm *comm, int *in_degree, int *out_degree, int *is_weighted)
{
    int rc = comm_check_topology(comm, MPI_DIST_GRAPH);
    if (rc == MPI_SUCCESS) {
        *in_degree = comm->topology->sources.count;
        *out_degree = comm->topology->destinations.count;
        *is_weighted = comm->topology->is_weighted;
    }
    return rc;
}

static int copy_out_side(const struct topology *graph, const struct neighbours *side, int capacity,
                         int ranks[], int *weights)
{
    int rc = topology_copy_out(side->ranks, side->count, capacity, ranks);
    if (rc || !graph->is_weighted || weights == MPI_UNWEIGHTED || weights == MPI_WEIGHTS_EMPTY)
        return rc;
    return topology_copy_out(side->weights, side->count, capacity, weights);
}

int graph_dist_neighbours(const struct comm *comm, int source_capacity, int sources[],
                          int *source_weights, int destination_capacity, int destinations[],
                          int *destination_weights)
{
    const struct topology *graph = comm->topology;
    int rc;
    if ((rc = comm_check_topology(comm, MPI_DIST_GRAPH)) ||
        (rc = copy_out_side(graph, &graph->sources, source_capacity, sources, source_weights)))
        return rc;
    return copy_out_side(graph, &graph->destinations, destination_capacity, destinations,
                         destination_weights);
}
