/* type_match.h - finds the predefined datatype that fits a description. */
#pragma once

#include "mpi/datatype/datatype.h"

int type_match_size(int class, int size, struct datatype **out);
/* Gives NULL if there is no such pair. */
int type_match_pair(const struct datatype *value, const struct datatype *index,
                    struct datatype **out);
/* The type of a Fortran kind. An integer has no precision. */
int type_match_f90(int combiner, int precision, int range, struct datatype **out);
