/* gpu_pipeline.h - stages a GPU buffer's packed form through host memory, from start to end.
 *
 * The data is cut into chunks of up to 512 KiB. Each chunk passes through a bounce buffer of pinned
 * host memory (transport/gpu/bounce.h), and up to four are in use at once. CUDA thus copies some
 * chunks while the CPU sends, receives or reduces another:
 *
 *   reading:  GPU --fetch--> [ copying | copying | copying | ready ] --peek--> caller
 *   writing:  caller --room, fill--> [ filling | copying | copying | copying ] --flush--> GPU
 *
 * One pipeline either reads or writes. Its copies run on our own streams, which do not wait for the
 * program's kernels. So that it does not overtake them, it starts no copy until the work that was
 * on the default stream when it was opened is done.
 *
 * All pipelines share a few pinned buffers. Reading ahead stops when none is free, but a chunk that
 * the caller needs now gets ordinary memory instead, so pipelines cannot starve each other.
 *
 * The caller holds the library's lock. */
#pragma once

#include "common/list.h"
#include "mpi/datatype/data_gpu.h"

struct gpu_pipeline {
    struct data data;
    struct gpu *gpu;
    CUevent ready_event; /* no copy starts until this has completed; it is then NULL */
    size_t length;       /* the packed bytes to move; the caller sets it before the first moves */
    size_t next_offset;  /* where the next chunk will start */
    struct list chunks;  /* the bounce buffers in use, oldest first */
    int count;           /* the length of that list */
};

/* Records `ready_event` on the default stream, and does not wait for it. */
void gpu_pipeline_open(struct gpu_pipeline *p, struct data data, struct gpu *gpu);
/* Releases the event and the bounce buffers. No copy may still be running. */
void gpu_pipeline_close(struct gpu_pipeline *p);

/* Reads ahead: starts to copy as many chunks to the host as it can without waiting. */
void gpu_pipeline_fetch(struct gpu_pipeline *p);
/* Returns the packed bytes at `offset`, and lowers `*length` to what their chunk holds. Returns
 * NULL if they have not arrived yet. The caller reads in order, and may ask for the same offset
 * again. A chunk is released when the offset reaches its end. */
const char *gpu_pipeline_peek(struct gpu_pipeline *p, size_t offset, size_t *length);

/* Returns where to write the next packed bytes, and lowers `*length` to the room that is there. If
 * every chunk is in use, it waits for the oldest one's copy. */
char *gpu_pipeline_room(struct gpu_pipeline *p, size_t *length);
/* Records that `length` bytes were written there. A full chunk is sent on to the GPU. */
void gpu_pipeline_fill(struct gpu_pipeline *p, size_t length);
/* Starts to copy full chunks, and releases those that have arrived. It does not wait. Returns true
 * once `ready_event` has completed and no chunk is left. */
bool gpu_pipeline_flush(struct gpu_pipeline *p);
