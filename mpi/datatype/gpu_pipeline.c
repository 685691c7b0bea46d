#include "mpi/datatype/gpu_pipeline.h"

#include <sched.h>

#include "transport/gpu/bounce.h"

enum {
    DEPTH = 4,                 /* the most chunks that one pipeline has in use */
    MIN_CHUNK_SIZE = 64 << 10, /* every chunk but the last is a multiple of this */
};

static struct bounce_buffer *chunk_at(struct list_node *node)
{
    return node ? CONTAINER_OF(node, struct bounce_buffer, node) : NULL;
}

void gpu_pipeline_open(struct gpu_pipeline *p, struct data data, struct gpu *gpu)
{
    *p = (struct gpu_pipeline){ .data = data,
                                .gpu = gpu,
                                .ready_event = gpu_event_record_default(gpu) };
}

/* Takes a bounce buffer for the next chunk. Returns NULL if no pinned one is free, unless
 * `is_needed`. A chunk is about 1/DEPTH of the data, so that medium messages are pipelined too. */
static struct bounce_buffer *add_chunk(struct gpu_pipeline *p, enum gpu_stream direction,
                                       bool is_needed)
{
    ASSERT(p->count < DEPTH && p->next_offset < p->length);
    size_t each = min_size(round_up(p->length / DEPTH + 1, MIN_CHUNK_SIZE), BOUNCE_BUFFER_SIZE);
    struct bounce_buffer *chunk =
        bounce_get(p->gpu, direction, min_size(each, p->length - p->next_offset), is_needed);
    if (chunk) {
        chunk->offset = p->next_offset;
        p->next_offset += chunk->length;
        list_append(&p->chunks, &chunk->node);
        p->count++;
    }
    return chunk;
}

static void drop_first(struct gpu_pipeline *p)
{
    struct bounce_buffer *chunk = chunk_at(p->chunks.first);
    list_remove(&p->chunks, &chunk->node);
    p->count--;
    bounce_put(chunk);
}

void gpu_pipeline_close(struct gpu_pipeline *p)
{
    gpu_event_release(p->gpu, &p->ready_event);
    while (p->chunks.first) /* a reader still holds its last chunk */
        drop_first(p);
}

static void start_copy(struct gpu_pipeline *p, struct bounce_buffer *chunk,
                       enum gpu_stream direction)
{
    data_gpu_start_copy(
        (struct data_gpu_segment){ &p->data, chunk->offset, chunk->length, chunk->bytes },
        direction == STREAM_TO_HOST, p->gpu, direction);
    chunk->copied = gpu_event_record(p->gpu, direction);
    chunk->is_copying = true;
}

/* `is_awaited` means that the caller cannot go on without the next chunk. */
static void fetch(struct gpu_pipeline *p, bool is_awaited)
{
    struct bounce_buffer *chunk;
    while (p->count < DEPTH && p->next_offset < p->length &&
           gpu_event_test(p->gpu, &p->ready_event) &&
           (chunk = add_chunk(p, STREAM_TO_HOST, is_awaited && !p->count)))
        start_copy(p, chunk, STREAM_TO_HOST);
}

void gpu_pipeline_fetch(struct gpu_pipeline *p)
{
    fetch(p, false);
}

const char *gpu_pipeline_peek(struct gpu_pipeline *p, size_t offset, size_t *length)
{
    struct bounce_buffer *chunk = chunk_at(p->chunks.first);
    if (chunk && offset == chunk->offset + chunk->length)
        drop_first(p);
    fetch(p, true);
    if (!(chunk = chunk_at(p->chunks.first)) || !gpu_event_test(p->gpu, &chunk->copied))
        return NULL;
    ASSERT(offset >= chunk->offset && offset < chunk->offset + chunk->length);
    *length = min_size(*length, chunk->offset + chunk->length - offset);
    return chunk->bytes + (offset - chunk->offset);
}

bool gpu_pipeline_flush(struct gpu_pipeline *p)
{
    if (!gpu_event_test(p->gpu, &p->ready_event))
        return false;
    LIST_EACH (node, &p->chunks)
        if (!chunk_at(node)->is_copying && chunk_at(node)->filled == chunk_at(node)->length)
            start_copy(p, chunk_at(node), STREAM_TO_DEVICE);
    struct bounce_buffer *chunk;
    while ((chunk = chunk_at(p->chunks.first)) && chunk->is_copying &&
           gpu_event_test(p->gpu, &chunk->copied))
        drop_first(p);
    return !chunk;
}

/* The wait here is only for our own copy, and never for the program's kernels: callers write more
 * than one chunk only after `ready_event` has completed. */
char *gpu_pipeline_room(struct gpu_pipeline *p, size_t *length)
{
    struct bounce_buffer *chunk = chunk_at(p->chunks.last);
    if (!chunk || chunk->filled == chunk->length) {
        while (!gpu_pipeline_flush(p) && p->count == DEPTH)
            sched_yield();
        chunk = add_chunk(p, STREAM_TO_DEVICE, true);
    }
    *length = min_size(*length, chunk->length - chunk->filled);
    return chunk->bytes + chunk->filled;
}

void gpu_pipeline_fill(struct gpu_pipeline *p, size_t length)
{
    struct bounce_buffer *chunk = chunk_at(p->chunks.last);
    ASSERT(chunk && length <= chunk->length - chunk->filled);
    if ((chunk->filled += length) == chunk->length)
        gpu_pipeline_flush(p);
}
