/* pack.h - MPI_Pack and its kin. `representation` is NULL for the native one. */
#pragma once

#include "mpi/datatype/data.h"

int pack_data(const char *representation, struct data from, void *into, MPI_Count room,
              MPI_Count *position);
int pack_unpack_data(const char *representation, const void *from, MPI_Count length,
                     MPI_Count *position, struct data into);
int pack_size(const char *representation, MPI_Count count, const struct datatype *type,
              MPI_Count *size);
