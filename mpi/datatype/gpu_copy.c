#include "mpi/datatype/gpu_copy.h"

#include <stdlib.h>

/* Runs of one length at one pitch, as a vector has, go to the driver as one copy. */
struct collector {
    struct gpu *gpu;
    enum gpu_stream stream;
    bool packs;
    char *packed, *first;
    size_t width, count, pitch;
};

static void hand_over(struct collector *c)
{
    struct gpu_rows out = { c->packed, c->first, c->width, c->count, c->width, c->pitch };
    struct gpu_rows in = { c->first, c->packed, c->width, c->count, c->pitch, c->width };
    if (c->count)
        gpu_copy(c->gpu, c->stream, c->packs ? &out : &in);
    c->packed += c->width * c->count;
}

static void collect(void *collector, char *address, size_t length)
{
    struct collector *c = collector;
    size_t distance = (uintptr_t)address - (uintptr_t)c->first;
    if (c->count == 1 && distance == c->width) {
        c->width += length;
    } else if (c->count == 1 && length == c->width && distance > length && distance <= INT32_MAX) {
        c->pitch = distance;
        c->count++;
    } else if (c->count > 1 && length == c->width && distance == c->count * c->pitch) {
        c->count++;
    } else {
        hand_over(c);
        c->first = address;
        c->width = length;
        c->count = 1;
    }
}

void slice_start_copy(struct slice slice, bool packs, struct gpu *gpu, enum gpu_stream stream)
{
    struct collector c = { .gpu = gpu, .stream = stream, .packs = packs, .packed = slice.packed };
    data_each_run(slice.data, slice.offset, slice.length, collect, &c);
    hand_over(&c);
}

bool slice_copy_on_gpu(struct slice slice, bool packs)
{
    struct gpu *own = gpu_locate(data_bytes(slice.data)).gpu, *other = gpu_locate(slice.packed).gpu;
    if (!own && !other)
        return false;
    gpu_finish_default_stream(own);
    gpu_finish_default_stream(other == own ? NULL : other);
    enum gpu_stream stream = (packs ? other : own) ? STREAM_TO_DEVICE : STREAM_TO_HOST;
    slice_start_copy(slice, packs, own ? own : other, stream);
    gpu_finish_copies(own ? own : other, stream);
    return true;
}

/* Through packed bytes, so that a strided buffer takes one copy and not one for every few runs. */
static void copy_across(const struct data *into, const struct data *from)
{
    if (data_is_contiguous(from)) {
        data_copy(into, from);
        return;
    }
    size_t length = data_size(from);
    void *packed = malloc(length);
    if (!packed)
        message_fatal("out of memory for %zu bytes from a GPU", length);
    data_pack(from, 0, packed, length);
    data_unpack(into, 0, packed, length);
    free(packed);
}

struct mirror mirror_open(struct data original)
{
    struct mirror mirror = { original, original, NULL };
    if (!data_gpu(&original))
        return mirror;
    MPI_Aint low;
    size_t size = data_footprint(&original, &low);
    if (size > PTRDIFF_MAX || !(mirror.memory = malloc(size)))
        message_fatal("out of memory for %zu bytes from a GPU", size);
    mirror.data.base = address_at(mirror.memory, -low);
    copy_across(&mirror.data, &original);
    return mirror;
}

void mirror_close(struct mirror *mirror, bool has_changed)
{
    if (mirror->memory && has_changed)
        copy_across(&mirror->original, &mirror->data);
    free(mirror->memory);
}
