/* derived.h - the datatype constructors. */
#pragma once

#include "mpi/core/numbers.h"
#include "mpi/datatype/datatype.h"

int datatype_contiguous(MPI_Count count, struct datatype *old, struct datatype **out);
int datatype_vector(MPI_Count count, MPI_Count length, MPI_Count stride, struct datatype *old,
                    struct datatype **out);
int datatype_hvector(MPI_Count count, MPI_Count length, MPI_Count stride, struct datatype *old,
                     struct datatype **out);
int datatype_indexed(MPI_Count count, struct numbers lengths, struct numbers displacements,
                     struct datatype *old, struct datatype **out);
int datatype_struct(MPI_Count count, struct numbers lengths, struct numbers displacements,
                    const MPI_Datatype types[], struct datatype **out);
int datatype_resized(struct datatype *old, MPI_Count lb, MPI_Count extent, struct datatype **out);
