#include "transport/gpu/bounce.h"

#include <stdalign.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "common/alloc.h"

enum { POOL_COUNT = 16, POOL_SIZE = POOL_COUNT * BOUNCE_BUFFER_SIZE };

/* There is one pool for the process, because memory that is pinned as portable serves every GPU.
 * We map it ourselves: memory from cuMemHostAlloc would vanish if the program reset the device,
 * while ours only stops being pinned. */
static struct {
    char *memory; /* NULL before the first use, or MAP_FAILED */
    struct bounce_buffer buffers[POOL_COUNT];
    struct list free_lists[2];   /* for copies to the host, and to the device */
    const struct gpu *pinned_by; /* the pinning lasts as long as this context */
    const struct gpu *last_gpu;  /* the pinning is checked only when the context changes */
} pool;

static void create_pool(void)
{
    pool.memory = mmap(NULL, POOL_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; pool.memory != MAP_FAILED && i < POOL_COUNT; i++) {
        pool.buffers[i] = (struct bounce_buffer){ .bytes = pool.memory + i * BOUNCE_BUFFER_SIZE,
                                                  .free_list = &pool.free_lists[i % 2] };
        bounce_put(&pool.buffers[i]);
    }
}

COLD static void ensure_pinned(struct gpu *gpu)
{
    if (!pool.memory)
        create_pool();
    if (pool.memory == MAP_FAILED || (pool.pinned_by && gpu_is_alive(pool.pinned_by)))
        return;
    pool.pinned_by = gpu;
    gpu_enter(gpu);
    /* A failure only makes the copies slower. */
    (void)cu.MemHostRegister(pool.memory, POOL_SIZE, CU_MEMHOSTREGISTER_PORTABLE);
    gpu_leave(gpu);
}

struct bounce_buffer *bounce_get(struct gpu *gpu, enum gpu_stream direction, size_t length,
                                 bool is_needed)
{
    ASSERT(length <= BOUNCE_BUFFER_SIZE);
    ASSERT(direction == STREAM_TO_HOST || direction == STREAM_TO_DEVICE);
    if (gpu != pool.last_gpu)
        ensure_pinned(gpu);
    pool.last_gpu = gpu;
    struct list *list = &pool.free_lists[direction == STREAM_TO_DEVICE];
    struct bounce_buffer *buffer = NULL;
    if (list->last) {
        buffer = CONTAINER_OF(list->last, struct bounce_buffer, node);
        list_remove(list, &buffer->node);
        *buffer =
            (struct bounce_buffer){ .bytes = buffer->bytes, .length = length, .free_list = list };
    } else if (is_needed) {
        size_t head = round_up(sizeof *buffer, alignof(max_align_t));
        buffer = alloc_resize(NULL, 1, head + length);
        *buffer = (struct bounce_buffer){ .bytes = (char *)buffer + head, .length = length };
    }
    return buffer;
}

void bounce_put(struct bounce_buffer *buffer)
{
    if (buffer->free_list)
        list_append(buffer->free_list, &buffer->node);
    else
        free(buffer);
}
