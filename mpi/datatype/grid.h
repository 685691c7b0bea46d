/* grid.h - the datatypes for parts of arrays of several dimensions. */
#pragma once

#include "mpi/datatype/recipe.h"

int grid_subarray(const struct recipe *recipe, struct datatype **out);
int grid_darray(const struct recipe *recipe, struct datatype **out);
