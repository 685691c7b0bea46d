/* plan_compile.c - makes a type's plan from the plans of its blocks. */
#include <stdlib.h>

#include "mpi/datatype/data.h"

/* A list may have this many runs for each of the type's blocks. Where there are more, each block
 * has enough work to be worth a call of its own. */
enum { RUNS_PER_BLOCK = 8 };

/* Repeats the first `bytes` packed bytes of the plan at a stride. Returns false if that would take
 * too many loops. */
static bool add_loop(struct plan *plan, size_t bytes, MPI_Aint stride)
{
    if (plan->loop_count && plan->loops[plan->loop_count - 1].bytes == bytes)
        plan->loop_count--; /* it would take only one step */
    /* One run is like a loop over its bytes. */
    struct plan_loop inner =
        plan->loop_count ? plan->loops[plan->loop_count - 1] : (struct plan_loop){ 1, 1 };
    if ((plan->loop_count || !plan->runs) &&
        bytes / inner.bytes * (size_t)inner.stride == (size_t)stride)
        return true;
    if (plan->loop_count == PLAN_MAX_LOOPS)
        return false;
    plan->loops[plan->loop_count++] = (struct plan_loop){ bytes, stride };
    return true;
}

/* Returns how many runs the first `bytes` packed bytes have, which are whole elements. */
static size_t count_runs(const struct plan *plan, size_t bytes)
{
    return plan->loop_count ? bytes / plan->loops[0].bytes * (plan->runs ? plan->run_count : 1) : 1;
}

/* The entry that ends the list holds the displacement at which the last run ends. */
static void add_run(void *context, char *address, size_t length)
{
    struct plan *plan = context;
    struct plan_run *end = &plan->runs[plan->run_count];
    uint32_t displacement = (uint32_t)((uintptr_t)address - (uintptr_t)plan->origin);
    uint32_t offset = end->offset;
    if (!plan->run_count || displacement != end->displacement) {
        (end++)->displacement = displacement;
        plan->run_count++;
    }
    *end = (struct plan_run){ displacement + (uint32_t)length, offset + (uint32_t)length };
}

/* Makes the body a list of the runs in one element. Returns false if it would be too long. */
static bool list_runs(const struct datatype *type, struct plan *plan)
{
    const struct datatype_block *end = type->blocks + type->block_count;
    size_t count = 0, span = (size_t)type->true_ub - (size_t)type->true_lb;
    for (const struct datatype_block *block = type->blocks; block < end; block++) {
        if (!block->type->plan.exists)
            return false;
        count += count_runs(&block->type->plan, block->bytes);
    }
    if (type->repeats > 1 || count > RUNS_PER_BLOCK * type->block_count ||
        (span | type->size) > UINT32_MAX || !(plan->runs = calloc(count + 1, sizeof *plan->runs)))
        return false;
    plan->own_memory = plan->runs;
    plan->origin = type->true_lb;
    plan->span = (uint32_t)span;
    for (const struct datatype_block *block = type->blocks; block < end; block++) {
        struct data data = { data_address(NULL, block->displacement), 0, block->type };
        if (block->type->dense)
            add_run(plan, data_bytes(&data), block->bytes);
        else
            data_each_run(&data, 0, block->bytes, add_run, plan);
    }
    plan->width = plan->runs[1].offset;
    for (const struct plan_run *run = plan->runs; run < plan->runs + plan->run_count; run++)
        plan->width = run[1].offset - run->offset == plan->width ? plan->width : 0;
    return true;
}

void plan_compile(struct datatype *type)
{
    struct plan *plan = &type->plan;
    if (type->contiguous || !type->size) {
        *plan = (struct plan){ .exists = true, .origin = type->first_byte };
    } else if (type->block_count == 1) {
        const struct datatype_block *block = type->blocks;
        *plan = block->type->plan;
        plan->own_memory = NULL;
        plan->origin = datatype_aint_add(plan->origin, block->displacement);
        if (plan->exists && type->repeats > 1)
            plan->exists = add_loop(plan, block->bytes, type->stride);
    } else {
        plan->exists = list_runs(type, plan);
    }
    if (plan->exists && !type->dense)
        plan->exists = add_loop(plan, type->size, type->extent);
}
