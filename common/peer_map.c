#include "common/peer_map.h"

#include <stdlib.h>
#include <string.h>

#include "common/alloc.h"

void peer_map_put(struct peer_map *map, int peer, void *item)
{
    ASSERT(peer >= 0);
    if (peer >= map->capacity) {
        int capacity = peer / 2 < map->capacity ? 2 * map->capacity : peer + 1;
        map->items = alloc_resize(map->items, (size_t)capacity, sizeof(void *));
        memset(map->items + map->capacity, 0, (size_t)(capacity - map->capacity) * sizeof(void *));
        map->capacity = capacity;
    }
    map->items[peer] = item;
}

void peer_map_free(struct peer_map *map)
{
    free(map->items);
    *map = (struct peer_map){ 0 };
}
