#include "transport/gpu/ipc.h"

#include <string.h>

struct grant {
    struct allocation allocation;
    uint64_t offset;
    CUipcMemHandle handle;
};

_Static_assert(sizeof(struct grant) <= sizeof((struct bulk_descriptor){ 0 }.bytes),
               "a ticket holds it");

static void unmap(const struct cached *entry)
{
    if (!gpu_is_alive(entry->gpu) || cu.CtxPushCurrent(entry->gpu->context) != CUDA_SUCCESS)
        return;                                          /* the mapping went with its context */
    (void)cu.IpcCloseMemHandle((uintptr_t)entry->value); /* at worst it stays until the exit */
    gpu_leave(entry->gpu);
}

static struct cache mappings = { .drop = unmap, .dropping_waits = true };

void ipc_export(struct gpu *gpu, const void *address, size_t length, bool is_for_self,
                struct bulk_descriptor *out)
{
    struct grant grant = { .allocation = { (uintptr_t)address, length, 0 } };
    gpu_enter(gpu);
    bool is_exported =
        is_for_self || (gpu_find_allocation(address, length, &grant.allocation) &&
                        cu.IpcGetMemHandle(&grant.handle, grant.allocation.base) == CUDA_SUCCESS);
    gpu_leave(gpu);
    grant.offset = (uintptr_t)address - grant.allocation.base;
    out->length = is_exported ? sizeof grant : 0;
    memcpy(out->bytes, &grant, sizeof grant);
}

static bool map(struct cached *entry, CUipcMemHandle handle)
{
    CUdeviceptr base;
    gpu_enter(entry->gpu);
    CUresult result = cu.IpcOpenMemHandle(&base, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    gpu_leave(entry->gpu);
    entry->value = result == CUDA_SUCCESS ? (void *)(uintptr_t)base : NULL;
    return result != CUDA_ERROR_ALREADY_MAPPED;
}

char *ipc_import(struct gpu *gpu, int owner, bool is_self, const struct bulk_descriptor *descriptor,
                 size_t length, struct cached **held)
{
    struct grant grant;
    memcpy(&grant, descriptor->bytes, sizeof grant);
    *held = NULL;
    if (descriptor->length != sizeof grant || grant.offset > grant.allocation.size ||
        length > grant.allocation.size - grant.offset)
        return NULL;
    if (is_self)
        return (char *)(uintptr_t)grant.allocation.base;
    struct cached *entry = *held = cache_use(&mappings, gpu, owner, grant.allocation);
    if (entry && entry->is_new) {
        /* Short allocations share a block, which a freed neighbour's mapping may be holding. */
        if (!map(entry, grant.handle) && cache_drop_unused(&mappings, owner))
            map(entry, grant.handle);
    }
    return entry && entry->value ? (char *)entry->value + grant.offset : NULL;
}

void ipc_release(struct cached *held)
{
    cache_release(&mappings, held);
}

void ipc_close(void)
{
    cache_clear(&mappings);
}
