/* gpu_pipeline.h - reads or writes a buffer on a GPU from start to end, through a few chunks of the
 * host's memory, so that the copying of one overlaps the use of another.
 * It touches nothing until the work that was on the default stream when it opened is done. */
#pragma once

#include "common/list.h"
#include "mpi/datatype/data_gpu.h"

struct gpu_pipeline {
    struct data data;
    struct gpu *gpu;
    CUevent ready_event;
    size_t length;      /* to be moved; set it before the first of them is */
    size_t next_offset; /* by the chunks so far */
    struct list chunks;
    int count;
};

void gpu_pipeline_open(struct gpu_pipeline *p, struct data data, struct gpu *gpu);
void gpu_pipeline_close(struct gpu_pipeline *p);

/* Starts on the next chunks, if it can. */
void gpu_pipeline_fetch(struct gpu_pipeline *p);
/* Returns the bytes from `offset`, and may lower `*length`; or NULL if they are still on the way.
 * Those before it are let go. */
const char *gpu_pipeline_peek(struct gpu_pipeline *p, size_t offset, size_t *length);

/* Returns where to write the next bytes, and may lower `*length`. Then say how many were. */
char *gpu_pipeline_room(struct gpu_pipeline *p, size_t *length);
void gpu_pipeline_fill(struct gpu_pipeline *p, size_t length);
/* Returns true once the gate is open, and all that was written has arrived. */
bool gpu_pipeline_flush(struct gpu_pipeline *p);
