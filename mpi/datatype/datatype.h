/* datatype.h - how a datatype is represented, and the queries on it.
 *
 * Every derived type has one form: a list of blocks, repeated at a stride. A block is some elements
 * of another datatype, each one extent after the last. A type is thus a tree with predefined types
 * at its leaves. It is never expanded into its type map, so a vector is one block however long it
 * is. For example:
 *
 *   MPI_Type_vector(3, 2, 4, MPI_INT)          struct { int id; double x[2]; }
 *
 *   byte  0       16      32  40               byte  0   8       24
 *         |####....####....####|                     |##..########|
 *
 *   repeats 3, stride 16, size 24, extent 40   repeats 1, size 20, extent 24
 *   displacement  bytes  offset  type          displacement  bytes  offset  type
 *              0      8       0  MPI_INT                  0      4       0  MPI_INT
 *                                                         8     16       4  MPI_DOUBLE
 *
 * A predefined type has no blocks, except that a pair such as MPI_DOUBLE_INT has two. A layout
 * never changes once it is built, and it is compiled for packing then (plan.h), so committing only
 * sets a flag.
 *
 * A tree may be DATATYPE_MAX_DEPTH deep, and the program's thread may have a small stack. So code
 * that goes down a tree keeps its place on the heap, and does not recurse without a small bound.
 *
 * "Element" alone means one instance of a datatype, as in a call's count. A "basic element" is one
 * entry of the type map, as in MPI_Get_elements. */
#pragma once

#include "mpi/core/object.h"
#include "mpi/datatype/element.h"
#include "mpi/datatype/plan.h"

enum { DATATYPE_MAX_DEPTH = 10000 };

enum bound_side { BOUND_LOWER, BOUND_UPPER };

struct datatype_block {
    MPI_Aint displacement; /* in bytes, from the start of the repeat */
    size_t bytes;          /* the size of its data: the block length times type->size */
    size_t offset;         /* the sum of `bytes` over the blocks before it */
    struct datatype *type; /* a derived type holds a reference to this */
};

struct datatype {
    struct object object;
    size_t size;         /* the bytes of data in one element, not counting gaps */
    MPI_Aint first_byte; /* the displacement of the first entry in the type map */
    bool contiguous;     /* one element's data lies in order from first_byte, with no gap */
    bool dense;          /* there is no gap between elements either, so any count is contiguous */
    bool committed;
    bool is_section;    /* it stands for a call's whole buffer; see section.h */
    int depth;          /* 0 if predefined, or else above that of every type that it holds */
    bool has_marker[2]; /* by side: that bound was set explicitly, here or in a type inside it */

    /* These three are for file views. A run is a piece of the type map that is contiguous. */
    bool goes_backwards; /* some run starts before the previous one does */
    bool overlaps;       /* some run starts before an earlier one has ended */
    MPI_Aint last_run;   /* the displacement of the last one */

    MPI_Aint lb, extent, true_lb, true_ub;
    size_t alignment;       /* the strictest among its basic elements */
    size_t basic_elements;  /* the number of entries in the type map */
    size_t external_size;   /* its size in external32 */
    struct datatype *basic; /* the one predefined type that it is made of, or else NULL */

    /* Only a predefined type has these. Its `basic` is itself, even if it is a pair, unless it is
     * MPI_LB or MPI_UB, which have no data. */
    enum element element;
    enum element_category category;

    size_t repeats;     /* how many times the list of blocks occurs in one element */
    MPI_Aint stride;    /* the bytes from one repeat to the next */
    size_t block_count; /* blocks without data are left out */
    struct datatype_block *blocks;
    struct plan plan;
    struct type_contents *contents; /* NULL if it is predefined, or made for the library's use */
    struct datatype *next_unused;   /* links the types that are being destroyed together */
};

/* MPI_BYTE. */
extern struct datatype *datatype_byte;

/* Sets up the predefined types and their handles, when the runtime starts. */
void datatype_predefine_all(void);

/* Returns NULL unless the handle is valid. */
static inline struct datatype *datatype_of(MPI_Datatype handle)
{
    return handle_find(handle, HANDLE_DATATYPE);
}

/* Returns the number of basic elements in the first `bytes` bytes of packed data of this type, or
 * MPI_UNDEFINED if those bytes end in the middle of one. */
MPI_Count datatype_basic_elements_in(const struct datatype *type, MPI_Count bytes);
/* Returns the packed size of the first so many basic elements. */
MPI_Count datatype_bytes_in(const struct datatype *type, MPI_Count basic_elements);
/* Finds the lowest byte that `count` elements touch and the byte after the highest, as
 * displacements from the buffer's base. Returns false if they overflow. */
bool datatype_span(const struct datatype *type, MPI_Count count, MPI_Aint *low, MPI_Aint *high);

/* MPI_Type_size, MPI_Type_get_extent, MPI_Type_get_true_extent and MPI_Type_commit. */
int datatype_size(const struct datatype *type, MPI_Count *size);
int datatype_extent(const struct datatype *type, MPI_Count *lb, MPI_Count *extent);
int datatype_true_extent(const struct datatype *type, MPI_Count *lb, MPI_Count *extent);
int datatype_commit(struct datatype *type);

/* MPI_Get_address, MPI_Aint_add and MPI_Aint_diff. The arithmetic wraps around on overflow. */
int datatype_get_address(const void *location, MPI_Aint *address);
MPI_Aint datatype_aint_add(MPI_Aint base, MPI_Aint displacement);
MPI_Aint datatype_aint_diff(MPI_Aint a, MPI_Aint b);
