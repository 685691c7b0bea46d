#include "transport/gpu/chunks.h"

#include <stdalign.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "common/alloc.h"

enum { PINNED_COUNT = 16 };

static struct list spare[2]; /* to the host, and to the device */

/* Memory of our own stays valid if the program resets the device, though it is no longer pinned. */
COLD static void pin(struct gpu *gpu)
{
    static struct chunk chunks[PINNED_COUNT];
    static char *memory;
    static const struct gpu *pinner;
    size_t size = (size_t)PINNED_COUNT * CHUNK_SIZE;
    if (!memory) {
        memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (size_t i = 0; memory != MAP_FAILED && i < PINNED_COUNT; i++) {
            chunks[i] = (struct chunk){ .bytes = memory + i * CHUNK_SIZE, .home = &spare[i % 2] };
            chunk_give(&chunks[i]);
        }
    }
    if (memory == MAP_FAILED || (pinner && gpu_is_alive(pinner)))
        return;
    pinner = gpu;
    gpu_enter(gpu);
    (void)cu.MemHostRegister(memory, size, CU_MEMHOSTREGISTER_PORTABLE); /* or copies are slower */
    gpu_leave(gpu);
}

struct chunk *chunk_take(struct gpu *gpu, enum gpu_stream direction, size_t length, bool is_needed)
{
    static const struct gpu *last;
    if (gpu != last)
        pin(gpu);
    last = gpu;
    struct list *home = &spare[direction == STREAM_TO_DEVICE];
    struct chunk *chunk = NULL;
    if (home->last) {
        chunk = CONTAINER_OF(home->last, struct chunk, node);
        list_remove(home, home->last);
        *chunk = (struct chunk){ .bytes = chunk->bytes, .home = home, .length = length };
    } else if (is_needed) {
        size_t head = round_up(sizeof *chunk, alignof(max_align_t));
        chunk = alloc_resize(NULL, 1, head + length);
        *chunk = (struct chunk){ .bytes = (char *)chunk + head, .length = length };
    }
    return chunk;
}

void chunk_give(struct chunk *chunk)
{
    if (chunk->home)
        list_append(chunk->home, &chunk->node);
    else
        free(chunk);
}
