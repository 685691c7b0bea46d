/* regions.h - registers device memory with the provider, which does not keep what is registered by
 * name. So whole allocations are, and are kept here. */
#pragma once

#include "transport/ofi/endpoint.h"

/* The one whose context should be current during the provider's calls, or NULL. */
extern struct gpu *regions_gpu;

bool region_pin(const struct endpoint *endpoint, struct bulk_transfer *transfer);
void region_unpin(struct bulk_transfer *transfer);
/* NULL for the host's memory. */
void *region_descriptor(const struct bulk_transfer *transfer);
void regions_close(void);
