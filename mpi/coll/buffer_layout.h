/* buffer_layout.h - a buffer with a block for each rank, as the program's arguments describe it.
 *
 * It lets one planner serve a collective's plain, v and w forms, with int or large counts. A layout
 * is not yet checked, since at most ranks of a gather or a scatter those arguments may be
 * anything. */
#pragma once

#include "mpi/coll/coll.h"
#include "mpi/core/numbers.h"

struct buffer_layout {
    enum {
        BUFFER_FORM_UNIFORM, /* one count and type, as in MPI_Alltoall */
        BUFFER_FORM_V,       /* counts, and displacements in elements, as in MPI_Alltoallv */
        BUFFER_FORM_W        /* counts, types, and displacements in bytes, as in MPI_Alltoallw */
    } form;
    /* The buffer's address, with the count and type where the form has only one. The type is NULL
     * if the program's handle was not valid. */
    struct data first;
    struct numbers counts;
    struct numbers displacements; /* if its width is 0, the blocks lie end to end */
    const MPI_Datatype *types;
};

/* Each gives a pointer to a layout that lasts until the end of the enclosing block. The last is for
 * MPI_Reduce_scatter, which has counts and no displacements. */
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

/* Checks the first `count` blocks as coll_check does, and describes them in `*out`. Returns an
 * error class. `which` names the buffer in messages, as in "send". */
int buffer_layout_to_blocks(struct coll *c, const struct buffer_layout *layout, int count,
                            const char *which, struct blocks *out);
