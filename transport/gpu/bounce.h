/* bounce.h - the host memory through which device data is staged.
 * Pinning takes a millisecond, so a few chunks are pinned once. Each direction has its own. */
#pragma once

#include "common/list.h"
#include "transport/gpu/device.h"

enum { BOUNCE_BUFFER_SIZE = 512 << 10 };

struct bounce_buffer {
    struct list_node node;
    char *bytes;
    struct list *home; /* NULL unless it is one of the few */

    /* For its user */
    size_t offset, length, filled;
    bool is_copying;
    CUevent copied;
};

/* With no pinned one free, returns NULL; or if `is_needed`, a slower one, so that nobody starves.
 */
struct bounce_buffer *bounce_get(struct gpu *gpu, enum gpu_stream direction, size_t length,
                                 bool is_needed);
void bounce_put(struct bounce_buffer *chunk);
