/* cart.h - Cartesian topologies. Ranks are in row-major order: the last coordinate varies fastest.
 * A `capacity` is the length of the program's arrays. */
#pragma once

#include "mpi/comm/topology.h"

/* MPI_Dims_create: replaces the zeros in `sizes` with factors that are as close as can be. */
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
