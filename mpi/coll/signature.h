/* signature.h - what every message of a collective says about the call that sent it.
 *
 * It is 31 bits that travel in the envelope (engine/frame.h), and that are equal at all the ranks
 * of a correct call. A call's blocking, nonblocking and persistent forms have the same signature.
 *
 *     | failed: 1 | call: 5 | operation: 5 | root: 20 |
 *
 * Only a root's low bits fit, so roots that differ by a multiple of 2^20 look the same. So do two
 * user-defined operations, unless only one commutes: nothing else about them is the same in every
 * process. */
#pragma once

#include "common/buffer.h"
#include "mpi/datatype/op.h"

/* A call's v and w forms follow it in the order of a buffer_layout's forms. */
enum coll_call {
    COLL_NO_CALL,
    COLL_BARRIER,
    COLL_BCAST,
    COLL_GATHER,
    COLL_GATHERV,
    COLL_SCATTER,
    COLL_SCATTERV,
    COLL_ALLGATHER,
    COLL_ALLGATHERV,
    COLL_ALLTOALL,
    COLL_ALLTOALLV,
    COLL_ALLTOALLW,
    COLL_NEIGHBOUR_ALLGATHER,
    COLL_NEIGHBOUR_ALLGATHERV,
    COLL_NEIGHBOUR_ALLTOALL,
    COLL_NEIGHBOUR_ALLTOALLV,
    COLL_NEIGHBOUR_ALLTOALLW,
    COLL_REDUCE,
    COLL_ALLREDUCE,
    COLL_REDUCE_SCATTER_BLOCK,
    COLL_REDUCE_SCATTER,
    COLL_SCAN,
    COLL_EXSCAN,
    /* The library's own collectives, which must not pass for the program's */
    COLL_COMM_DUP,
    COLL_COMM_SPLIT,
    COLL_INTERCOMM_CREATE,
    COLL_INTERCOMM_MERGE,
    COLL_DIST_GRAPH_CREATE,
    COLL_INTERNAL_BARRIER,
    COLL_INTERNAL_ALLGATHER,
    COLL_ERROR_CHECK,
    COLL_CALLS
};

enum {
    SIGNATURE_ROOT = (1 << 20) - 1,
    /* An allreduce has this for a root if it is over 1 KiB. Ranks that disagree on that
     * run algorithms that would never hear from each other. */
    SIGNATURE_LONG = 1,
    SIGNATURE_OP_SHIFT = 20,
    SIGNATURE_OP = 31 << SIGNATURE_OP_SHIFT,
    SIGNATURE_CALL_SHIFT = 25,
    SIGNATURE_CALL = 31 << SIGNATURE_CALL_SHIFT,
    /* The sender's data is not valid. The other bits are then the signature of some rank that is in
     * a mismatched call, or else COLL_NO_CALL with an error class in place of the root. */
    SIGNATURE_FAILED = 1 << 30,
};

/* A predefined operation's code is its handle's distance from MPI_OP_NULL, which is below these. */
enum { SIGNATURE_COMMUTATIVE_OP = 30, SIGNATURE_NONCOMMUTATIVE_OP };

static inline uint32_t signature_of_call(enum coll_call call, int root)
{
    return (uint32_t)call << SIGNATURE_CALL_SHIFT | ((uint32_t)root & SIGNATURE_ROOT);
}

static inline uint32_t signature_of_op(const struct op *op)
{
    uintptr_t code = op->kernels    ? (uintptr_t)op->object.handle - (uintptr_t)MPI_OP_NULL
                     : op->commutes ? SIGNATURE_COMMUTATIVE_OP
                                    : SIGNATURE_NONCOMMUTATIVE_OP;
    ASSERT(!op->kernels || code < SIGNATURE_COMMUTATIVE_OP);
    return (uint32_t)code << SIGNATURE_OP_SHIFT;
}

/* Whether a message with the signature `got`, which may be any number, shows that some rank is in
 * another call than `own`, or has another root or operation. */
bool signature_shows_mismatch(uint32_t own, uint32_t got);
/* Appends a text such as "MPI_Reduce with MPI_SUM and root 2". `other` is the signature that it is
 * being told apart from. Both may be any number. */
void signature_print(struct buffer *out, uint32_t signature, uint32_t other);
