/* span.h - the range of addresses that a buffer lies in, for telling whether two may overlap.
 * A span includes the buffer's gaps, so buffers that are interleaved seem to overlap too. That is
 * legal, so a caller may answer an overlap with a copy, but never with an error. */
#pragma once

#include "mpi/datatype/data.h"

struct span {
    uintptr_t low, high; /* the first byte, and the one after the last; equal if there are none */
};

static inline struct span span_of(const struct data *data)
{
    uintptr_t base = (uintptr_t)data->base, first = (uintptr_t)data_bytes(data);
    if (data->type->dense)
        return (struct span){ first, first + data_size(data) };
    MPI_Aint low, high;
    if (!datatype_span(data->type, data->count, &low, &high))
        return (struct span){ 0, UINTPTR_MAX };
    return (struct span){ base + (uintptr_t)low, base + (uintptr_t)high };
}

static inline bool span_overlaps(struct span a, struct span b)
{
    return a.low < b.high && b.low < a.high && a.low < a.high && b.low < b.high;
}

/* Whether they are one buffer, so that using one as input and the other as output is in place. */
static inline bool span_is_in_place(const struct data *a, const struct data *b)
{
    return a->base == b->base && a->type == b->type;
}

/* Whether writing one may change the other, in any way but in place. */
static inline bool span_overlaps_partly(const struct data *a, const struct data *b)
{
    return !span_is_in_place(a, b) && UNLIKELY(span_overlaps(span_of(a), span_of(b)));
}
