#include "mpi/datatype/data_gpu.h"

/* Runs of bytes that wait to go to the driver as one two-dimensional copy. Each call to the driver
 * is slow, so runs of equal length at equal distances, as in a vector, are gathered first. */
struct batch {
    struct gpu *gpu;
    enum gpu_stream stream;
    bool packs;
    char *packed;               /* where the batch's packed bytes start */
    char *first;                /* the first row, in the unpacked buffer */
    size_t width, count, pitch; /* `count` rows of `width` bytes, `pitch` bytes apart */
};

static void submit_rows(struct batch *batch)
{
    struct gpu_rows out = { batch->packed, batch->first, batch->width,
                            batch->count,  batch->width, batch->pitch };
    struct gpu_rows in = { batch->first, batch->packed, batch->width,
                           batch->count, batch->pitch,  batch->width };
    if (batch->count)
        gpu_copy(batch->gpu, batch->stream, batch->packs ? &out : &in);
    batch->packed += batch->width * batch->count;
}

/* Adds a run to the batch if it extends the only row, becomes the second row and so sets the pitch,
 * or continues the pattern. Any other run starts a new batch. */
static void add_run(void *context, char *address, size_t length)
{
    struct batch *batch = context;
    size_t distance = (uintptr_t)address - (uintptr_t)batch->first;
    if (batch->count == 1 && distance == batch->width) {
        batch->width += length;
    } else if (batch->count == 1 && length == batch->width && distance > length &&
               distance <= INT32_MAX) {
        batch->pitch = distance;
        batch->count++;
    } else if (batch->count > 1 && length == batch->width &&
               distance == batch->count * batch->pitch) {
        batch->count++;
    } else {
        submit_rows(batch);
        batch->first = address;
        batch->width = length;
        batch->count = 1;
    }
}

void data_gpu_start_copy(struct data_gpu_segment segment, bool packs, struct gpu *gpu,
                         enum gpu_stream stream)
{
    struct batch batch = { .gpu = gpu, .stream = stream, .packs = packs, .packed = segment.packed };
    data_each_run(segment.data, segment.offset, segment.length, add_run, &batch);
    submit_rows(&batch);
}

bool data_gpu_try_copy(struct data_gpu_segment segment, bool packs)
{
    struct gpu *own = gpu_locate(data_bytes(segment.data)).gpu,
               *other = gpu_locate(segment.packed).gpu;
    if (!own && !other)
        return false;
    gpu_finish_default_stream(own);
    gpu_finish_default_stream(other == own ? NULL : other);
    enum gpu_stream stream = (packs ? other : own) ? STREAM_TO_DEVICE : STREAM_TO_HOST;
    data_gpu_start_copy(segment, packs, own ? own : other, stream);
    gpu_finish_copies(own ? own : other, stream);
    return true;
}
