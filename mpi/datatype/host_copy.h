/* host_copy.h - a temporary copy, in host memory, of a whole buffer that is on a GPU.
 * It serves code that needs the buffer's own layout but runs on the CPU: user-defined operations
 * and conversions between data representations. A buffer in host memory is used in place, so
 * callers need not tell the two cases apart. */
#pragma once

#include "mpi/datatype/data.h"

struct host_copy {
    struct data data;     /* the buffer to work on, which is always in host memory */
    struct data original; /* the program's buffer */
    void *memory;         /* the allocation behind `data`, or NULL if that is the original */
};

/* Copies the buffer if it is on a GPU. Running out of memory ends the process. */
struct host_copy host_copy_open(struct data original);
/* Writes the copy back if it has changed, and frees it. */
void host_copy_close(struct host_copy *copy, bool has_changed);
