#include "mpi/coll/blocks.h"

#include <stdlib.h>

#include "common/alloc.h"

struct blocks blocks_split(struct data whole, int count)
{
    ASSERT(count > 0);
    MPI_Count each = whole.count / count;
    return (struct blocks){ data_part(&whole, 0, each), each, whole.count % count, NULL };
}

size_t blocks_size(const struct blocks *blocks, int count)
{
    if (!blocks->each)
        return (size_t)(blocks->first.count * count + blocks->longer) * blocks->first.type->size;
    size_t size = 0;
    for (int i = 0; i < count; i++)
        size += data_size(&blocks->each[i]);
    return size;
}

/* Returns the span that covers all the blocks. If `each` is not NULL, it gets each block's. */
static struct span cover(const struct blocks *blocks, int count, struct span each[])
{
    struct span all = { UINTPTR_MAX, 0 };
    for (int i = 0; i < count; i++) {
        struct data block = blocks_at(blocks, i);
        struct span span = span_of(&block);
        if (each)
            each[i] = span;
        if (span.low < span.high) {
            all.low = span.low < all.low ? span.low : all.low;
            all.high = span.high > all.high ? span.high : all.high;
        }
    }
    return all;
}

static int compare_spans(const void *first, const void *second)
{
    const struct span *a = first, *b = second;
    return (a->low > b->low) - (a->low < b->low);
}

/* A halo exchange sends some parts of one array and receives into others. Comparing block with
 * block spares it a copy. */
bool blocks_overlap_slow(const struct blocks *a, int a_count, const struct blocks *b, int b_count)
{
    if (!span_overlaps(cover(a, a_count, NULL), cover(b, b_count, NULL)))
        return false;
    struct span *of_a = alloc_resize(NULL, (size_t)a_count + (size_t)b_count, sizeof *of_a);
    struct span *of_b = of_a + a_count;
    cover(a, a_count, of_a);
    cover(b, b_count, of_b);
    qsort(of_a, (size_t)a_count, sizeof *of_a, compare_spans);
    qsort(of_b, (size_t)b_count, sizeof *of_b, compare_spans);
    int i = 0, j = 0;
    /* Of two that are apart, the one that ends first can overlap nothing later on the other side.
     */
    while (i < a_count && j < b_count && !span_overlaps(of_a[i], of_b[j])) {
        if (of_a[i].low == of_a[i].high ||
            (of_b[j].low < of_b[j].high && of_a[i].high <= of_b[j].low))
            i++;
        else
            j++;
    }
    free(of_a);
    return i < a_count && j < b_count;
}
