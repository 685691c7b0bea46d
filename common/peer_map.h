/* peer_map.h - one pointer for each peer of a process table, or NULL.
 * It grows on demand, so it needs no notice when the table does. All zeros is an empty map. */
#pragma once

#include "common/util.h"

struct peer_map {
    void **items; /* by peer */
    int capacity; /* every peer from here on has NULL */
};

static inline void *peer_map_get(const struct peer_map *map, int peer)
{
    ASSERT(peer >= 0);
    return UNLIKELY(peer >= map->capacity) ? NULL : map->items[peer];
}

void peer_map_put(struct peer_map *map, int peer, void *item);
/* Leaves the map empty. The items are the caller's to free first. */
void peer_map_free(struct peer_map *map);
