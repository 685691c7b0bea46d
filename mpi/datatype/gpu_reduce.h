/* gpu_reduce.h - reduces arrays of which some are on a GPU. The CPU does the arithmetic. */
#pragma once

#include "mpi/datatype/op.h"

/* out = a OP b, over `length` bytes of elements without gaps. A buffer on the host is an array. */
void gpu_reduce_on_host(op_kernel *kernel, size_t element_size, const struct data *out,
                        const struct data *a, const struct data *b, size_t length);
