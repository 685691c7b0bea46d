/* choice.h - choice buffers that are declared TYPE(*), DIMENSION(..), and so come as descriptors.
 * A contiguous one is just its address. For any other, see mpi/core/section_fortran.h. */
#pragma once

#include "mpi/core/section_fortran.h"

size_t choice_element_size(const void *descriptor);

/* Prepares a call's buffers. Returns an error class, which the error handler has already seen.
 * Even then, muster_section_close must follow for each buffer that has `made` set. */
int choice_open(const char *call, int owner, struct section_buffer buffers[], int count);
