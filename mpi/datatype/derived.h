/* derived.h - the datatype constructors. `is_large` says that the call was the _c form. */
#pragma once

#include "mpi/datatype/type_contents.h"

int datatype_dup(struct datatype *old, struct datatype **out);
int datatype_contiguous(MPI_Count count, struct datatype *old, struct datatype **out,
                        bool is_large);
int datatype_vector(MPI_Count count, MPI_Count length, MPI_Count stride, struct datatype *old,
                    struct datatype **out, int combiner, bool is_large);
int datatype_indexed(MPI_Count count, struct numbers lengths, struct numbers displacements,
                     struct datatype *old, struct datatype **out, int combiner, bool is_large);
int datatype_indexed_block(MPI_Count count, MPI_Count length, struct numbers displacements,
                           struct datatype *old, struct datatype **out, int combiner,
                           bool is_large);
int datatype_struct(MPI_Count count, struct numbers lengths, struct numbers displacements,
                    const MPI_Datatype types[], struct datatype **out, bool is_large);
int datatype_subarray(int dimensions, struct numbers sizes, struct numbers subsizes,
                      struct numbers starts, int order, struct datatype *old, struct datatype **out,
                      bool is_large);
int datatype_darray(int size, int rank, int dimensions, struct numbers sizes,
                    const int distributions[], const int block_sizes[], const int grid[], int order,
                    struct datatype *old, struct datatype **out, bool is_large);
int datatype_resized(struct datatype *old, MPI_Count lb, MPI_Count extent, struct datatype **out,
                     bool is_large);
int datatype_free(struct datatype *type);

/* Gives the bytes that a predefined type takes in some other representation. */
typedef int datatype_size_function(void *context, const struct datatype *basic, MPI_Aint *size);
/* Makes what the same constructors would have made from predefined types of those sizes. */
int datatype_translate(const struct datatype *type, datatype_size_function *size_of, void *context,
                       struct datatype **out);
