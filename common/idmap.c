#include "common/idmap.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"
#include "common/message.h"

enum { FEWEST_SLOTS = 64, MOST_SLOTS = 1 << 26 };

static uint32_t index_of(const struct idmap *map, uint32_t id)
{
    return id & (map->count - 1);
}

/* Ids that had different slots still do, since more of their bits count. Each stays where it is, or
 * moves into the new part. Growing in place touches the fewest fresh pages. */
COLD static void grow_beyond(struct idmap *map, uint32_t slots)
{
    if (slots >= MOST_SLOTS)
        message_fatal("too many objects exist at once: %u", map->used);
    uint32_t old_count = map->count;
    map->count = FEWEST_SLOTS;
    while (map->count <= slots)
        map->count *= 2;
    struct idmap_slot *kept = map->has_unlocked_readers ? map->slots : NULL;
    map->slots = alloc_resize(kept ? NULL : map->slots, map->count, sizeof *map->slots);
    if (kept)
        memcpy(map->slots, kept, old_count * sizeof *kept);
    memset(map->slots + old_count, 0, (map->count - old_count) * sizeof *map->slots);
    for (uint32_t i = 0; i < old_count; i++) {
        struct idmap_slot slot = map->slots[i];
        map->slots[i] = (struct idmap_slot){ 0 };
        if (slot.kind)
            map->slots[index_of(map, slot.id)] = slot;
    }
    if (map->has_unlocked_readers) /* each snapshot leads to the one before */
        map->snapshot = memcpy(alloc_zeroed(1, sizeof *map), map, sizeof *map);
}

static bool is_available(const struct idmap *map, uint32_t id)
{
    uint32_t index = index_of(map, id);
    return index > map->last_fixed && !map->slots[index].kind;
}

/* Slot 0 is never available, so this runs at the start of each pass over the table. Only the slots
 * that are taken then can be in the way during that pass, and they are fewer than half. */
NOINLINE static uint32_t find_available(struct idmap *map)
{
    uint32_t wanted = map->last_fixed + 1 + 2 * map->used;
    if (map->count <= wanted)
        grow_beyond(map, wanted);
    uint32_t id = map->next;
    while (!is_available(map, id)) {
        if (id == 0 || id == IDMAP_ID_LIMIT) {
            id = IDMAP_FIRST_ID;
            map->laps++;
        } else {
            uint32_t index = index_of(map, id);
            id += index < map->last_fixed ? map->last_fixed - index : 1;
        }
    }
    return id;
}

uint32_t idmap_add(struct idmap *map, int kind, void *object)
{
    ASSERT(kind > 0);
    uint32_t id = UNLIKELY(!is_available(map, map->next)) ? find_available(map) : map->next;
    map->next = id + 1;
    map->used++;
    map->slots[index_of(map, id)] = (struct idmap_slot){ object, id, kind };
    return id;
}

void idmap_place(struct idmap *map, uint32_t id, int kind, void *object)
{
    ASSERT(id < IDMAP_FIRST_ID && (id <= map->last_fixed || !map->next));
    if (id > map->last_fixed)
        map->last_fixed = id;
    if (map->count <= id + 1)
        grow_beyond(map, id + 1);
    map->slots[id] = (struct idmap_slot){ object, id, kind };
}

void idmap_set_kind(struct idmap *map, uint32_t id, int kind)
{
    map->slots[index_of(map, id)].kind = kind;
}

void idmap_remove(struct idmap *map, uint32_t id)
{
    struct idmap_slot *slot = &map->slots[index_of(map, id)];
    ASSERT(id >= IDMAP_FIRST_ID && slot->id == id && slot->kind);
    slot->kind = 0;
    map->used--;
}

void idmap_free(struct idmap *map)
{
    if (!map->snapshot)
        free(map->slots);
    for (struct idmap *old; (old = map->snapshot); free(old)) {
        map->snapshot = old->snapshot;
        free(old->slots);
    }
    *map = (struct idmap){ 0 };
}
