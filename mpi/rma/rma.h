/* rma.h - MPI_Put, MPI_Get and the other one-sided operations. Start reading at window.h.
 * They check their arguments, and then apply the operation in shared memory or send it to the
 * target's server. `out` gets the request of MPI_Rput and its like, and is NULL for the others. */
#pragma once

#include "mpi/datatype/op.h"
#include "mpi/engine/request.h"
#include "mpi/rma/window.h"

/* The target buffer as the program describes it, not yet checked. */
struct rma_target {
    int rank;
    MPI_Aint displacement; /* in that rank's displacement units */
    MPI_Count count;
    struct datatype *type;
};

#define RMA_TARGET(rank, displacement, count, type)                                                \
    ((struct rma_target){ rank, displacement, count, type })

int rma_put(struct data origin, struct rma_target target, struct win *win, struct request **out);
int rma_get(struct data result, struct rma_target target, struct win *win, struct request **out);
int rma_accumulate(struct data origin, struct rma_target target, const struct op *op,
                   struct win *win, struct request **out);
/* Also MPI_Fetch_and_op. With MPI_NO_OP, `origin` is ignored. */
int rma_get_accumulate(struct data origin, struct data result, struct rma_target target,
                       const struct op *op, struct win *win, struct request **out);
int rma_compare_and_swap(const void *value, const void *expected, void *result,
                         struct rma_target target, struct win *win);
