/* gpu_copy.h - copies to and from a program's buffer that is on a GPU.
 * A buffer is taken to be where its first byte is. Any thread may call these. */
#pragma once

#include "mpi/datatype/data.h"
#include "transport/gpu/device.h"

static inline struct gpu_place data_place(const struct data *data)
{
    if (UNLIKELY(gpu_has_driver) && data_size(data))
        return gpu_locate(data_bytes(data));
    return (struct gpu_place){ MEMORY_HOST, NULL };
}

/* Returns NULL if it is the host's. */
static inline struct gpu *data_gpu(const struct data *data)
{
    return data_place(data).gpu;
}

/* Bytes `offset` to `offset + length` of the data's stream, and where they lie end to end. */
struct slice {
    const struct data *data;
    size_t offset, length;
    char *packed;
};

void slice_start_copy(struct slice slice, bool packs, struct gpu *gpu, enum gpu_stream stream);
/* Waits for the default stream, and then for the copy. Returns false if both ends are the host's.
 */
bool slice_copy_on_gpu(struct slice slice, bool packs) NOINLINE;

/* A buffer for code that can only work on the host's memory: the original, if it is there. */
struct mirror {
    struct data data, original;
    void *memory;
};

struct mirror mirror_open(struct data original);
void mirror_close(struct mirror *mirror, bool has_changed);
