/* idmap.h - names objects by 30-bit numbers that are safe to take from a program or a wire.
 * An id is a slot and that slot's generation, so a stale or invented id finds nothing instead of
 * a wrong object. Each object has a kind, above 0, that a look-up must match. */
#pragma once

#include "common/util.h"

enum { IDMAP_SLOT_BITS = 24, IDMAP_SLOT_MASK = (1 << IDMAP_SLOT_BITS) - 1 };

struct idmap_slot {
    union {
        void *object;
        uint32_t next_free;
    };
    uint32_t id;
    int kind; /* 0 while free */
};

/* All zeros is an empty map. */
struct idmap {
    struct idmap_slot *slots;
    uint32_t count, capacity;
    uint32_t first_free; /* the slot plus one */
};

/* Returns a new id, which is never below 2^24. */
uint32_t idmap_add(struct idmap *map, int kind, void *object);
/* Gives an object a small id that the caller chooses. Place the highest before any add. */
void idmap_place(struct idmap *map, uint32_t id, int kind, void *object);
/* An object that is given another kind keeps its id. Kind 0 is only for ids that were placed. */
void idmap_set_kind(struct idmap *map, uint32_t id, int kind);
void idmap_remove(struct idmap *map, uint32_t id);
void idmap_free(struct idmap *map);

static inline void *idmap_find(const struct idmap *map, uintptr_t id, int kind)
{
    uintptr_t index = id & IDMAP_SLOT_MASK;
    if (UNLIKELY(index >= map->count))
        return NULL;
    const struct idmap_slot *slot = &map->slots[index];
    return slot->id == id && slot->kind == kind ? slot->object : NULL;
}
