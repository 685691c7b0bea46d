#include "mpi/core/comm.h"

int comm_check_inter(const struct comm *comm, bool wanted)
{
    if (comm_is_inter(comm) == wanted)
        return MPI_SUCCESS;
    return error_set(MPI_ERR_COMM, "this call needs an %scommunicator", wanted ? "inter" : "intra");
}

int comm_check_topology(const struct comm *comm, int kind)
{
    if (comm->topology && (kind == MPI_UNDEFINED || comm->topology->kind == kind))
        return MPI_SUCCESS;
    return error_set(MPI_ERR_TOPOLOGY, "the communicator has no %stopology",
                     kind == MPI_CART         ? "Cartesian "
                     : kind == MPI_GRAPH      ? "graph "
                     : kind == MPI_DIST_GRAPH ? "distributed graph "
                                              : "");
}

int comm_rank(const struct comm *comm, int *rank)
{
    *rank = comm->local.rank;
    return MPI_SUCCESS;
}

int comm_size(const struct comm *comm, int *size)
{
    *size = comm->local.size;
    return MPI_SUCCESS;
}

int comm_remote_size(const struct comm *comm, int *size)
{
    *size = comm->remote.size;
    return comm_check_inter(comm, true);
}

int comm_test_inter(const struct comm *comm, int *flag)
{
    *flag = comm_is_inter(comm);
    return MPI_SUCCESS;
}
