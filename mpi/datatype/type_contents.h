/* type_contents.h - the arguments that a datatype was made from.
 * A constructor records them and builds from the record, which MPI_Type_get_contents reads back. */
#pragma once

#include "mpi/core/numbers.h"
#include "mpi/datatype/datatype.h"

struct type_contents {
    int combiner;
    bool is_large;          /* it came from a _c call */
    MPI_Count array_length; /* the length of each array */
    MPI_Count *numbers;
    MPI_Count type_count;
    struct datatype **types;
};

/* `arguments` are the constructor's numbers in order, a single one being an array of one. */
int type_contents_record(int combiner, bool is_large, MPI_Count array_length,
                         const struct numbers *arguments, struct type_contents **out);
/* Accepts NULL. */
void type_contents_free(struct type_contents *contents);

/* `large_counts` is NULL in the calls that have none. */
int type_contents_get_envelope(const struct datatype *type, MPI_Count *integers,
                               MPI_Count *addresses, MPI_Count *large_counts, MPI_Count *types,
                               int *combiner);
int type_contents_get(const struct datatype *type, MPI_Count max_integers, MPI_Count max_addresses,
                      MPI_Count max_large_counts, MPI_Count max_types, int integers[],
                      MPI_Aint addresses[], MPI_Count large_counts[], MPI_Datatype types[]);
