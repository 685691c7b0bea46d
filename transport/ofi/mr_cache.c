#include "transport/ofi/mr_cache.h"

#include <rdma/fi_domain.h>

#include "transport/gpu/reg_cache.h"

struct gpu *mr_cache_gpu;

static int pins;

static void deregister(const struct reg_cache_entry *entry)
{
    (void)fi_close(entry->value); /* at worst it stays until the exit */
}

static struct reg_cache regions = { .drop = deregister };

/* Returns NULL if it is refused. */
static struct fid_mr *register_allocation(struct fid_domain *domain,
                                          const struct reg_cache_entry *entry)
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

bool mr_cache_pin(const struct endpoint *endpoint, struct bulk_transfer *transfer)
{
    struct gpu_allocation allocation;
    if (!endpoint->takes_gpu_memory ||
        !gpu_find_allocation(transfer->data, transfer->length, &allocation))
        return false;
    struct reg_cache_entry *entry = reg_cache_acquire(&regions, transfer->gpu, 0, allocation);
    if (entry && entry->is_new)
        entry->value = register_allocation(endpoint->domain, entry);
    if (!entry || !entry->value) {
        reg_cache_release(&regions, entry);
        return false;
    }
    transfer->pin = entry;
    mr_cache_gpu = transfer->gpu;
    pins++;
    return true;
}

void mr_cache_unpin(struct bulk_transfer *transfer)
{
    reg_cache_release(&regions, transfer->pin);
    if (--pins == 0)
        mr_cache_gpu = NULL;
}

void *mr_cache_descriptor(const struct bulk_transfer *transfer)
{
    return transfer->gpu ? fi_mr_desc(transfer->pin->value) : NULL;
}

void mr_cache_clear(void)
{
    reg_cache_clear(&regions);
    pins = 0;
    mr_cache_gpu = NULL;
}
