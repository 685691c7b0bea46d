/* bounce.h - bounce buffers: the host memory through which GPU data is staged.
 * The GPU copies fastest with pinned memory, but pinning takes a millisecond. So a process pins a
 * small pool once, and half of it serves each direction. The caller serialises all calls. */
#pragma once

#include "common/list.h"
#include "transport/gpu/device.h"

enum { BOUNCE_BUFFER_SIZE = 512 << 10 };

struct bounce_buffer {
    struct list_node node; /* in the pool while it is free, and otherwise the caller's to use */
    char *bytes;
    size_t length;          /* as asked of bounce_get */
    struct list *free_list; /* where it returns to, or NULL if it is from the heap */

    /* The rest is for the caller, and starts as zeros. */
    size_t offset;   /* where these bytes belong in the message */
    size_t filled;   /* how many of them have been written */
    bool is_copying; /* the copy to or from the GPU has been started */
    CUevent copied;  /* the end of that copy */
};

/* Returns a buffer of `length` bytes, which is at most BOUNCE_BUFFER_SIZE, for STREAM_TO_HOST or
 * STREAM_TO_DEVICE. If the pool is empty it returns NULL, unless `is_needed`. In that case it makes
 * a slower buffer that is not pinned, so that no transfer has to wait for another. */
struct bounce_buffer *bounce_get(struct gpu *gpu, enum gpu_stream direction, size_t length,
                                 bool is_needed);
void bounce_put(struct bounce_buffer *buffer);
