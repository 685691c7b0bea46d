/* array_type.h - builds the layouts of subarrays and distributed arrays.
 * Both functions check the constructor's arguments, which they read from `contents`, and return an
 * error class. The extent of the new type is that of the whole array. */
#pragma once

#include "mpi/datatype/type_contents.h"

int array_type_subarray(const struct type_contents *contents, struct datatype **out);
int array_type_darray(const struct type_contents *contents, struct datatype **out);
