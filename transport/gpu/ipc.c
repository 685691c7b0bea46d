#include "transport/gpu/ipc.h"

#include <string.h>

struct ipc_descriptor {
    struct gpu_allocation allocation;
    uint64_t offset;
    CUipcMemHandle handle;
};

_Static_assert(sizeof(struct ipc_descriptor) <= sizeof((struct bulk_descriptor){ 0 }.bytes),
               "a bulk descriptor holds it");

static void unmap(const struct reg_cache_entry *entry)
{
    if (!gpu_is_alive(entry->gpu) || cu.CtxPushCurrent(entry->gpu->context) != CUDA_SUCCESS)
        return;                                          /* the mapping went with its context */
    (void)cu.IpcCloseMemHandle((uintptr_t)entry->value); /* at worst it stays until the exit */
    gpu_leave(entry->gpu);
}

static struct reg_cache mappings = { .drop = unmap, .dropping_waits = true };

void ipc_export(struct gpu *gpu, const void *address, size_t length, bool is_for_self,
                struct bulk_descriptor *out)
{
    struct ipc_descriptor grant = { .allocation = { (uintptr_t)address, length, 0 } };
    gpu_enter(gpu);
    bool is_exported =
        is_for_self || (gpu_find_allocation(address, length, &grant.allocation) &&
                        cu.IpcGetMemHandle(&grant.handle, grant.allocation.base) == CUDA_SUCCESS);
    gpu_leave(gpu);
    grant.offset = (uintptr_t)address - grant.allocation.base;
    out->length = is_exported ? sizeof grant : 0;
    memcpy(out->bytes, &grant, sizeof grant);
}

static bool map(struct reg_cache_entry *entry, CUipcMemHandle handle)
{
    CUdeviceptr base;
    gpu_enter(entry->gpu);
    CUresult result = cu.IpcOpenMemHandle(&base, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    gpu_leave(entry->gpu);
    entry->value = result == CUDA_SUCCESS ? (void *)(uintptr_t)base : NULL;
    return result != CUDA_ERROR_ALREADY_MAPPED;
}

char *ipc_import(struct gpu *gpu, int owner, bool is_self, const struct bulk_descriptor *descriptor,
                 size_t length, struct reg_cache_entry **held)
{
    struct ipc_descriptor grant;
    memcpy(&grant, descriptor->bytes, sizeof grant);
    *held = NULL;
    if (descriptor->length != sizeof grant || grant.offset > grant.allocation.size ||
        length > grant.allocation.size - grant.offset)
        return NULL;
    if (is_self)
        return (char *)(uintptr_t)grant.allocation.base;
    struct reg_cache_entry *entry = *held =
        reg_cache_acquire(&mappings, gpu, owner, grant.allocation);
    if (entry && entry->is_new) {
        /* Short allocations share a block, which a freed neighbour's mapping may be holding. */
        if (!map(entry, grant.handle) && reg_cache_evict_unused(&mappings, owner))
            map(entry, grant.handle);
    }
    return entry && entry->value ? (char *)entry->value + grant.offset : NULL;
}

void ipc_release(struct reg_cache_entry *held)
{
    reg_cache_release(&mappings, held);
}

void ipc_close(void)
{
    reg_cache_clear(&mappings);
}
