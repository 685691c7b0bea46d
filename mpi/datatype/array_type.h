/* array_type.h - the datatypes for parts of arrays of several dimensions. */
#pragma once

#include "mpi/datatype/type_contents.h"

int array_type_subarray(const struct type_contents *contents, struct datatype **out);
int array_type_darray(const struct type_contents *contents, struct datatype **out);
