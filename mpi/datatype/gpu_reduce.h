/* gpu_reduce.h - predefined reductions where some of the operands are on a GPU.
 * The CPU does the arithmetic. Each GPU operand passes through a pipeline, so copying overlaps
 * it. */
#pragma once

#include "mpi/datatype/op.h"

/* Computes out = a OP b over `length` packed bytes, and returns when the result is in place. An
 * operand on a GPU may have any layout, but one in host memory must be a plain array. */
void gpu_reduce_on_host(op_kernel *kernel, size_t element_size, const struct data *out,
                        const struct data *a, const struct data *b, size_t length);
