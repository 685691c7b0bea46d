/* entry.h - defines what a Fortran program calls, by gfortran's conventions: the name is in lower
 * case and ends in an underscore, arguments come by reference, and strings' lengths come last.
 * Entry points call C's PMPI_ functions, so a profiler sees each call once. */
#pragma once

#include <mpi.h>

typedef void procedure(void);

#define EXPORTED __attribute__((visibility("default")))
#define ENTRY_ALIAS(name, original)                                                                \
    EXPORTED __attribute__((weak, alias(#original))) __typeof__(original) name

/* Begins the definition of pmpi_NAME_. A profiler can replace its alias, mpi_NAME_. */
#define ENTRY(result, name, ...)                                                                   \
    EXPORTED result pmpi_##name##_(__VA_ARGS__);                                                   \
    ENTRY_ALIAS(mpi_##name##_, pmpi_##name##_);                                                    \
    result pmpi_##name##_(__VA_ARGS__)

/* Gives an entry point of the same file a second name. */
#define ENTRY_SYNONYM(name, original)                                                              \
    ENTRY_ALIAS(pmpi_##name##_, pmpi_##original##_);                                               \
    ENTRY_ALIAS(mpi_##name##_, pmpi_##original##_)
