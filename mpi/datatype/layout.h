/* layout.h - builds a datatype from blocks. The first error sticks, and layout_finish reports it.
 */
#pragma once

#include "mpi/datatype/datatype.h"

struct layout {
    struct datatype *type;
    int error;
    bool bounded;
    MPI_Aint lb, ub;
    MPI_Aint run_end; /* where the next block must start if the data is to have no gap */
};

struct layout layout_begin(MPI_Count most_blocks);
void layout_add(struct layout *b, MPI_Aint displacement, MPI_Count length, struct datatype *old);
/* Repeats all the blocks. Call it at most once, after the last is added. */
void layout_repeat(struct layout *b, MPI_Count repeats, MPI_Aint stride);
/* Rounds the extent up as the C compiler would that of a struct. */
void layout_pad(struct layout *b);
void layout_set_bounds(struct layout *b, MPI_Aint lb, MPI_Aint extent);
int layout_finish(struct layout *b, struct datatype **out);

/* An overflow is the layout's error. */
MPI_Aint layout_product(struct layout *b, MPI_Count x, MPI_Count y);
