/* op.h - reduction operations, and applying them to buffers.
 * A predefined operation has a kernel for each C type. As an extension, it also accepts a derived
 * datatype that is made of a single predefined type. Any operand may be on a GPU. */
#pragma once

#include "mpi/datatype/data.h"

/* Sets out[i] = a[i] OP b[i]. `out` may be `a` or `b`, but must not overlap them otherwise. */
typedef void op_kernel(void *out, const void *a, const void *b, size_t count);

/* A predefined operation. MPI_REPLACE and MPI_NO_OP have no categories and no kernels. */
struct op_kernels {
    MPI_Op handle;
    const char *name;
    unsigned categories;                  /* the element categories that it applies to */
    op_kernel *by_element[ELEMENT_COUNT]; /* NULL where it does not apply */
};

struct op {
    struct object object;
    bool commutes;
    const struct op_kernels *kernels; /* NULL if it is user-defined */

    /* A user-defined operation has one of these. */
    MPI_User_function *function;
    MPI_User_function_c *large_function;
};

/* Sets up the predefined operations and their handles, when the runtime starts. */
void op_predefine_all(void);
/* Returns MPI_ERR_OP unless the operation can reduce the type. */
int op_check(const struct op *op, const struct datatype *type);
/* Computes out = a OP b, where `a` and `b` are the bases of buffers with out's count and type,
 * which has passed op_check. `out` may be `b`. It may also be `a`, but then `b` may be overwritten,
 * because a user-defined function leaves its result in its second operand. The library's lock is
 * released while such a function runs. */
void op_reduce(const struct op *op, struct data out, const void *a, const void *b);
/* Computes into = from OP into, until the shorter buffer ends, as MPI_Accumulate does. The
 * operation is predefined. The layouts may differ, and both are read as elements of `basic`. */
void op_accumulate(const struct op *op, struct datatype *basic, const struct data *from,
                   const struct data *into);

/* MPI_Op_create, MPI_Op_commutative and MPI_Reduce_local. */
int op_create(void (*function)(void), int commutes, struct op **out, bool is_large);
int op_commutes(const struct op *op, int *commutes);
int op_reduce_local(struct data from, void *into, const struct op *op);
