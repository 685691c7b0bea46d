/* plan.h - a datatype compiled into nested loops, and the code that packs by them.
 *
 * A plan describes an endless array of its type. It has a body, which is one run of adjacent bytes
 * or a list of runs, inside at most PLAN_MAX_LOOPS loops. A loop says how many packed bytes one of
 * its steps covers, and how far apart the steps are in memory. The next loop out implies its count.
 * Runs that touch are merged, and so is a loop that only continues the one inside it. So the face
 * that is 2 doubles thick in a cube of edge 128 is just this, however it was constructed:
 *
 *   body: one run        loops[0]: 16 bytes, at a stride of 1024
 *
 * A plan takes time and memory in proportion to the type's own blocks. A type that would need more
 * has none, and data.c then goes through its blocks and uses their plans. A plan may share the list
 * of a type inside it, and never changes once the type is built. */
#pragma once

#include "mpi/core/object.h"

enum { PLAN_MAX_LOOPS = 4 };

struct data_range;
struct datatype;

/* A run ends where the next one begins in the packed form, so one more entry ends a list. */
struct plan_run {
    uint32_t displacement; /* from the plan's origin */
    uint32_t offset;       /* in the packed form */
};

struct plan {
    bool exists;
    int loop_count;
    MPI_Aint origin;       /* the displacement of the first body's lowest byte */
    struct plan_run *runs; /* NULL if the body is one run, which is as long as a step of loops[0] */
    void *own_memory;      /* the list, unless it is shared; it is freed with the type */
    uint32_t run_count;
    uint32_t width; /* the length of every run in the list, or 0 if they differ */
    uint32_t span;  /* from the list's lowest byte to its highest */
    struct plan_loop {
        size_t bytes;
        MPI_Aint stride;
    } loops[PLAN_MAX_LOOPS]; /* the innermost is first */
};

/* What to do with each run of bytes: pack it, unpack it, or visit it. */
struct convertor {
    char *packed; /* the next packed byte; or the context for `visit` */
    bool packing; /* false when unpacking */
    void (*visit)(void *context, char *address, size_t length); /* if set, nothing is copied */
};

/* Gives a finished type its plan, if it can have one. */
void plan_compile(struct datatype *type);
/* A data_range_visitor, for a range that is not empty and whose type has a plan. Runs are visited
 * in order, and are written out of order only if they cannot overlap. No gap is touched. */
bool plan_execute(void *convertor, const struct data_range *range);
