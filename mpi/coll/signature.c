#include "mpi/coll/signature.h"

_Static_assert(COLL_CALLS - 1 <= SIGNATURE_CALL >> SIGNATURE_CALL_SHIFT, "too many calls");

static const struct {
    const char *name;
    bool has_root;
} calls[(SIGNATURE_CALL >> SIGNATURE_CALL_SHIFT) + 1] = {
    [COLL_BARRIER] = { "MPI_Barrier" },
    [COLL_BCAST] = { "MPI_Bcast", true },
    [COLL_GATHER] = { "MPI_Gather", true },
    [COLL_GATHERV] = { "MPI_Gatherv", true },
    [COLL_SCATTER] = { "MPI_Scatter", true },
    [COLL_SCATTERV] = { "MPI_Scatterv", true },
    [COLL_ALLGATHER] = { "MPI_Allgather" },
    [COLL_ALLGATHERV] = { "MPI_Allgatherv" },
    [COLL_ALLTOALL] = { "MPI_Alltoall" },
    [COLL_ALLTOALLV] = { "MPI_Alltoallv" },
    [COLL_ALLTOALLW] = { "MPI_Alltoallw" },
    [COLL_NEIGHBOUR_ALLGATHER] = { "MPI_Neighbor_allgather" },
    [COLL_NEIGHBOUR_ALLGATHERV] = { "MPI_Neighbor_allgatherv" },
    [COLL_NEIGHBOUR_ALLTOALL] = { "MPI_Neighbor_alltoall" },
    [COLL_NEIGHBOUR_ALLTOALLV] = { "MPI_Neighbor_alltoallv" },
    [COLL_NEIGHBOUR_ALLTOALLW] = { "MPI_Neighbor_alltoallw" },
    [COLL_REDUCE] = { "MPI_Reduce", true },
    [COLL_ALLREDUCE] = { "MPI_Allreduce" },
    [COLL_REDUCE_SCATTER_BLOCK] = { "MPI_Reduce_scatter_block" },
    [COLL_REDUCE_SCATTER] = { "MPI_Reduce_scatter" },
    [COLL_SCAN] = { "MPI_Scan" },
    [COLL_EXSCAN] = { "MPI_Exscan" },
    [COLL_COMM_DUP] = { "a call such as MPI_Comm_dup, MPI_Win_create or MPI_File_open" },
    [COLL_COMM_SPLIT] = { "a call such as MPI_Comm_split, MPI_Comm_create or MPI_Cart_create" },
    [COLL_INTERCOMM_CREATE] = { "MPI_Intercomm_create" },
    [COLL_INTERCOMM_MERGE] = { "MPI_Intercomm_merge" },
    [COLL_DIST_GRAPH_CREATE] = { "MPI_Dist_graph_create" },
    [COLL_INTERNAL_BARRIER] = { "the barrier of a call such as MPI_Win_fence" },
    [COLL_INTERNAL_ALLGATHER] = { "the allgather of a call such as MPI_Win_allocate" },
    [COLL_ERROR_CHECK] = { "the check for errors of a call such as MPI_File_sync" },
};

bool signature_shows_mismatch(uint32_t own, uint32_t got)
{
    if (got & SIGNATURE_FAILED)
        return got & SIGNATURE_CALL;
    /* The root of an intercommunicator's reduce need not give an operation. */
    return own != (own & SIGNATURE_OP ? got : got & ~(uint32_t)SIGNATURE_OP);
}

static const char *op_name(uint32_t code)
{
    if (code >= SIGNATURE_COMMUTATIVE_OP)
        return code == SIGNATURE_COMMUTATIVE_OP ? "a commutative user-defined operation"
                                                : "a noncommutative user-defined operation";
    const struct op *op =
        handle_find(handle_fromint(handle_toint(MPI_OP_NULL) + (int)code), HANDLE_OP);
    return op ? op->object.name : NULL;
}

void signature_print(struct buffer *out, uint32_t signature, uint32_t other)
{
    uint32_t call = (signature & SIGNATURE_CALL) >> SIGNATURE_CALL_SHIFT;
    const char *op = op_name((signature & SIGNATURE_OP) >> SIGNATURE_OP_SHIFT);
    uint32_t differences = (signature ^ other) & ~(uint32_t)SIGNATURE_FAILED;
    buffer_printf(out, "%s", calls[call].name ? calls[call].name : "an unknown call");
    if (op)
        buffer_printf(out, " with %s", op);
    if (calls[call].has_root || (differences && differences <= SIGNATURE_ROOT))
        buffer_printf(out, " %s root %u", op ? "and" : "with", signature & SIGNATURE_ROOT);
}
