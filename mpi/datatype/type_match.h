/* type_match.h - finds the predefined datatype that fits a description.
 * Each function returns an error class, and on success gives the caller a reference. */
#pragma once

#include "mpi/datatype/datatype.h"

/* MPI_Type_match_size. */
int type_match_size(int class, int size, struct datatype **out);
/* MPI_Type_get_value_index. Outputs NULL if no predefined pair has those two types. */
int type_match_pair(const struct datatype *value, const struct datatype *index,
                    struct datatype **out);
/* MPI_Type_create_f90_real, _complex and _integer. `precision` is MPI_UNDEFINED for an integer. */
int type_match_f90(int combiner, int precision, int range, struct datatype **out);
