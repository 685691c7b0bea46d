/* names.h - the names of other MPIs' libraries and symbols, and what Muster has in their place. */
#pragma once

#include <stdbool.h>

enum family { FAMILY_NONE, FAMILY_MPICH, FAMILY_OPEN_MPI, FAMILY_STANDARD };

/* The family of a library's soname, or of its full name, such as libmpi.so.40.30.4. */
enum family names_family(const char *library);
/* Muster's library for a family, relative to the audit library's folder. */
const char *names_replacement(enum family family);
/* Whether it is an MPI library's name without a version, which does not tell its family. */
bool names_is_unversioned(const char *library);
/* Whether it is one of the libraries beneath Open MPI's, which its mpifort links as well. */
bool names_is_open_mpi_runtime(const char *library);
bool names_is_cxx_library(const char *library);

/* Whether only the programs and libraries of Open MPI or MPICH itself would import this. */
bool names_is_internal(const char *symbol);
/* Whether it belongs to the module mpi_f08. */
bool names_is_f08(const char *symbol);
/* Whether it belongs to the C++ classes, and is not one of the few that the fronts have. */
bool names_is_missing_cxx(const char *symbol);
