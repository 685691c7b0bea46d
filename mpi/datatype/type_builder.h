/* type_builder.h - builds a datatype from blocks, and works out its size, bounds and contiguity.
 * Call begin, then add for each block, then any of repeat, pad and set_bounds, and always finish.
 * Errors, which include any arithmetic overflow, are kept in the builder and returned by finish, so
 * the steps between need no checks. */
#pragma once

#include "mpi/datatype/datatype.h"

struct type_builder {
    struct datatype *type; /* the type being built */
    int error;             /* an error class; once it is set, no more blocks are added */
    MPI_Aint bounds[2];    /* by side */
    /* What has set each. A bound counts only if nothing later in this list has. */
    enum bound_origin { BOUND_UNSET, BOUND_OF_DATA, BOUND_INHERITED, BOUND_MARKED } origins[2];
    MPI_Aint run_end; /* where the next block must start for the type to stay contiguous */
};

/* Starts a type to which at most `max_blocks` blocks will be added. */
struct type_builder type_builder_begin(MPI_Count max_blocks);
/* Appends a block of `length` elements of `old`, at a displacement in bytes. */
void type_builder_add(struct type_builder *b, MPI_Aint displacement, MPI_Count length,
                      struct datatype *old);
/* Repeats the list of blocks, `stride` bytes apart. Call it at most once, after the last add. */
void type_builder_repeat(struct type_builder *b, MPI_Count repeats, MPI_Aint stride);
/* Rounds the extent up to the alignment, as a C compiler pads a struct. Explicit bounds are left as
 * they are. */
void type_builder_pad(struct type_builder *b);
/* Sets explicit bounds, as MPI_Type_create_resized does. */
void type_builder_set_bounds(struct type_builder *b, MPI_Aint lb, MPI_Aint extent);
/* Outputs the type with one reference, or destroys it and returns the error class. */
int type_builder_finish(struct type_builder *b, struct datatype **out);

/* Raises the type's depth above that of `old`. Adding a block does this. */
void type_builder_nest(struct datatype *type, const struct datatype *old);
/* Returns x * y. On overflow it sets the builder's error and returns 0. */
MPI_Aint type_builder_product(struct type_builder *b, MPI_Count x, MPI_Count y);
