/* mr_cache.h - registers GPU memory with the provider, as libfabric memory regions (MRs).
 * Providers register and cache host memory by themselves. GPU memory needs an explicit
 * registration, which is slow and which they do not cache. So this module registers the whole
 * allocation that holds a buffer, and keeps the region for later transfers. */
#pragma once

#include "transport/gpu/reg_cache.h"
#include "transport/ofi/endpoint.h"

struct mr_cache {
    struct reg_cache regions;
    int pin_count;
    /* The GPU of the latest pinned transfer, or NULL if none is pinned. Its context must be current
     * while the provider makes progress, since the provider may then call CUDA. */
    struct gpu *gpu;
};

void mr_cache_init(struct mr_cache *cache);
/* Deregisters everything. Call it before closing the endpoint. */
void mr_cache_clear(struct mr_cache *cache);

/* Finds or makes the region for a transfer's GPU buffer. Returns false if that cannot be done. */
bool mr_cache_pin(struct mr_cache *cache, const struct endpoint *endpoint,
                  struct bulk_transfer *transfer);
void mr_cache_unpin(struct mr_cache *cache, struct bulk_transfer *transfer);
/* Returns the `desc` argument for posting this transfer, which is NULL for host memory. */
void *mr_cache_descriptor(const struct bulk_transfer *transfer);
