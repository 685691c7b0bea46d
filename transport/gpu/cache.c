#include "transport/gpu/cache.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "common/settings.h"

static void evict(struct cache *cache, struct cached *entry)
{
    if (entry->value)
        cache->drop(entry);
    list_remove(&cache->entries, &entry->node);
    cache->count--;
    free(entry);
}

static bool try_to_evict(struct cache *cache, struct cached *entry)
{
    if (entry->users || (entry->value && cache->dropping_waits && gpu_is_busy(entry->gpu)))
        return false;
    evict(cache, entry);
    return true;
}

static bool overlap(struct allocation a, struct allocation b)
{
    return a.base < b.base + b.size && b.base < a.base + a.size;
}

struct cached *cache_use(struct cache *cache, struct gpu *gpu, int owner,
                         struct allocation allocation)
{
    struct cached *found = NULL;
    LIST_EACH (node, &cache->entries) {
        struct cached *entry = CONTAINER_OF(node, struct cached, node);
        if (entry->owner != owner || !overlap(entry->allocation, allocation))
            continue;
        if (entry->allocation.id == allocation.id)
            found = entry->gpu == gpu ? entry : found;
        else if (!try_to_evict(cache, entry))
            return NULL;
    }
    if (!found && cache->count > cache->most && cache->dropping_waits && gpu_is_busy(gpu))
        return NULL;
    if (found) {
        found->is_new = false;
        list_remove(&cache->entries, &found->node);
    } else {
        found = alloc_zeroed(1, sizeof *found);
        *found =
            (struct cached){ .gpu = gpu, .owner = owner, .allocation = allocation, .is_new = true };
        cache->count++;
        cache->most = (size_t)setting_number(SETTING_GPU_CACHE_SIZE);
    }
    found->users++;
    list_append(&cache->entries, &found->node);
    return found;
}

void cache_release(struct cache *cache, struct cached *entry)
{
    if (!entry)
        return;
    entry->users--;
    LIST_EACH (node, &cache->entries) {
        if (cache->count <= cache->most)
            break;
        try_to_evict(cache, CONTAINER_OF(node, struct cached, node));
    }
}

bool cache_drop_unused(struct cache *cache, int owner)
{
    size_t before = cache->count;
    LIST_EACH (node, &cache->entries)
        if (CONTAINER_OF(node, struct cached, node)->owner == owner)
            try_to_evict(cache, CONTAINER_OF(node, struct cached, node));
    return cache->count < before;
}

void cache_clear(struct cache *cache)
{
    LIST_EACH (node, &cache->entries)
        evict(cache, CONTAINER_OF(node, struct cached, node));
}
