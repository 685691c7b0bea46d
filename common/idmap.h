/* idmap.h - names objects by 30-bit numbers that are safe to take from a program or a wire.
 * An id is a slot's index in the low 24 bits, and that slot's generation above them. So an invented
 * id finds nothing instead of a wrong object, and so does a stale one, until its slot has been
 * reused 63 times. Each object also has a kind, above 0, that a look-up must match. */
#pragma once

#include "common/util.h"

enum { IDMAP_SLOT_BITS = 24, IDMAP_SLOT_MASK = (1 << IDMAP_SLOT_BITS) - 1 };

struct idmap_slot {
    union {
        void *object;
        uint32_t next_free; /* while the slot is free; in the form of first_free */
    };
    uint32_t id; /* the latest that the slot has had */
    int kind;    /* 0 while free */
};

/* All zeros is an empty map. */
struct idmap {
    struct idmap_slot *slots;
    uint32_t count, capacity;
    uint32_t first_free; /* the index of the first free slot plus one, or 0 if there is none */
};

/* Returns a new id, which is never below 2^24. */
uint32_t idmap_add(struct idmap *map, int kind, void *object);
/* Gives an object a fixed id below 2^24, as a predefined handle needs. The highest such id must be
 * placed before the first idmap_add, which reserves the slots of all the others. */
void idmap_place(struct idmap *map, uint32_t id, int kind, void *object);
/* Changes an object's kind, and keeps its id. Kind 0 hides an object that has a fixed id. */
void idmap_set_kind(struct idmap *map, uint32_t id, int kind);
/* Frees the slot of an id that idmap_add returned. */
void idmap_remove(struct idmap *map, uint32_t id);
/* Frees the map, but not its objects. */
void idmap_free(struct idmap *map);

/* Returns NULL unless an object of this kind has this id. Any id may be given. */
static inline void *idmap_find(const struct idmap *map, uintptr_t id, int kind)
{
    uintptr_t index = id & IDMAP_SLOT_MASK;
    if (UNLIKELY(index >= map->count))
        return NULL;
    const struct idmap_slot *slot = &map->slots[index];
    return slot->id == id && slot->kind == kind ? slot->object : NULL;
}
