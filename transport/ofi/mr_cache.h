/* mr_cache.h - registers device memory with the provider, which does not keep what is registered by
 * name. So whole allocations are, and are kept here. */
#pragma once

#include "transport/ofi/endpoint.h"

/* The one whose context should be current during the provider's calls, or NULL. */
extern struct gpu *mr_cache_gpu;

bool mr_cache_pin(const struct endpoint *endpoint, struct bulk_transfer *transfer);
void mr_cache_unpin(struct bulk_transfer *transfer);
/* NULL for the host's memory. */
void *mr_cache_descriptor(const struct bulk_transfer *transfer);
void mr_cache_clear(void);
