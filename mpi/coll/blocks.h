/* blocks.h - a checked buffer that is divided into blocks, usually one for each rank. */
#pragma once

#include "mpi/datatype/span.h"

/* With only `first` set, every block is that same data. That is how a buffer that is not divided is
 * described, and how one buffer is sent to every rank. */
struct blocks {
    struct data first; /* block 0, less the extra element that `longer` may give it */
    MPI_Count step;    /* elements from the start of one block to the start of the next */
    MPI_Count longer;  /* this many blocks at the front have one extra element */
    struct data *each; /* if not NULL, it lists the blocks, and the other fields do not count */
};

static inline struct data blocks_at(const struct blocks *blocks, int index)
{
    ASSERT(index >= 0);
    if (blocks->each)
        return blocks->each[index];
    return data_part(&blocks->first,
                     index * blocks->step + (index < blocks->longer ? index : blocks->longer),
                     blocks->first.count + (index < blocks->longer));
}

/* Divides the data into `count` blocks whose lengths differ by at most one element. */
struct blocks blocks_split(struct data whole, int count);
/* Returns the bytes in all `count` blocks together. */
size_t blocks_size(const struct blocks *blocks, int count);

/* The rest of blocks_overlap. It takes time n log n in the number of blocks. */
bool blocks_overlap_slow(const struct blocks *a, int a_count, const struct blocks *b, int b_count);

/* Returns the span of all `count` blocks, which must be of one length and not be listed. */
static inline struct span blocks_span(const struct blocks *blocks, int count)
{
    struct data whole = blocks->first;
    whole.count += (count - 1) * blocks->step;
    return span_of(&whole);
}

/* Whether the span of any block of `a` overlaps that of any block of `b`. */
static inline bool blocks_overlap(const struct blocks *a, int a_count, const struct blocks *b,
                                  int b_count)
{
    ASSERT(!a->longer && !b->longer);
    if (!a_count || !b_count)
        return false;
    if (a->each || b->each)
        return blocks_overlap_slow(a, a_count, b, b_count);
    return UNLIKELY(span_overlaps(blocks_span(a, a_count), blocks_span(b, b_count)));
}
