/* graph.h - graph topologies. Every rank stores the whole of an MPI_GRAPH, but only its own edges
 * of an MPI_DIST_GRAPH. A `capacity` is the length of one of the program's arrays. */
#pragma once

#include "mpi/comm/topology.h"

int graph_create(struct comm *parent, int nodes, const int index[], const int edges[],
                 struct comm **out);
int graph_map(const struct comm *comm, int nodes, int *rank);
int graph_size(const struct comm *comm, int *nodes, int *edges);
int graph_get(const struct comm *comm, int index_capacity, int edge_capacity, int index[],
              int edges[]);
int graph_degree(const struct comm *comm, int rank, int *degree);
int graph_neighbours(const struct comm *comm, int rank, int capacity, int neighbours[]);

/* Each rank gives its own edges. A list of weights may be MPI_UNWEIGHTED. */
int graph_dist_create_adjacent(struct comm *parent, int in_degree, const int sources[],
                               const int *source_weights, int out_degree, const int destinations[],
                               const int *destination_weights, struct comm **out);
/* Any rank may give any edge, so this one sends each edge to both of its ends. */
int graph_dist_create(struct comm *parent, int count, const int sources[], const int degrees[],
                      const int destinations[], const int *weights, struct comm **out);
int graph_dist_degrees(const struct comm *comm, int *in_degree, int *out_degree, int *is_weighted);
int graph_dist_neighbours(const struct comm *comm, int source_capacity, int sources[],
                          int *source_weights, int destination_capacity, int destinations[],
                          int *destination_weights);
