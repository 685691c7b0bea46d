/* host_copy.h - a temporary copy, in host memory, of a buffer that is on a GPU. */
#pragma once

#include "mpi/datatype/data.h"

/* A buffer for code that can only work on the host's memory: the original, if it is there. */
struct host_copy {
    struct data data, original;
    void *memory;
};

struct host_copy host_copy_open(struct data original);
void host_copy_close(struct host_copy *copy, bool has_changed);
