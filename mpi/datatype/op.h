/* op.h - reduction operations. */
#pragma once

#include "mpi/datatype/datatype.h"

/* Sets out[i] = a[i] OP b[i]. `out` may be `a` or `b`, but must not overlap them otherwise. */
typedef void op_kernel(void *out, const void *a, const void *b, size_t count);

struct op {
    MPI_Op handle;
    const char *name;
    unsigned categories; /* of the types that it applies to */
    op_kernel *kernels[ELEMENT_COUNT];
};

void ops_predefine(void);
/* Returns an error class. */
int op_find_kernel(const struct op *op, const struct datatype *type, op_kernel **out);
