/* buffer_layout.h - a buffer with a part for each rank, as the program describes it. */
#pragma once

#include "mpi/coll/coll.h"
#include "mpi/core/numbers.h"

/* It arrives unchecked, since it may not matter at this rank. An invalid type is NULL. */
struct buffer_layout {
    enum { BUFFER_FORM_UNIFORM, BUFFER_FORM_V, BUFFER_FORM_W } form;
    struct data first;
    struct numbers counts, displacements; /* without displacements, blocks lie end to end */
    const MPI_Datatype *types;
};

#define BUFFER_LAYOUT_UNIFORM(base, count, type)                                                   \
    (&(struct buffer_layout){ BUFFER_FORM_UNIFORM, .first = data_from_args(base, count, type) })
#define BUFFER_LAYOUT_V(base, counts, displacements, type)                                         \
    (&(struct buffer_layout){                                                                      \
        BUFFER_FORM_V, { (void *)(base), 0, type }, counts, displacements, NULL })
#define BUFFER_LAYOUT_W(base, counts, displacements, types)                                        \
    (&(struct buffer_layout){ BUFFER_FORM_W, data_of(base, 0, NULL), counts, displacements, types })
#define BUFFER_LAYOUT_COUNTS(base, counts, type)                                                   \
    (&(struct buffer_layout){ BUFFER_FORM_V, { (void *)(base), 0, type }, counts, { 0 }, NULL })

static inline bool buffer_layout_is_in_place(const struct buffer_layout *layout)
{
    return layout->first.base == MPI_IN_PLACE;
}

/* Checks it, and keeps its types. `which` is as for data_check. */
int buffer_layout_to_blocks(struct coll *c, const struct buffer_layout *layout, int count,
                            const char *which, struct blocks *out);

/* The caller fills in `each`. */
struct blocks coll_list_blocks(struct coll *c, int count);
/* Parts that are as even as can be. */
struct blocks blocks_split(struct data whole, int count);
/* Room for the same blocks as plain bytes, end to end. */
struct blocks coll_packed_blocks(struct coll *c, const struct blocks *blocks, int count);
size_t blocks_size(const struct blocks *blocks, int count);
