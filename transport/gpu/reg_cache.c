#include "transport/gpu/reg_cache.h"

#include <stdlib.h>

#include "common/alloc.h"
#include "common/settings.h"

static void evict(struct reg_cache *cache, struct reg_cache_entry *entry)
{
    if (entry->value)
        cache->destroy_value(entry);
    list_remove(&cache->entries, &entry->node);
    cache->count--;
    free(entry);
}

static bool try_to_evict(struct reg_cache *cache, struct reg_cache_entry *entry)
{
    if (entry->users || (entry->value && cache->destroy_blocks && gpu_is_busy(entry->gpu)))
        return false;
    evict(cache, entry);
    return true;
}

static bool overlap(struct gpu_allocation a, struct gpu_allocation b)
{
    return a.base < b.base + b.size && b.base < a.base + a.size;
}

struct reg_cache_entry *reg_cache_acquire(struct reg_cache *cache, struct gpu *gpu, int owner,
                                          struct gpu_allocation allocation)
{
    struct reg_cache_entry *found = NULL;
    LIST_EACH (node, &cache->entries) {
        struct reg_cache_entry *entry = CONTAINER_OF(node, struct reg_cache_entry, node);
        if (entry->owner != owner || !overlap(entry->allocation, allocation))
            continue;
        if (entry->allocation.id == allocation.id)
            found = entry->gpu == gpu ? entry : found;
        else if (!try_to_evict(cache, entry)) /* its allocation must have been freed */
            return NULL;
    }
    /* While the GPU is busy nothing can be evicted, so the cache must not grow any further. */
    if (!found && cache->count > cache->limit && cache->destroy_blocks && gpu_is_busy(gpu))
        return NULL;
    if (found) {
        found->is_new = false;
        list_remove(&cache->entries, &found->node);
    } else {
        found = alloc_zeroed(1, sizeof *found);
        *found = (struct reg_cache_entry){
            .gpu = gpu, .owner = owner, .allocation = allocation, .is_new = true
        };
        cache->count++;
        cache->limit = (size_t)setting_number(SETTING_GPU_CACHE_SIZE);
    }
    found->users++;
    list_append(&cache->entries, &found->node);
    return found;
}

void reg_cache_release(struct reg_cache *cache, struct reg_cache_entry *entry)
{
    if (!entry)
        return;
    ASSERT(entry->users > 0);
    entry->users--;
    LIST_EACH (node, &cache->entries) {
        if (cache->count <= cache->limit)
            break;
        try_to_evict(cache, CONTAINER_OF(node, struct reg_cache_entry, node));
    }
}

bool reg_cache_evict_unused(struct reg_cache *cache, int owner)
{
    size_t before = cache->count;
    LIST_EACH (node, &cache->entries)
        if (CONTAINER_OF(node, struct reg_cache_entry, node)->owner == owner)
            try_to_evict(cache, CONTAINER_OF(node, struct reg_cache_entry, node));
    return cache->count < before;
}

void reg_cache_clear(struct reg_cache *cache)
{
    LIST_EACH (node, &cache->entries)
        evict(cache, CONTAINER_OF(node, struct reg_cache_entry, node));
}
