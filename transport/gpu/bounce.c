#include "transport/gpu/bounce.h"

#include <stdalign.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "common/alloc.h"

enum { PINNED_COUNT = 16 };

static struct list spare[2]; /* to the host, and to the device */

/* Memory of our own stays valid if the program resets the device, though it is no longer pinned. */
COLD static void pin(struct gpu *gpu)
{
    static struct bounce_buffer chunks[PINNED_COUNT];
    static char *memory;
    static const struct gpu *pinner;
    size_t size = (size_t)PINNED_COUNT * BOUNCE_BUFFER_SIZE;
    if (!memory) {
        memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (size_t i = 0; memory != MAP_FAILED && i < PINNED_COUNT; i++) {
            chunks[i] = (struct bounce_buffer){ .bytes = memory + i * BOUNCE_BUFFER_SIZE,
                                                .home = &spare[i % 2] };
            bounce_put(&chunks[i]);
        }
    }
    if (memory == MAP_FAILED || (pinner && gpu_is_alive(pinner)))
        return;
    pinner = gpu;
    gpu_enter(gpu);
    (void)cu.MemHostRegister(memory, size, CU_MEMHOSTREGISTER_PORTABLE); /* or copies are slower */
    gpu_leave(gpu);
}

struct bounce_buffer *bounce_get(struct gpu *gpu, enum gpu_stream direction, size_t length,
                                 bool is_needed)
{
    static const struct gpu *last;
    if (gpu != last)
        pin(gpu);
    last = gpu;
    struct list *home = &spare[direction == STREAM_TO_DEVICE];
    struct bounce_buffer *chunk = NULL;
    if (home->last) {
        chunk = CONTAINER_OF(home->last, struct bounce_buffer, node);
        list_remove(home, home->last);
        *chunk = (struct bounce_buffer){ .bytes = chunk->bytes, .home = home, .length = length };
    } else if (is_needed) {
        size_t head = round_up(sizeof *chunk, alignof(max_align_t));
        chunk = alloc_resize(NULL, 1, head + length);
        *chunk = (struct bounce_buffer){ .bytes = (char *)chunk + head, .length = length };
    }
    return chunk;
}

void bounce_put(struct bounce_buffer *chunk)
{
    if (chunk->home)
        list_append(chunk->home, &chunk->node);
    else
        free(chunk);
}
