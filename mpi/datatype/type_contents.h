/* type_contents.h - the arguments that a derived datatype was made from.
 * A constructor records them and builds the layout from the record. MPI_Type_get_envelope and
 * MPI_Type_get_contents read the record back. */
#pragma once

#include "mpi/core/numbers.h"
#include "mpi/datatype/datatype.h"

struct type_contents {
    int combiner;
    bool is_large;          /* it came from a _c call */
    MPI_Count array_length; /* the length of every array among the arguments */
    MPI_Count *numbers;     /* the numeric arguments in the call's order, with arrays written out */
    MPI_Count type_count;
    struct datatype **types; /* the old types; it holds a reference to each */
};

/* Copies a constructor's numeric arguments, in which a scalar is an array of one. It leaves room
 * for the old types, which the caller appends. Returns an error class. */
int type_contents_record(int combiner, bool is_large, MPI_Count array_length,
                         const struct numbers *arguments, struct type_contents **out);
/* Frees the record and releases its types. Accepts NULL. */
void type_contents_free(struct type_contents *contents);

/* MPI_Type_get_envelope and MPI_Type_get_contents. `large_counts` is NULL unless the call is the _c
 * form. Only that form can decode a type that has large counts. */
int type_contents_get_envelope(const struct datatype *type, MPI_Count *integers,
                               MPI_Count *addresses, MPI_Count *large_counts, MPI_Count *types,
                               int *combiner);
int type_contents_get(const struct datatype *type, MPI_Count max_integers, MPI_Count max_addresses,
                      MPI_Count max_large_counts, MPI_Count max_types, int integers[],
                      MPI_Aint addresses[], MPI_Count large_counts[], MPI_Datatype types[]);
