/* plan_execute.c - packs, unpacks and visits by a plan. */
#include <string.h>

#include "mpi/datatype/data.h"

#define ALWAYS_INLINE inline __attribute__((always_inline))

enum {
    /* A transpose copies this many columns at once. In the packed form they may all fall in one set
     * of the cache, which has at least so many ways. */
    TILE_COLUMNS = 8,
    TILE_MAX_STRIDE = 32,     /* columns that are further apart share no cache lines */
    TILE_PREFETCH = 32 << 10, /* the most packed bytes that are worth fetching first */
    LINE = 64,
    /* Structs are copied a member at a time, in batches that stay in the first-level cache. */
    BATCH_MIN = 8,
    BATCH_MAX = 32,
    BATCH_MAX_STRIDE = 512,
    /* A CPU's own prefetching stops at the end of each page, so long loops look this far ahead. */
    PREFETCH_RUNS = 32,
    PREFETCH_MIN_STRIDE = 256,
};

/* Calls a function whose last arguments are the length of a run and the size of the moves that copy
 * it. That size is a constant, so each range of lengths gets a loop with no call in it. */
#define FOR_WIDTH(width, function, ...)                                                            \
    ((width) == 8    ? function(__VA_ARGS__, 8, 8)                                                 \
     : (width) == 4  ? function(__VA_ARGS__, 4, 4)                                                 \
     : (width) == 16 ? function(__VA_ARGS__, 16, 16)                                               \
     : (width) > 128 ? function(__VA_ARGS__, width, 0)                                             \
     : (width) > 64  ? function(__VA_ARGS__, width, 64)                                            \
     : (width) > 32  ? function(__VA_ARGS__, width, 32)                                            \
     : (width) > 16  ? function(__VA_ARGS__, width, 16)                                            \
     : (width) > 8   ? function(__VA_ARGS__, width, 8)                                             \
     : (width) > 4   ? function(__VA_ARGS__, width, 4)                                             \
     : (width) > 1   ? function(__VA_ARGS__, width, 2)                                             \
                     : function(__VA_ARGS__, 1, 1))
/* The same, with the direction as one more constant before those two. */
#define SPECIALISE(c, width, ...)                                                                  \
    ((c)->packing ? FOR_WIDTH(width, __VA_ARGS__, true) : FOR_WIDTH(width, __VA_ARGS__, false))

/* Copies with a move at each end of the run, which may overlap. A `move` of 0 stands for memcpy. */
static ALWAYS_INLINE void copy_run(char *memory, char *packed, bool packing, size_t width,
                                   size_t move)
{
    char *into = packing ? packed : memory, *from = packing ? memory : packed;
    memcpy(into, from, move ? move : width);
    if (move && move != width)
        memcpy(into + width - move, from + width - move, move);
}

static char *after_steps(char *memory, size_t count, struct plan_loop loop)
{
    return data_address(memory, (MPI_Aint)(count * (size_t)loop.stride));
}

static size_t distance(struct plan_loop loop)
{
    return loop.stride < 0 ? -(size_t)loop.stride : (size_t)loop.stride;
}

/* Some steps of two loops around a run. The packed form need not be gone through in order. */
struct grid {
    size_t outer_count, inner_count;
    struct plan_loop outer, inner;
};

static ALWAYS_INLINE void copy_grid_by(char *memory, char *packed, struct grid g, bool packing,
                                       size_t width, size_t move)
{
    /* The last runs of the inner loop have none to prefetch. */
    size_t last = distance(g.inner) >= PREFETCH_MIN_STRIDE ? PREFETCH_RUNS : SIZE_MAX;
    for (size_t i = 0; i < g.outer_count; i++) {
        char *run = after_steps(memory, i, g.outer), *bytes = packed + i * g.outer.bytes;
        size_t left = g.inner_count;
        for (; left > last; left--, run = after_steps(run, 1, g.inner), bytes += g.inner.bytes) {
            __builtin_prefetch(after_steps(run, PREFETCH_RUNS, g.inner));
            copy_run(run, bytes, packing, width, move);
        }
#pragma GCC unroll 4
        for (; left; left--, run = after_steps(run, 1, g.inner), bytes += g.inner.bytes)
            copy_run(run, bytes, packing, width, move);
    }
}

NOINLINE static void copy_grid(const struct convertor *c, char *memory, char *packed,
                               const struct grid *grid, size_t width)
{
    SPECIALISE(c, width, copy_grid_by, memory, packed, *grid);
}

static ALWAYS_INLINE void copy_list_by(char *memory, char *packed, const struct plan_run *run,
                                       const struct plan_run *end, bool packing, size_t width,
                                       size_t move)
{
    for (; run < end; run++, packed += width)
        copy_run(data_address(memory, run->displacement), packed, packing, width, move);
}

static ALWAYS_INLINE void convert_run(struct convertor *c, char *memory, size_t length)
{
    if (c->visit) {
        c->visit(c->packed, memory, length);
        return;
    }
    FOR_WIDTH(length, copy_run, memory, c->packed, c->packing);
    c->packed += length;
}

static void convert_runs(const struct plan *plan, struct convertor *c, char *memory,
                         const struct plan_run *run, const struct plan_run *end)
{
    size_t width = plan->width;
    if (width && !c->visit) {
        SPECIALISE(c, width, copy_list_by, memory, c->packed, run, end);
        c->packed += end->offset - run->offset;
        return;
    }
    struct convertor own = *c; /* no copy can change this one, so it stays in registers */
    for (; run < end; run++)
        convert_run(&own, data_address(memory, run->displacement), run[1].offset - run->offset);
    *c = own;
}

/* Finds, by binary search, the run that holds this packed offset. */
static const struct plan_run *find_run(const struct plan *plan, size_t offset)
{
    const struct plan_run *run = plan->runs;
    for (size_t count = plan->run_count; count > 1; count -= count / 2)
        run += run[count / 2].offset <= offset ? count / 2 : 0;
    return run;
}

static void convert_part_of_body(const struct plan *plan, struct convertor *c, char *memory,
                                 size_t offset, size_t length)
{
    if (!plan->runs) {
        convert_run(c, data_address(memory, (MPI_Aint)offset), length);
        return;
    }
    const struct plan_run *run = find_run(plan, offset),
                          *last = find_run(plan, offset + length - 1);
    char *start = data_address(memory, (MPI_Aint)(run->displacement + offset - run->offset));
    convert_run(c, start, min_size(length, run[1].offset - offset));
    if (run == last)
        return;
    convert_runs(plan, c, memory, run + 1, last);
    convert_run(c, data_address(memory, last->displacement), offset + length - last->offset);
}

/* Copies up to `count` steps of a loop as grids. Returns how many, or 0 if grids do not suit it. */
static size_t copy_steps(const struct plan *plan, const struct convertor *c, int level,
                         char *memory, size_t count)
{
    struct plan_loop loop = plan->loops[level], inner = plan->loops[0];
    size_t gap = distance(loop);
    struct grid grid = { 1, count, .inner = loop };
    if (plan->runs) {
        if (level > 0 || count < BATCH_MIN || gap < plan->span || gap > BATCH_MAX_STRIDE)
            return 0;
        grid.inner_count = min_size(count, BATCH_MAX);
        for (const struct plan_run *run = plan->runs; run < plan->runs + plan->run_count; run++)
            copy_grid(c, data_address(memory, run->displacement), c->packed + run->offset, &grid,
                      run[1].offset - run->offset);
        return grid.inner_count;
    }
    if (level > 1)
        return 0;
    if (level == 1) {
        /* If the steps are a matrix's columns, going along its rows uses whole cache lines. */
        size_t rows = loop.bytes / inner.bytes, tile = min_size(count, TILE_COLUMNS);
        bool is_tiled = tile > 1 && gap >= inner.bytes && gap <= TILE_MAX_STRIDE &&
                        tile * gap <= distance(inner);
        count = is_tiled ? tile : count;
        /* A frame is in no cache yet, and the CPU would not foresee the order of these reads. */
        size_t early = is_tiled && !c->packing ? min_size(tile * loop.bytes, TILE_PREFETCH) : 0;
        for (size_t i = 0; i < early; i += LINE)
            __builtin_prefetch(c->packed + i);
        grid = is_tiled ? (struct grid){ rows, count, inner, loop }
                        : (struct grid){ count, rows, loop, inner };
    }
    copy_grid(c, memory, c->packed, &grid, inner.bytes);
    return count;
}

/* Handles a range of the body, at level -1, or of a loop. There it is the end of one step, then
 * whole steps, and then the start of one more. */
NOINLINE static void convert_range(const struct plan *plan, struct convertor *c, int level,
                                   char *memory, size_t offset, size_t length)
{
    if (level < 0) {
        convert_part_of_body(plan, c, memory, offset, length);
        return;
    }
    struct plan_loop loop = plan->loops[level];
    memory = after_steps(memory, offset / loop.bytes, loop);
    if ((offset %= loop.bytes)) {
        size_t part = min_size(length, loop.bytes - offset);
        convert_range(plan, c, level - 1, memory, offset, part);
        memory = after_steps(memory, 1, loop);
        length -= part;
    }
    for (size_t count = length / loop.bytes, done; count; count -= done) {
        done = c->visit ? 0 : copy_steps(plan, c, level, memory, count);
        if (done)
            c->packed += done * loop.bytes;
        else if (level > 0)
            convert_range(plan, c, level - 1, memory, 0, loop.bytes);
        else if (plan->runs)
            convert_runs(plan, c, memory, plan->runs, plan->runs + plan->run_count);
        else
            convert_run(c, memory, loop.bytes);
        done = done ? done : 1;
        memory = after_steps(memory, done, loop);
    }
    if (length % loop.bytes)
        convert_range(plan, c, level - 1, memory, 0, length % loop.bytes);
}

bool plan_execute(void *convertor, const struct data_range *range)
{
    const struct plan *plan = &range->type->plan;
    char *memory = data_address(range->base, plan->origin);
    if (range->type->dense) /* the usual block of a type that has no plan */
        convert_run(convertor, data_address(memory, (MPI_Aint)range->offset), range->length);
    else
        convert_range(plan, convertor, plan->loop_count - 1, memory, range->offset, range->length);
    return true;
}
