/* rma.h - the one-sided operations. `out` is NULL in the forms that have no request. */
#pragma once

#include "mpi/rma/am_origin.h"

/* Where an operation aims, as the program says it. */
struct rma_target {
    int rank;
    MPI_Aint displacement;
    MPI_Count count;
    struct datatype *type;
};

#define RMA_TARGET(rank, displacement, count, type)                                                \
    ((struct rma_target){ rank, displacement, count, type })

int rma_put(struct data origin, struct rma_target target, struct win *win, struct request **out);
int rma_get(struct data result, struct rma_target target, struct win *win, struct request **out);
int rma_accumulate(struct data origin, struct rma_target target, const struct op *op,
                   struct win *win, struct request **out);
/* With MPI_NO_OP, `origin` is not looked at. */
int rma_get_accumulate(struct data origin, struct data result, struct rma_target target,
                       const struct op *op, struct win *win, struct request **out);
int rma_compare_and_swap(const void *value, const void *expected, void *result,
                         struct rma_target target, struct win *win);
