/* recipe.h - the arguments that a datatype was made from.
 * A constructor records them and builds from the record, which MPI_Type_get_contents reads back. */
#pragma once

#include "mpi/core/numbers.h"
#include "mpi/datatype/datatype.h"

struct recipe {
    int combiner;
    bool is_large;   /* it came from a _c call */
    MPI_Count width; /* the length of each array */
    MPI_Count *numbers;
    MPI_Count type_count;
    struct datatype **types;
};

/* `arguments` are the constructor's numbers in order, a single one being an array of one. */
int recipe_record(int combiner, bool is_large, MPI_Count width, const struct numbers *arguments,
                  struct recipe **out);
/* Accepts NULL. */
void recipe_free(struct recipe *recipe);

/* `large_counts` is NULL in the calls that have none. */
int recipe_envelope(const struct datatype *type, MPI_Count *integers, MPI_Count *addresses,
                    MPI_Count *large_counts, MPI_Count *types, int *combiner);
int recipe_contents(const struct datatype *type, MPI_Count most_integers, MPI_Count most_addresses,
                    MPI_Count most_large_counts, MPI_Count most_types, int integers[],
                    MPI_Aint addresses[], MPI_Count large_counts[], MPI_Datatype types[]);
