/* front.h - a front: a library with another MPI's ABI, which runs programs on Muster's.
 *
 *     Fortran program --> mpi/fortran/ --.                       .---------------------.
 *                                         >--> bindings.c -----> | libmpi_abi.so, the  |
 *     C program -------------------------'     (generated)       | core, loaded locally|
 *                                                                '---------------------'
 *
 * The files here and in mpi/fortran/ are compiled once for each ABI, with an <mpi.h> that has that
 * ABI's types and values. So MPI_SUM is the program's value, and CORE_SUM is the library's. A front
 * only converts: the core checks each argument, and runs the error handlers.
 *
 * An ABI is described by its header here (mpich.h or openmpi.h), and by its columns in
 * mpi/api/front_values.txt and front_names.txt. mpi/api/front_kinds.py says how each kind of
 * parameter is converted.
 *
 * The core's functions have the same names as the front's. So the front does not link to it, but
 * loads it into a scope of its own, and calls it through the pointers in `core`. */
#pragma once

#include <core.h>

#include "common/dynamic.h"

#define EXPORTED __attribute__((visibility("default")))
#define PROFILING_ALIAS(name)                                                                      \
    EXPORTED __attribute__((weak, alias("P" #name))) extern __typeof__(name) name

/* Begins the definition of a call that <mpi.h> does not declare. */
#define FRONT_EXTRA(name, ...)                                                                     \
    EXPORTED int P##name(__VA_ARGS__);                                                             \
    EXPORTED __attribute__((weak, alias("P" #name))) int name(__VA_ARGS__);                        \
    int P##name(__VA_ARGS__)

/* These are generated. */
extern const struct dynamic_symbol front_core_symbols[];
extern const size_t front_core_symbol_count;

extern const struct abi_services *front_services;

/* Loads the core, once. It is a constructor, but another library's may call MPI before it runs. */
void front_load(void);

/* Each defines a call that the other MPI has, and Muster has not. Fortran's ends the job, because
 * nothing says which of its arguments takes the error. */
#define FRONT_UNSUPPORTED_IN_C(name)                                                               \
    EXPORTED int P##name(void);                                                                    \
    int P##name(void)                                                                              \
    {                                                                                              \
        static bool named;                                                                         \
        return error_from_core(front_services->raise_unsupported(#name, &named));                  \
    }
#define FRONT_UNSUPPORTED_IN_FORTRAN(name)                                                         \
    EXPORTED void p##name##_(void);                                                                \
    void p##name##_(void)                                                                          \
    {                                                                                              \
        front_services->raise_unsupported(#name, NULL);                                            \
    }
