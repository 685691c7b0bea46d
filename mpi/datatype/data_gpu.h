/* data_gpu.h - finds out whether a buffer is on a GPU, and packs or unpacks one that is.
 * The copying is done by CUDA's copy calls; there is no packing kernel. The whole buffer is assumed
 * to be in the same kind of memory as its first byte. Any thread may call these. */
#pragma once

#include "mpi/datatype/data.h"
#include "transport/gpu/device.h"

/* Returns the kind of memory that holds the buffer. An empty buffer counts as host memory. */
static inline struct gpu_place data_gpu_locate(const struct data *data)
{
    if (UNLIKELY(gpu_has_driver) && data_size(data))
        return gpu_locate(data_bytes(data));
    return (struct gpu_place){ MEMORY_HOST, NULL };
}

/* Returns the GPU that holds the buffer, or NULL if the CPU can copy it. */
static inline struct gpu *data_gpu(const struct data *data)
{
    return data_gpu_locate(data).gpu;
}

/* A part of a buffer's packed form, and the contiguous memory that it is copied to or from. */
struct data_gpu_segment {
    const struct data *data;
    size_t offset, length;
    char *packed;
};

/* Queues the copies that pack or unpack the segment on one of our streams, and does not wait. */
void data_gpu_start_copy(struct data_gpu_segment segment, bool packs, struct gpu *gpu,
                         enum gpu_stream stream);
/* Packs or unpacks the segment once the default stream's work is done, and waits for the copy.
 * Returns false, having done nothing, if neither side is on a GPU. */
bool data_gpu_try_copy(struct data_gpu_segment segment, bool packs) NOINLINE;
