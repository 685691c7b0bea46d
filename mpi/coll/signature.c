#include "mpi/coll/signature.h"

_Static_assert(COLL_CALLS - 1 <= SIGNATURE_CALL >> SIGNATURE_CALL_SHIFT, "too many calls");

static const struct {
    const char *name;
    bool has_root;
} calls[(SIGNATURE_CALL >> SIGNATURE_CALL_SHIFT) + 1] = {
    [COLL_BARRIER] = { .name = "MPI_Barrier" },
    [COLL_BCAST] = { .name = "MPI_Bcast", .has_root = true },
    [COLL_GATHER] = { .name = "MPI_Gather", .has_root = true },
    [COLL_GATHERV] = { .name = "MPI_Gatherv", .has_root = true },
    [COLL_SCATTER] = { .name = "MPI_Scatter", .has_root = true },
    [COLL_SCATTERV] = { .name = "MPI_Scatterv", .has_root = true },
    [COLL_ALLGATHER] = { .name = "MPI_Allgather" },
    [COLL_ALLGATHERV] = { .name = "MPI_Allgatherv" },
    [COLL_ALLTOALL] = { .name = "MPI_Alltoall" },
    [COLL_ALLTOALLV] = { .name = "MPI_Alltoallv" },
    [COLL_ALLTOALLW] = { .name = "MPI_Alltoallw" },
    [COLL_NEIGHBOUR_ALLGATHER] = { .name = "MPI_Neighbor_allgather" },
    [COLL_NEIGHBOUR_ALLGATHERV] = { .name = "MPI_Neighbor_allgatherv" },
    [COLL_NEIGHBOUR_ALLTOALL] = { .name = "MPI_Neighbor_alltoall" },
    [COLL_NEIGHBOUR_ALLTOALLV] = { .name = "MPI_Neighbor_alltoallv" },
    [COLL_NEIGHBOUR_ALLTOALLW] = { .name = "MPI_Neighbor_alltoallw" },
    [COLL_REDUCE] = { .name = "MPI_Reduce", .has_root = true },
    [COLL_ALLREDUCE] = { .name = "MPI_Allreduce" },
    [COLL_REDUCE_SCATTER_BLOCK] = { .name = "MPI_Reduce_scatter_block" },
    [COLL_REDUCE_SCATTER] = { .name = "MPI_Reduce_scatter" },
    [COLL_SCAN] = { .name = "MPI_Scan" },
    [COLL_EXSCAN] = { .name = "MPI_Exscan" },
    [COLL_COMM_DUP] = { .name = "a call such as MPI_Comm_dup, MPI_Win_create or MPI_File_open" },
    [COLL_COMM_SPLIT] = { .name =
                              "a call such as MPI_Comm_split, MPI_Comm_create or MPI_Cart_create" },
    [COLL_INTERCOMM_CREATE] = { .name = "MPI_Intercomm_create" },
    [COLL_INTERCOMM_MERGE] = { .name = "MPI_Intercomm_merge" },
    [COLL_DIST_GRAPH_CREATE] = { .name = "MPI_Dist_graph_create" },
    [COLL_INTERNAL_BARRIER] = { .name = "the barrier of a call such as MPI_Win_fence" },
    [COLL_INTERNAL_ALLGATHER] = { .name = "the allgather of a call such as MPI_Win_allocate" },
    [COLL_ERROR_CHECK] = { .name = "the check for errors of a call such as MPI_File_sync" },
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
    if (call == COLL_ALLREDUCE && differences == SIGNATURE_LONG)
        buffer_printf(out, " and %s 1 KiB of data",
                      signature & SIGNATURE_LONG ? "over" : "at most");
    else if (calls[call].has_root || (differences && differences <= SIGNATURE_ROOT))
        buffer_printf(out, " %s root %u", op ? "and" : "with", signature & SIGNATURE_ROOT);
}
