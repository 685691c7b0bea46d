#include "common/peer_map.h"

#include <stdlib.h>

#include "common/alloc.h"

void peer_map_put(struct peer_map *map, int peer, void *item)
{
    ASSERT(peer >= 0);
    if (peer >= map->capacity) {
        int capacity = peer / 2 < map->capacity ? 2 * map->capacity : peer + 1;
        /* Pages that hold only NULL are never written, so a sparse map takes little memory. */
        void **items = alloc_zeroed((size_t)capacity, sizeof(void *));
        for (int i = 0; i < map->capacity; i++)
            if (map->items[i])
                items[i] = map->items[i];
        free(map->items);
        *map = (struct peer_map){ items, capacity };
    }
    map->items[peer] = item;
}

void peer_map_free(struct peer_map *map)
{
    free(map->items);
    *map = (struct peer_map){ 0 };
}
