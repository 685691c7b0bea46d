/* access.h - the one-sided operations. `out` is NULL in the forms that have no request. */
#pragma once

#include "mpi/rma/command.h"

/* Where an operation aims, as the program says it. */
struct aim {
    int rank;
    MPI_Aint displacement;
    MPI_Count count;
    struct datatype *type;
};

#define AIM(rank, displacement, count, type) ((struct aim){ rank, displacement, count, type })

int rma_put(struct data origin, struct aim aim, struct win *win, struct request **out);
int rma_get(struct data result, struct aim aim, struct win *win, struct request **out);
int rma_accumulate(struct data origin, struct aim aim, const struct op *op, struct win *win,
                   struct request **out);
/* With MPI_NO_OP, `origin` is not looked at. */
int rma_fetch(struct data origin, struct data result, struct aim aim, const struct op *op,
              struct win *win, struct request **out);
int rma_swap(const void *value, const void *expected, void *result, struct aim aim,
             struct win *win);
