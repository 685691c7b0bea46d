/* datatype.h - datatypes.
 * Every layout has one form: a list of blocks, repeated at a stride. A vector is thus one block
 * however long it is, and nothing is ever flattened. */
#pragma once

#include "mpi/core/object.h"
#include "mpi/datatype/element.h"

struct datatype_block {
    MPI_Aint displacement;
    size_t bytes;  /* of data, in elements of `type` that lie end to end */
    size_t offset; /* the bytes of data in the blocks before this one */
    struct datatype *type;
};

struct datatype {
    struct object object;
    size_t size;
    MPI_Aint first_byte; /* where the first data in the type map lies */
    bool contiguous;     /* one element's data is one run of bytes, starting at first_byte */
    bool dense;          /* so is that of any number of elements */
    bool committed;
    bool resized; /* its bounds were set, and are not to be padded */
    MPI_Aint lb, extent, true_lb, true_ub;
    size_t alignment;
    size_t basic_elements;  /* the entries in the type map */
    size_t external_size;   /* in external32 */
    struct datatype *basic; /* the predefined type that it is made of, if there is just one */

    /* For a predefined type */
    enum element element;
    enum element_category category;

    size_t repeats;
    MPI_Aint stride;
    size_t block_count; /* empty blocks are left out */
    struct datatype_block *blocks;
    struct type_contents *contents; /* how the program made it; NULL if it did not */
};

extern struct datatype *datatype_byte;

void datatype_predefine_all(void);

/* Returns NULL unless the handle is valid. */
static inline struct datatype *datatype_of(MPI_Datatype handle)
{
    return handle_find(handle, HANDLE_DATATYPE);
}

/* How many entries of the repeated type map lie in so many bytes of data, or MPI_UNDEFINED if
 * they end inside one; and the reverse. */
MPI_Count datatype_basic_elements_in(const struct datatype *type, MPI_Count bytes);
MPI_Count datatype_bytes_in(const struct datatype *type, MPI_Count basic_elements);
/* The bytes that `count` elements touch, from their base. False if that overflows. */
bool datatype_span(const struct datatype *type, MPI_Count count, MPI_Aint *low, MPI_Aint *high);

int datatype_size(const struct datatype *type, MPI_Count *size);
int datatype_extent(const struct datatype *type, MPI_Count *lb, MPI_Count *extent);
int datatype_true_extent(const struct datatype *type, MPI_Count *lb, MPI_Count *extent);
int datatype_commit(struct datatype *type);

int datatype_get_address(const void *location, MPI_Aint *address);
MPI_Aint datatype_aint_add(MPI_Aint base, MPI_Aint displacement);
MPI_Aint datatype_aint_diff(MPI_Aint a, MPI_Aint b);
