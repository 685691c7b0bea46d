#include "transport/gpu/ipc.h"

#include <string.h>

/* The contents of the bulk descriptor. CUDA can export only whole allocations. */
struct ipc_descriptor {
    struct gpu_allocation allocation; /* in the exporter's address space */
    uint64_t offset;                  /* where the buffer starts in it */
    CUipcMemHandle handle;
};

_Static_assert(sizeof(struct ipc_descriptor) <= sizeof((struct bulk_descriptor){ 0 }.bytes),
               "a bulk descriptor holds it");

static void unmap(const struct reg_cache_entry *entry)
{
    /* A context that has been destroyed took its mappings with it. */
    if (!gpu_is_alive(entry->gpu) || !gpu_try_enter(entry->gpu))
        return;
    (void)cu.IpcCloseMemHandle((uintptr_t)entry->value); /* at worst it stays until we exit */
    gpu_leave(entry->gpu);
}

/* There is one cache for the process, because the driver may refuse to map an allocation twice. */
static struct reg_cache mappings = { .destroy_value = unmap, .destroy_blocks = true };

void ipc_export(struct gpu *gpu, const void *address, size_t length, bool is_for_self,
                struct bulk_descriptor *out)
{
    struct ipc_descriptor exported = { .allocation = { (uintptr_t)address, length, 0 } };
    gpu_enter(gpu);
    bool is_exported =
        is_for_self ||
        (gpu_find_allocation(address, length, &exported.allocation) &&
         cu.IpcGetMemHandle(&exported.handle, exported.allocation.base) == CUDA_SUCCESS);
    gpu_leave(gpu);
    exported.offset = (uintptr_t)address - exported.allocation.base;
    out->length = is_exported ? sizeof exported : 0;
    memcpy(out->bytes, &exported, sizeof exported);
}

/* Sets the entry's value. Returns false if it failed only because the memory is already mapped. */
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
    struct ipc_descriptor exported;
    memcpy(&exported, descriptor->bytes, sizeof exported);
    *held = NULL;
    if (descriptor->length != sizeof exported || exported.offset > exported.allocation.size ||
        length > exported.allocation.size - exported.offset)
        return NULL;
    if (is_self)
        return (char *)(uintptr_t)exported.allocation.base;
    struct reg_cache_entry *entry = *held =
        reg_cache_acquire(&mappings, gpu, owner, exported.allocation);
    if (entry && entry->is_new) {
        /* The driver packs small allocations into one block, and maps the block as a whole. So the
         * cached mapping of a neighbour, since freed, can be in the way of this one. */
        if (!map(entry, exported.handle) && reg_cache_evict_unused(&mappings, owner))
            map(entry, exported.handle);
    }
    return entry && entry->value ? (char *)entry->value + exported.offset : NULL;
}

void ipc_release(struct reg_cache_entry *held)
{
    reg_cache_release(&mappings, held);
}

void ipc_forget(int owner)
{
    reg_cache_evict_unused(&mappings, owner);
}

void ipc_close(void)
{
    reg_cache_clear(&mappings);
}
