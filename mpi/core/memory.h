/* memory.h - MPI_Alloc_mem, and the memory of windows that is not shared. */
#pragma once

#include "mpi/core/info.h"

/* `out` points to a pointer. */
int memory_allocate(MPI_Aint size, const struct info *hints, void *out);
int memory_free(void *memory);
