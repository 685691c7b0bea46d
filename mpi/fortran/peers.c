#include "mpi/fortran/peers.h"

int peers_count(MPI_Comm comm)
{
    int is_inter, size = 0;
    if (PMPI_Comm_test_inter(comm, &is_inter) == MPI_SUCCESS)
        (is_inter ? PMPI_Comm_remote_size : PMPI_Comm_size)(comm, &size);
    return size;
}

int peers_is_root(MPI_Comm comm, int root)
{
    int rank;
    return PMPI_Comm_rank(comm, &rank) == MPI_SUCCESS && rank == root;
}

struct peers_degrees peers_count_neighbours(MPI_Comm comm)
{
    int topology = MPI_UNDEFINED, count = 0, rank;
    struct peers_degrees degrees = { 0 };
    PMPI_Topo_test(comm, &topology);
    if (topology == MPI_CART) {
        PMPI_Cartdim_get(comm, &count);
        degrees.in = degrees.out = 2 * count;
    } else if (topology == MPI_GRAPH) {
        PMPI_Comm_rank(comm, &rank);
        PMPI_Graph_neighbors_count(comm, rank, &count);
        degrees.in = degrees.out = count;
    } else if (topology == MPI_DIST_GRAPH) {
        PMPI_Dist_graph_neighbors_count(comm, &degrees.in, &degrees.out, &(int){ 0 });
    }
    return degrees;
}
