/* type_builder.h - builds a datatype from blocks. The first error sticks, and type_builder_finish
 * reports it.
 */
#pragma once

#include "mpi/datatype/datatype.h"

struct type_builder {
    struct datatype *type;
    int error;
    bool bounded;
    MPI_Aint lb, ub;
    MPI_Aint run_end; /* where the next block must start if the data is to have no gap */
};

struct type_builder type_builder_begin(MPI_Count max_blocks);
void type_builder_add(struct type_builder *b, MPI_Aint displacement, MPI_Count length,
                      struct datatype *old);
/* Repeats all the blocks. Call it at most once, after the last is added. */
void type_builder_repeat(struct type_builder *b, MPI_Count repeats, MPI_Aint stride);
/* Rounds the extent up as the C compiler would that of a struct. */
void type_builder_pad(struct type_builder *b);
void type_builder_set_bounds(struct type_builder *b, MPI_Aint lb, MPI_Aint extent);
int type_builder_finish(struct type_builder *b, struct datatype **out);

/* An overflow is the layout's error. */
MPI_Aint type_builder_product(struct type_builder *b, MPI_Count x, MPI_Count y);
