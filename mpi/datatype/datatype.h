/* datatype.h - datatypes.
 * Every layout has one form: a list of blocks, repeated at a stride. A vector is thus one block
 * however long it is, and nothing is ever flattened. */
#pragma once

#include "mpi/core/error.h"
#include "mpi/core/handles.h"
#include "mpi/datatype/element.h"

struct block {
    MPI_Aint displacement;
    size_t bytes;  /* of data, in elements of `type` that lie end to end */
    size_t offset; /* the bytes of data in the blocks before this one */
    struct datatype *type;
};

struct datatype {
    MPI_Datatype handle;
    size_t size;
    MPI_Aint lb, extent;
    MPI_Aint first_byte; /* where the first data in the type map lies */
    bool gapless;        /* one element's data is one run of bytes, starting at first_byte */
    bool dense;          /* so is that of any number of elements */
    bool committed;
    bool resized; /* its bounds were set, and are not to be padded */
    int references;
    size_t alignment;
    const char *name;
    enum element element;
    enum category category;

    size_t repeats;
    MPI_Aint stride;
    size_t block_count; /* empty blocks are left out */
    struct block *blocks;
};

extern struct datatype *datatype_byte;

void datatypes_predefine(void);
void datatypes_close(void);

static inline struct datatype *datatype_retain(struct datatype *type)
{
    type->references++;
    return type;
}

void datatype_release(struct datatype *type);

int datatype_size(const struct datatype *type, MPI_Count *size);
int datatype_extent(const struct datatype *type, MPI_Count *lb, MPI_Count *extent);
int datatype_name(const struct datatype *type, char *name, int *length);
int datatype_commit(struct datatype *type);
int datatype_free(struct datatype *type);

int address_of(const void *location, MPI_Aint *address);
MPI_Aint address_add(MPI_Aint base, MPI_Aint displacement);
MPI_Aint address_diff(MPI_Aint a, MPI_Aint b);
