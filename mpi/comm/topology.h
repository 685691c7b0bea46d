/* topology.h - what Cartesian and graph topologies (cart.h, graph.h) have in common.
 * A communicator with a topology is a split of its parent with a struct topology (core/comm.h)
 * attached. Ranks are never reordered. */
#pragma once

#include "mpi/comm/lifetime.h"

/* Returns an empty one, which frees its arrays when it is released. */
struct topology *topology_create(int kind);
/* Returns a copy for a topology to own, or zeros if `values` is NULL. */
int *topology_array(const int values[], int count);
/* Collective. Gives the first `size` ranks a communicator, and the rest NULL. */
int topology_split(struct comm *parent, int size, struct comm **out);
/* Checks the program's array, and copies as many of the values as fit in it. */
int topology_copy_out(const int values[], int count, int capacity, int out[]);

/* MPI_Topo_test. */
int topology_kind(const struct comm *comm, int *kind);
