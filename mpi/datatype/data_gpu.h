/* data_gpu.h - copies to and from a program's buffer that is on a GPU.
 * A buffer is taken to be where its first byte is. Any thread may call these. */
#pragma once

#include "mpi/datatype/data.h"
#include "transport/gpu/device.h"

static inline struct gpu_place data_gpu_locate(const struct data *data)
{
    if (UNLIKELY(gpu_has_driver) && data_size(data))
        return gpu_locate(data_bytes(data));
    return (struct gpu_place){ MEMORY_HOST, NULL };
}

/* Returns NULL if it is the host's. */
static inline struct gpu *data_gpu(const struct data *data)
{
    return data_gpu_locate(data).gpu;
}

/* Bytes `offset` to `offset + length` of the data's stream, and where they lie end to end. */
struct data_gpu_segment {
    const struct data *data;
    size_t offset, length;
    char *packed;
};

void data_gpu_start_copy(struct data_gpu_segment segment, bool packs, struct gpu *gpu,
                         enum gpu_stream stream);
/* Waits for the default stream, and then for the copy. Returns false if both ends are the host's.
 */
bool data_gpu_try_copy(struct data_gpu_segment segment, bool packs) NOINLINE;
