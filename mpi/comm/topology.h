/* topology.h - the shape that a communicator may have. Ranks are never reordered. */
#pragma once

#include "mpi/comm/lifetime.h"

struct topology *topology_create(int kind);
/* A copy for a topology to own; zeros if `values` is NULL. */
int *topology_array(const int values[], int count);
/* Gives the first `size` ranks a communicator, and the rest NULL. */
int topology_split(struct comm *parent, int size, struct comm **out);
/* Copies as many values as there are and as fit. */
int topology_copy_out(const int values[], int count, int capacity, int out[]);

int topology_kind(const struct comm *comm, int *kind);

/* cart.c */
int cart_dims_create(int nodes, int dimensions, int sizes[]);
int cart_create(struct comm *parent, int dimensions, const int sizes[], const int periods[],
                struct comm **out);
int cart_sub(struct comm *parent, const int keeps[], struct comm **out);
int cart_map(const struct comm *comm, int dimensions, const int sizes[], int *rank);
int cart_dimensions(const struct comm *comm, int *dimensions);
int cart_get(const struct comm *comm, int capacity, int sizes[], int periods[], int coordinates[]);
int cart_coordinates(const struct comm *comm, int rank, int capacity, int coordinates[]);
int cart_rank(const struct comm *comm, const int coordinates[], int *rank);
int cart_shift(const struct comm *comm, int dimension, int distance, int *source, int *dest);

/* graph.c */
int graph_create(struct comm *parent, int nodes, const int index[], const int edges[],
                 struct comm **out);
int graph_map(const struct comm *comm, int nodes, int *rank);
int graph_size(const struct comm *comm, int *nodes, int *edges);
int graph_get(const struct comm *comm, int index_capacity, int edge_capacity, int index[],
              int edges[]);
int graph_degree(const struct comm *comm, int rank, int *degree);
int graph_neighbours(const struct comm *comm, int rank, int capacity, int neighbours[]);
int graph_dist_create_adjacent(struct comm *parent, int in_degree, const int sources[],
                               const int *source_weights, int out_degree, const int destinations[],
                               const int *destination_weights, struct comm **out);
int graph_dist_create(struct comm *parent, int count, const int sources[], const int degrees[],
                      const int destinations[], const int *weights, struct comm **out);
int graph_dist_degrees(const struct comm *comm, int *in_degree, int *out_degree, int *is_weighted);
int graph_dist_neighbours(const struct comm *comm, int source_capacity, int sources[],
                          int *source_weights, int destination_capacity, int destinations[],
                          int *destination_weights);
