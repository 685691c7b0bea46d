/* plan_execute.c - packs, unpacks and visits by a plan. */
#include <string.h>

#include "mpi/datatype/data.h"

#define ALWAYS_INLINE inline __attribute__((always_inline))

enum {
    /* A transpose copies this many columns at once. In the packed form they may all fall in one set
     * of the cache, which has at least so many ways. */
    TILE_COLUMNS = 8,
    TILE_MAX_STRIDE = 32, /* columns that are further apart share no cache lines */
    /* Structs are copied a member at a time, in batches that stay in the first-level cache. */
    BATCH_MIN = 8,
    BATCH_MAX = 32,
    BATCH_MAX_STRIDE = 512,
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

/* Copies with a move at each end of the run, which may overlap. A `move` of 0 stands for memcpy. */
static ALWAYS_INLINE void copy_run(char *into, const char *from, size_t width, size_t move)
{
    memcpy(into, from, move ? move : width);
    if (move && move != width)
        memcpy(into + width - move, from + width - move, move);
}

/* One dimension of a grid of runs. */
struct axis {
    size_t count;
    MPI_Aint into_step, from_step;
};

static ALWAYS_INLINE void copy_grid_by(char *into, const char *from, struct axis outer,
                                       struct axis inner, size_t width, size_t move)
{
    for (; outer.count; outer.count--) {
        char *to = into;
        const char *at = from;
        for (size_t left = inner.count; left; left--) {
            copy_run(to, at, width, move);
            to = data_address(to, inner.into_step);
            at = data_address(at, inner.from_step);
        }
        into = data_address(into, outer.into_step);
        from = data_address(from, outer.from_step);
    }
}

static struct axis axis_of(const struct convertor *c, size_t count, struct plan_loop loop)
{
    return c->packing ? (struct axis){ count, (MPI_Aint)loop.bytes, loop.stride }
                      : (struct axis){ count, loop.stride, (MPI_Aint)loop.bytes };
}

/* The grid's first run is at `skip` bytes from the next packed byte, which stays as it is. */
NOINLINE static void copy_grid(const struct convertor *c, char *memory, size_t skip,
                               const struct axis *outer, const struct axis *inner, size_t width)
{
    char *packed = c->packed + skip;
    char *into = c->packing ? packed : memory, *from = c->packing ? memory : packed;
    FOR_WIDTH(width, copy_grid_by, into, from, *outer, *inner);
}

/* A `width` of 0 means that the runs differ in length. */
static ALWAYS_INLINE void copy_list_by(char *memory, char *packed, const struct plan_run *run,
                                       const struct plan_run *end, bool packing, size_t width,
                                       size_t move)
{
    for (; run < end; run++) {
        char *at = data_address(memory, run->displacement);
        size_t length = width ? width : run[1].offset - run->offset;
        if (width)
            copy_run(packing ? packed : at, packing ? at : packed, width, move);
        else
            FOR_WIDTH(length, copy_run, packing ? packed : at, packing ? at : packed);
        packed += length;
    }
}

static void convert_run(struct convertor *c, char *memory, size_t length)
{
    if (c->visit) {
        c->visit(c->packed, memory, length);
        return;
    }
    FOR_WIDTH(length, copy_run, c->packing ? c->packed : memory, c->packing ? memory : c->packed);
    c->packed += length;
}

static void convert_runs(const struct plan *plan, struct convertor *c, char *memory,
                         const struct plan_run *run, const struct plan_run *end)
{
    size_t width = plan->width;
    if (c->visit) {
        for (; run < end; run++)
            c->visit(c->packed, data_address(memory, run->displacement),
                     run[1].offset - run->offset);
        return;
    }
    if (!width && c->packing)
        copy_list_by(memory, c->packed, run, end, true, 0, 0);
    else if (!width)
        copy_list_by(memory, c->packed, run, end, false, 0, 0);
    else if (c->packing)
        FOR_WIDTH(width, copy_list_by, memory, c->packed, run, end, true);
    else
        FOR_WIDTH(width, copy_list_by, memory, c->packed, run, end, false);
    c->packed += end->offset - run->offset;
}

/* Finds the run that holds this packed offset, or the end of the list. */
static const struct plan_run *find_run(const struct plan *plan, size_t offset)
{
    const struct plan_run *run = plan->runs;
    for (size_t count = plan->run_count + 1; count > 1; count -= count / 2)
        run += run[count / 2].offset <= offset ? count / 2 : 0;
    return run;
}

static void convert_part_of_list(const struct plan *plan, struct convertor *c, char *memory,
                                 size_t offset, size_t length)
{
    const struct plan_run *run = find_run(plan, offset),
                          *last = find_run(plan, offset + length - 1);
    char *start = data_address(memory, (MPI_Aint)(run->displacement + offset - run->offset));
    convert_run(c, start, min_size(length, run[1].offset - offset));
    if (run == last)
        return;
    convert_runs(plan, c, memory, run + 1, last);
    convert_run(c, data_address(memory, last->displacement), offset + length - last->offset);
}

static size_t distance(MPI_Aint stride)
{
    return stride < 0 ? -(size_t)stride : (size_t)stride;
}

/* Copies some of `count` steps of the loop around a list. Returns how many. */
static size_t copy_structs(const struct plan *plan, struct convertor *c, char *memory, size_t count)
{
    struct axis batch = axis_of(c, min_size(count, BATCH_MAX), plan->loops[0]);
    for (const struct plan_run *run = plan->runs; run < plan->runs + plan->run_count; run++)
        copy_grid(c, data_address(memory, run->displacement), run->offset,
                  &(struct axis){ .count = 1 }, &batch, run[1].offset - run->offset);
    return batch.count;
}

/* Copies some of `count` steps of the second loop around a run. Returns how many. If those steps
 * are the columns of a matrix, it goes along the rows, to use all of each cache line at once. */
static size_t copy_columns(const struct plan *plan, struct convertor *c, char *memory, size_t count)
{
    struct plan_loop down = plan->loops[0], across = plan->loops[1];
    size_t gap = distance(across.stride), tile = min_size(count, TILE_COLUMNS);
    bool is_tiled = gap >= down.bytes && gap <= TILE_MAX_STRIDE && tile > 1 &&
                    tile * gap <= distance(down.stride);
    struct axis rows = axis_of(c, across.bytes / down.bytes, down);
    struct axis columns = axis_of(c, is_tiled ? tile : count, across);
    copy_grid(c, memory, 0, is_tiled ? &rows : &columns, is_tiled ? &columns : &rows, down.bytes);
    return columns.count;
}

/* Copies some of `count` steps of a loop together. Returns how many, which may be none. */
static size_t copy_steps(const struct plan *plan, struct convertor *c, int level, char *memory,
                         size_t count)
{
    struct plan_loop loop = plan->loops[level];
    if (plan->runs) {
        bool is_batched = level == 0 && count >= BATCH_MIN && plan->span <= distance(loop.stride) &&
                          distance(loop.stride) <= BATCH_MAX_STRIDE;
        return is_batched ? copy_structs(plan, c, memory, count) : 0;
    }
    if (level > 0)
        return level == 1 ? copy_columns(plan, c, memory, count) : 0;
    struct axis rows = axis_of(c, count, loop);
    copy_grid(c, memory, 0, &(struct axis){ .count = 1 }, &rows, loop.bytes);
    return count;
}

/* Handles `count` whole steps of a loop. */
static void convert_steps(const struct plan *plan, struct convertor *c, int level, char *memory,
                          size_t count)
{
    struct plan_loop loop = plan->loops[level];
    for (size_t done; count; count -= done) {
        if (!c->visit && (done = copy_steps(plan, c, level, memory, count))) {
            c->packed += done * loop.bytes;
        } else {
            done = 1;
            if (level > 0)
                convert_steps(plan, c, level - 1, memory,
                              loop.bytes / plan->loops[level - 1].bytes);
            else if (plan->runs)
                convert_runs(plan, c, memory, plan->runs, plan->runs + plan->run_count);
            else
                convert_run(c, memory, loop.bytes);
        }
        memory = data_address(memory, (MPI_Aint)(done * (size_t)loop.stride));
    }
}

/* Handles any range of a loop, or at level -1 of the body. A range is the end of one step, then
 * whole steps, and then the start of one more. */
static void convert_range(const struct plan *plan, struct convertor *c, int level, char *memory,
                          size_t offset, size_t length)
{
    if (level < 0 && plan->runs) {
        convert_part_of_list(plan, c, memory, offset, length);
        return;
    }
    if (level < 0) {
        convert_run(c, data_address(memory, (MPI_Aint)offset), length);
        return;
    }
    struct plan_loop loop = plan->loops[level];
    size_t step = offset ? offset / loop.bytes : 0, skip = offset - step * loop.bytes;
    while (length) {
        char *start = data_address(memory, (MPI_Aint)(step * (size_t)loop.stride));
        size_t count = skip ? 0 : length / loop.bytes;
        size_t part = count ? count * loop.bytes : min_size(length, loop.bytes - skip);
        if (count)
            convert_steps(plan, c, level, start, count);
        else
            convert_range(plan, c, level - 1, start, skip, part);
        step += count ? count : 1;
        length -= part;
        skip = 0;
    }
}

void plan_execute(const struct plan *plan, struct convertor *convertor, const char *base,
                  size_t offset, size_t length)
{
    ASSERT(plan->exists && length);
    convert_range(plan, convertor, plan->loop_count - 1, data_address(base, plan->origin), offset,
                  length);
}
