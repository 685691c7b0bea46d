/* derived.h - the constructors of derived datatypes.
 *
 * Each records its arguments as the type's contents, and builds the layout from that record. Each
 * returns an error class, and on success gives the caller a reference to an uncommitted type.
 *
 * `is_large` says that the call was the _c form. Where one function serves two calls, `combiner`
 * says which, and so whether displacements count elements or bytes. */
#pragma once

#include "mpi/datatype/type_contents.h"

/* MPI_Type_dup. The copy inherits the committed state, and attributes through their callbacks. */
int datatype_dup(struct datatype *old, struct datatype **out);
/* MPI_Type_contiguous. */
int datatype_contiguous(MPI_Count count, struct datatype *old, struct datatype **out,
                        bool is_large);
/* MPI_Type_vector and MPI_Type_create_hvector. */
int datatype_vector(MPI_Count count, MPI_Count length, MPI_Count stride, struct datatype *old,
                    struct datatype **out, int combiner, bool is_large);
/* MPI_Type_indexed and MPI_Type_create_hindexed. */
int datatype_indexed(MPI_Count count, struct numbers lengths, struct numbers displacements,
                     struct datatype *old, struct datatype **out, int combiner, bool is_large);
/* MPI_Type_create_indexed_block and MPI_Type_create_hindexed_block. */
int datatype_indexed_block(MPI_Count count, MPI_Count length, struct numbers displacements,
                           struct datatype *old, struct datatype **out, int combiner,
                           bool is_large);
/* MPI_Type_create_struct. */
int datatype_struct(MPI_Count count, struct numbers lengths, struct numbers displacements,
                    const MPI_Datatype types[], struct datatype **out, bool is_large);
/* MPI_Type_create_subarray. */
int datatype_subarray(int dimensions, struct numbers sizes, struct numbers subsizes,
                      struct numbers starts, int order, struct datatype *old, struct datatype **out,
                      bool is_large);
/* MPI_Type_create_darray. */
int datatype_darray(int size, int rank, int dimensions, struct numbers sizes,
                    const int distributions[], const int block_sizes[], const int grid[], int order,
                    struct datatype *old, struct datatype **out, bool is_large);
/* MPI_Type_create_resized. */
int datatype_resized(struct datatype *old, MPI_Count lb, MPI_Count extent, struct datatype **out,
                     bool is_large);
/* MPI_Type_free. The type lives on while other types or pending operations refer to it. */
int datatype_free(struct datatype *type);

/* Outputs the size of a predefined type in another data representation. Returns an error class. */
typedef int datatype_size_function(void *context, const struct datatype *basic, MPI_Aint *size);
/* Builds the layout that `type` has in a file with another data representation. It replays the
 * type's constructors, with each predefined type replaced by as many bytes as `size_of` says. */
int datatype_translate(const struct datatype *type, datatype_size_function *size_of, void *context,
                       struct datatype **out);
