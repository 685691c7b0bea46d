#include "transport/ofi/mr_cache.h"

#include <rdma/fi_domain.h>

enum { OWN_MEMORY = 0 }; /* every entry is this process's, so one number serves as the owner */

static void deregister(const struct reg_cache_entry *entry)
{
    (void)fi_close(entry->value); /* at worst the region stays until the process exits */
}

void mr_cache_init(struct mr_cache *cache)
{
    *cache = (struct mr_cache){ .regions.destroy_value = deregister };
}

void mr_cache_clear(struct mr_cache *cache)
{
    reg_cache_clear(&cache->regions);
    mr_cache_init(cache);
}

/* Returns NULL if CUDA or the provider refuses. */
static struct fid_mr *register_allocation(struct fid_domain *domain,
                                          const struct reg_cache_entry *entry)
{
    struct iovec whole = { (void *)(uintptr_t)entry->allocation.base, entry->allocation.size };
    struct fi_mr_attr attributes = { .mr_iov = &whole,
                                     .iov_count = 1,
                                     .access = FI_SEND | FI_RECV,
                                     .iface = FI_HMEM_CUDA,
                                     .device.cuda = entry->gpu->device };
    struct fid_mr *region = NULL;
    gpu_enter(entry->gpu);
    /* GPUDirect RDMA needs SYNC_MEMOPS, so that a cudaMemcpy has finished when it returns. */
    bool is_done = cu.PointerSetAttribute(&(unsigned){ 1 }, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
                                          entry->allocation.base) == CUDA_SUCCESS &&
                   fi_mr_regattr(domain, &attributes, 0, &region) == 0;
    gpu_leave(entry->gpu);
    return is_done ? region : NULL;
}

bool mr_cache_pin(struct mr_cache *cache, const struct endpoint *endpoint,
                  struct bulk_transfer *transfer)
{
    struct gpu_allocation allocation;
    if (!endpoint->takes_gpu_memory ||
        !gpu_find_allocation(transfer->data, transfer->length, &allocation))
        return false;
    struct reg_cache_entry *entry =
        reg_cache_acquire(&cache->regions, transfer->gpu, OWN_MEMORY, allocation);
    if (entry && entry->is_new)
        entry->value = register_allocation(endpoint->domain, entry);
    if (!entry || !entry->value) {
        reg_cache_release(&cache->regions, entry);
        return false;
    }
    transfer->pin = entry;
    cache->gpu = transfer->gpu;
    cache->pin_count++;
    return true;
}

void mr_cache_unpin(struct mr_cache *cache, struct bulk_transfer *transfer)
{
    ASSERT(cache->pin_count > 0);
    reg_cache_release(&cache->regions, transfer->pin);
    if (--cache->pin_count == 0)
        cache->gpu = NULL;
}

void *mr_cache_descriptor(const struct bulk_transfer *transfer)
{
    return transfer->gpu ? fi_mr_desc(transfer->pin->value) : NULL;
}
