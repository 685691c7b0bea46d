/* gpu_pipeline.h - reads or writes a buffer on a GPU from start to end, through a few chunks of the
 * host's memory, so that the copying of one overlaps the use of another.
 * It touches nothing until the work that was on the default stream when it opened is done. */
#pragma once

#include "common/list.h"
#include "mpi/datatype/gpu_copy.h"

struct pipeline {
    struct data data;
    struct gpu *gpu;
    CUevent gate;
    size_t length;  /* to be moved; set it before the first of them is */
    size_t reached; /* by the chunks so far */
    struct list chunks;
    int count;
};

void pipeline_open(struct pipeline *p, struct data data, struct gpu *gpu);
void pipeline_close(struct pipeline *p);

/* Starts on the next chunks, if it can. */
void pipeline_fetch(struct pipeline *p);
/* Returns the bytes from `offset`, and may lower `*length`; or NULL if they are still on the way.
 * Those before it are let go. */
const char *pipeline_peek(struct pipeline *p, size_t offset, size_t *length);

/* Returns where to write the next bytes, and may lower `*length`. Then say how many were. */
char *pipeline_room(struct pipeline *p, size_t *length);
void pipeline_fill(struct pipeline *p, size_t length);
/* Returns true once the gate is open, and all that was written has arrived. */
bool pipeline_flush(struct pipeline *p);
