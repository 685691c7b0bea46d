/* reg_cache.h - keeps what is slow to make for an allocation: its mapping here, or its
 * registration. An allocation is known by its id too, since a freed one's addresses are soon used
 * again. */
#pragma once

#include "common/list.h"
#include "transport/gpu/device.h"

struct reg_cache_entry {
    struct list_node node;
    struct gpu *gpu;
    int owner; /* the rank whose allocation it is */
    struct gpu_allocation allocation;
    int users;
    bool is_new; /* so its user is to make the value */
    void *value; /* NULL if that failed */
};

struct reg_cache {
    void (*drop)(const struct reg_cache_entry *entry); /* of one that has a value */
    bool dropping_waits; /* for the work on the GPU, so it is put off while there is any */
    struct list entries; /* the most recently used is last */
    size_t count, most;
};

/* Returns NULL if something would have to be dropped first, and cannot be yet. */
struct reg_cache_entry *reg_cache_acquire(struct reg_cache *cache, struct gpu *gpu, int owner,
                                          struct gpu_allocation allocation);
/* The entry may be NULL. Those that nobody uses are kept up to the setting gpu_cache_size. */
void reg_cache_release(struct reg_cache *cache, struct reg_cache_entry *entry);
/* Drops what it can of that rank's. Returns false if that is nothing. */
bool reg_cache_evict_unused(struct reg_cache *cache, int owner);
void reg_cache_clear(struct reg_cache *cache);
