/* reg_cache.h - a registration cache for GPU allocations, which evicts the least recently used.
 * It keeps whatever is slow to make for an allocation, such as an IPC mapping or a registration
 * with a NIC. Nothing tells us when the program frees memory, and the addresses are soon reused. So
 * an entry is matched by the allocation's id too, and is evicted when a new allocation overlaps it.
 * The setting gpu_cache_size limits the number of entries, but one that is in use always stays. */
#pragma once

#include "common/list.h"
#include "transport/gpu/device.h"

struct reg_cache_entry {
    struct list_node node;
    struct gpu *gpu; /* the context in which the value was made */
    int owner;       /* the peer in whose address space the allocation is */
    struct gpu_allocation allocation;
    int users;   /* acquisitions that have not been released */
    bool is_new; /* the latest acquisition made this entry, so its caller must set the value */
    void *value; /* NULL if it could not be made; the entry then remembers that failure */
};

/* Set the first two fields, and leave the rest zero. */
struct reg_cache {
    /* Called when an entry that has a value is evicted. */
    void (*destroy_value)(const struct reg_cache_entry *entry);
    /* Whether that call waits for the GPU's work. If so, eviction is put off while there is any. */
    bool destroy_blocks;
    struct list entries; /* the most recently used is last */
    size_t count, limit;
};

/* Finds or adds an allocation's entry, and marks it as in use. Returns NULL if another entry must
 * be evicted first, and cannot be yet. */
struct reg_cache_entry *reg_cache_acquire(struct reg_cache *cache, struct gpu *gpu, int owner,
                                          struct gpu_allocation allocation);
/* Ends one use of an entry, and evicts what is over the limit. NULL does nothing. */
void reg_cache_release(struct reg_cache *cache, struct reg_cache_entry *entry);
/* Evicts as many of this owner's entries as it can. Returns false if that is none. */
bool reg_cache_evict_unused(struct reg_cache *cache, int owner);
/* Evicts every entry, even those in use. */
void reg_cache_clear(struct reg_cache *cache);
