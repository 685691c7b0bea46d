/* op.h - reduction operations. A predefined one also takes a derived type made of one type. */
#pragma once

#include "mpi/datatype/data.h"

/* Sets out[i] = a[i] OP b[i]. `out` may be `a` or `b`, but must not overlap them otherwise. */
typedef void op_kernel(void *out, const void *a, const void *b, size_t count);

struct op_kernels {
    MPI_Op handle;
    const char *name;
    unsigned categories; /* of the types that it applies to */
    op_kernel *by_element[ELEMENT_COUNT];
};

struct op {
    struct object object;
    bool commutes;
    const struct op_kernels *kernels; /* NULL for the program's own, which has one of these: */
    MPI_User_function *function;
    MPI_User_function_c *large_function;
};

void op_predefine_all(void);
/* Whether the operation can reduce the type. Returns an error class. */
int op_check(const struct op *op, const struct datatype *type);
/* out = a OP b, all shaped as `out`. It may be `b`; or it may be `a`, and then `b` is spoiled. */
void op_reduce(const struct op *op, struct data out, const void *a, const void *b);
/* into = from OP into, as far as both reach. It is predefined, and they are made of `basic`. */
void op_accumulate(const struct op *op, struct datatype *basic, const struct data *from,
                   const struct data *into);

int op_create(void (*function)(void), int commutes, struct op **out, bool is_large);
int op_commutes(const struct op *op, int *commutes);
int op_reduce_local(struct data from, void *into, const struct op *op);
