/* peers.h - the lengths of the datatype arrays of MPI_Alltoallw and MPI_Neighbor_alltoallw, which
 * are not among the arguments, but are needed to convert them. Each is 0 for an invalid
 * communicator. */
#pragma once

#include <mpi.h>

/* The numbers of sources and destinations that a process has in a topology. */
struct peers_degrees {
    int in, out;
};

int peers_count(MPI_Comm comm);
int peers_is_root(MPI_Comm comm, int root);
struct peers_degrees peers_count_neighbours(MPI_Comm comm);
