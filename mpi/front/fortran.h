/* fortran.h - what mpi/fortran/convert.h needs of a front. The build includes it ahead of each file
 * there, which then calls the front's C functions as it would the core's. */
#pragma once

#include "mpi/front/handles.h"

#define CONVERT_F2C(Kind, number)                                                                  \
    ((MPI_##Kind)(FRONT_FORTRAN_HANDLES_ARE_THE_SAME ? FRONT_BITS(number)                          \
                                                     : front_from_fortran(FRONT_##Kind, number)))
#define CONVERT_C2F(Kind, handle) front_to_fortran(FRONT_##Kind, FRONT_BITS(handle))
#define CONVERT_MARK_FORTRAN(Kind, handle)                                                         \
    front_services->mark_fortran((const void *)FRONT_TO_CORE(Kind, handle))
#define CONVERT_KEY_FOR_LIBRARY(key) key_to_core(key)
