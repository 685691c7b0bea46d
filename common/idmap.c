#include "common/idmap.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "common/message.h"

/* They count from 1, since generation 0 is that of the fixed ids. */
enum { GENERATIONS = 63 };

NOINLINE static void append_slot(struct idmap *map)
{
    if (map->count > IDMAP_SLOT_MASK)
        message_fatal("more than %d objects exist at once", IDMAP_SLOT_MASK);
    if (map->count == map->capacity) {
        map->capacity = map->capacity ? 2 * map->capacity : 16;
        map->slots = alloc_resize(map->slots, map->capacity, sizeof *map->slots);
    }
    map->slots[map->count++] = (struct idmap_slot){ 0 };
}

uint32_t idmap_add(struct idmap *map, int kind, void *object)
{
    uint32_t index = map->first_free ? map->first_free - 1 : map->count;
    if (map->first_free)
        map->first_free = map->slots[index].next_free;
    else
        append_slot(map);
    uint32_t last = map->slots[index].id >> IDMAP_SLOT_BITS;
    uint32_t generation = last == GENERATIONS ? 1 : last + 1;
    uint32_t id = generation << IDMAP_SLOT_BITS | index;
    map->slots[index] = (struct idmap_slot){ .object = object, .id = id, .kind = kind };
    return id;
}

void idmap_place(struct idmap *map, uint32_t id, int kind, void *object)
{
    while (map->count <= id)
        append_slot(map);
    map->slots[id] = (struct idmap_slot){ .object = object, .id = id, .kind = kind };
}

void idmap_set_kind(struct idmap *map, uint32_t id, int kind)
{
    map->slots[id & IDMAP_SLOT_MASK].kind = kind;
}

void idmap_remove(struct idmap *map, uint32_t id)
{
    uint32_t index = id & IDMAP_SLOT_MASK;
    ASSERT(index < map->count && map->slots[index].id == id && map->slots[index].kind);
    map->slots[index].kind = 0;
    map->slots[index].next_free = map->first_free;
    map->first_free = index + 1;
}

void idmap_free(struct idmap *map)
{
    free(map->slots);
    *map = (struct idmap){ 0 };
}
