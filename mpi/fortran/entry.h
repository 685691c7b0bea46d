/* entry.h - macros that define the entry points that Fortran programs call.
 * They follow gfortran's conventions: the name is in lower case and ends in an underscore,
 * arguments are passed by reference, and the lengths of strings follow as hidden arguments. An
 * entry point calls C's PMPI_ function, so that a profiler sees each call only once. */
#pragma once

#include <mpi.h>

/* A Fortran procedure with any arguments. */
typedef void procedure(void);

/* The C function that an entry point calls. A front may choose the other name. */
#ifndef ENTRY_CALL
#define ENTRY_CALL(name) PMPI_##name
#endif

#define EXPORTED __attribute__((visibility("default")))
#define ENTRY_ALIAS(name, original)                                                                \
    EXPORTED __attribute__((weak, alias(#original))) __typeof__(original) name

/* Begins the definition of pmpi_NAME_, and makes mpi_NAME_ a weak alias that a profiler can
 * replace. */
#define ENTRY(result, name, ...)                                                                   \
    EXPORTED result pmpi_##name##_(__VA_ARGS__);                                                   \
    ENTRY_ALIAS(mpi_##name##_, pmpi_##name##_);                                                    \
    result pmpi_##name##_(__VA_ARGS__)

/* The same for a subroutine that is BIND(C), whose name has no underscore at the end. */
#define ENTRY_BIND_C(name, ...)                                                                    \
    EXPORTED void pmpi_##name(__VA_ARGS__);                                                        \
    ENTRY_ALIAS(mpi_##name, pmpi_##name);                                                          \
    void pmpi_##name(__VA_ARGS__)

/* Gives an entry point of the same file a second name. */
#define ENTRY_SYNONYM(name, original)                                                              \
    ENTRY_ALIAS(pmpi_##name##_, pmpi_##original##_);                                               \
    ENTRY_ALIAS(mpi_##name##_, pmpi_##original##_)
