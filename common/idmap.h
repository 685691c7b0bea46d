/* idmap.h - names objects by 30-bit numbers that are safe to take from a program or a wire.
 *
 * Ids are given in rising order, and an id's low bits are its slot's index. An id whose slot is
 * taken is skipped, and the table doubles when it is half full. So memory follows the most objects
 * that have existed at once, and yet no id is given twice in one lap of all the ids. A lap gives
 * about 500 million or more, or half as many in a map that has fixed ids. Until then a stale id
 * finds nothing, as an invented one does. Each object also has a kind, above 0, that a look-up must
 * match. Maps that get the same calls give the same ids. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "common/util.h"

/* The ids that idmap_add gives are from the first of these to just below the second. */
enum { IDMAP_FIRST_ID = 1 << 24, IDMAP_ID_LIMIT = 1 << 30 };

struct idmap_slot {
    void *object;
    uint32_t id;
    int kind; /* 0 while free */
};

/* All zeros is an empty map. */
struct idmap {
    struct idmap_slot *slots;
    uint32_t count;      /* of the slots; a power of two */
    uint32_t used;       /* the slots that hold an id from idmap_add */
    uint32_t last_fixed; /* the slots up to this one are only for fixed ids */
    uint32_t next;       /* the id to try next */
    uint32_t laps;       /* how many have begun */
    /* Set this if threads look objects up while another thread adds some. They use `snapshot`, a
     * copy of the map from when it last grew. Outgrown slots are then kept until the map is freed.
     */
    bool has_unlocked_readers;
    struct idmap *_Atomic snapshot;
};

uint32_t idmap_add(struct idmap *map, int kind, void *object);
/* Gives an object a fixed id below IDMAP_FIRST_ID, as a predefined handle needs. The highest such
 * id must be placed before the first idmap_add, which reserves the slots of all the others. */
void idmap_place(struct idmap *map, uint32_t id, int kind, void *object);
/* Changes an object's kind, and keeps its id. Kind 0 hides an object that has a fixed id. */
void idmap_set_kind(struct idmap *map, uint32_t id, int kind);
/* Frees the slot of an id that idmap_add returned. */
void idmap_remove(struct idmap *map, uint32_t id);
/* Frees the map, but not its objects. */
void idmap_free(struct idmap *map);

/* Returns the only slot that can have this id, or NULL if there is none yet. */
static inline struct idmap_slot *idmap_slot_for(const struct idmap *map, uint32_t id)
{
    return UNLIKELY(!map->count) ? NULL : &map->slots[id & (map->count - 1)];
}

/* Returns NULL unless an object of this kind has this id. Any id may be given. */
static inline void *idmap_find(const struct idmap *map, uint32_t id, int kind)
{
    const struct idmap_slot *slot = idmap_slot_for(map, id);
    return slot && slot->id == id && slot->kind == kind ? slot->object : NULL;
}
