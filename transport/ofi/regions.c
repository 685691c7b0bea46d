#include "transport/ofi/regions.h"

#include <rdma/fi_domain.h>

#include "transport/gpu/cache.h"

struct gpu *regions_gpu;

static int pins;

static void deregister(const struct cached *entry)
{
    (void)fi_close(entry->value); /* at worst it stays until the exit */
}

static struct cache regions = { .drop = deregister };

/* Returns NULL if it is refused. */
static struct fid_mr *enrol(struct fid_domain *domain, const struct cached *entry)
{
    struct iovec whole = { (void *)(uintptr_t)entry->allocation.base, entry->allocation.size };
    struct fi_mr_attr wanted = { .mr_iov = &whole,
                                 .iov_count = 1,
                                 .access = FI_SEND | FI_RECV,
                                 .iface = FI_HMEM_CUDA,
                                 .device.cuda = entry->gpu->device };
    struct fid_mr *region = NULL;
    gpu_enter(entry->gpu);
    bool is_done = cu.PointerSetAttribute(&(unsigned){ 1 }, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
                                          entry->allocation.base) == CUDA_SUCCESS &&
                   fi_mr_regattr(domain, &wanted, 0, &region) == 0;
    gpu_leave(entry->gpu);
    return is_done ? region : NULL;
}

bool region_pin(const struct endpoint *endpoint, struct bulk_transfer *transfer)
{
    struct allocation allocation;
    if (!endpoint->takes_gpu_memory ||
        !gpu_find_allocation(transfer->data, transfer->length, &allocation))
        return false;
    struct cached *entry = cache_use(&regions, transfer->gpu, 0, allocation);
    if (entry && entry->is_new)
        entry->value = enrol(endpoint->domain, entry);
    if (!entry || !entry->value) {
        cache_release(&regions, entry);
        return false;
    }
    transfer->pin = entry;
    regions_gpu = transfer->gpu;
    pins++;
    return true;
}

void region_unpin(struct bulk_transfer *transfer)
{
    cache_release(&regions, transfer->pin);
    if (--pins == 0)
        regions_gpu = NULL;
}

void *region_descriptor(const struct bulk_transfer *transfer)
{
    return transfer->gpu ? fi_mr_desc(transfer->pin->value) : NULL;
}

void regions_close(void)
{
    cache_clear(&regions);
    pins = 0;
    regions_gpu = NULL;
}
