/* spread.h - a buffer with a part for each rank, as the program describes it. */
#pragma once

#include "mpi/coll/coll.h"
#include "mpi/core/numbers.h"

/* It arrives unchecked, since it may not matter at this rank. An invalid type is NULL. */
struct spread {
    enum { SPREAD_EVEN, SPREAD_VARIED, SPREAD_MIXED } form;
    struct data first;
    struct numbers counts, displacements; /* without displacements, parts lie end to end */
    const MPI_Datatype *types;
};

#define EVEN(base, count, type)                                                                    \
    (&(struct spread){ SPREAD_EVEN, .first = data_given(base, count, type) })
#define VARIED(base, counts, displacements, type)                                                  \
    (&(struct spread){ SPREAD_VARIED, { (void *)(base), 0, type }, counts, displacements, NULL })
#define MIXED(base, counts, displacements, types)                                                  \
    (&(struct spread){ SPREAD_MIXED, data_of(base, 0, NULL), counts, displacements, types })
#define END_TO_END(base, counts, type)                                                             \
    (&(struct spread){ SPREAD_VARIED, { (void *)(base), 0, type }, counts, { 0 }, NULL })

static inline bool spread_is_in_place(const struct spread *spread)
{
    return spread->first.base == MPI_IN_PLACE;
}

/* Checks it, and keeps its types. `which` is as for data_check. */
int spread_divide(struct coll *c, const struct spread *spread, int count, const char *which,
                  struct parts *out);

/* The caller fills in `each`. */
struct parts coll_list_parts(struct coll *c, int count);
/* Parts that are as even as can be. */
struct parts parts_dividing(struct data whole, int count);
/* Room for the same parts as plain bytes, end to end. */
struct parts parts_packed_like(struct coll *c, const struct parts *parts, int count);
size_t parts_size(const struct parts *parts, int count);
