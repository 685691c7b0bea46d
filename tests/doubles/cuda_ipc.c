/* cuda_ipc.c - one process's device memory in another. The exporter keeps a copy of the handle in
 * front of the bytes and wipes it on freeing them, which is how an importer knows. */
#include "cuda.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MARK UINT64_C(0x1bc0d0b1e5ca1ab1)

static int open_count, most_open;

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr base)
{
    BEGIN();
    need_context();
    const struct region *region = region_at(base);
    if (!region || region->kind != DEVICE)
        return CUDA_ERROR_INVALID_VALUE;
    need_base(base, 1 << DEVICE);
    struct ipc_handle ipc_handle = { MARK,         region->id,
                                     base - arena, region->size,
                                     host_number,  getpid(),
                                     store_fd,     region->context->physical };
    if (memcmp(region->bytes - HEADER_SIZE, &ipc_handle, sizeof ipc_handle) != 0)
        memcpy(region->bytes - HEADER_SIZE, &ipc_handle, sizeof ipc_handle);
    *handle = (CUipcMemHandle){ 0 };
    memcpy(handle->reserved + sizeof *handle - sizeof ipc_handle, &ipc_handle, sizeof ipc_handle);
    return CUDA_SUCCESS;
}

void mapping_check(const struct region *mapping, const char *user)
{
    if (memcmp(mapping->bytes - HEADER_SIZE, &mapping->ipc_handle, sizeof mapping->ipc_handle) != 0)
        misuse("stale", "%s uses memory that its exporter has freed", user);
}

static char *map(const struct ipc_handle *ipc_handle)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", ipc_handle->pid, ipc_handle->fd);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    char *start = mmap(NULL, HEADER_SIZE + ipc_handle->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                       (off_t)ipc_handle->offset - HEADER_SIZE);
    close(fd);
    return start == MAP_FAILED ? NULL : start + HEADER_SIZE;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *out, CUipcMemHandle handle, unsigned flags)
{
    BEGIN();
    CUcontext context = need_context();
    struct ipc_handle ipc_handle;
    memcpy(&ipc_handle, handle.reserved + sizeof handle - sizeof ipc_handle, sizeof ipc_handle);
    if (ipc_handle.mark != MARK || ipc_handle.host != host_number || ipc_handle.pid == getpid())
        misuse("handle", "it must come from another process on this host");
    if (ipc_handle.physical != context->physical && flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
        return CUDA_ERROR_PEER_ACCESS_NOT_ENABLED;
    struct region *mapping = NULL;
    for (struct region *r = region_next(NULL); r; r = region_next(r)) {
        if (r->ipc_handle.pid != ipc_handle.pid ||
            r->ipc_handle.offset >= ipc_handle.offset + ipc_handle.size ||
            ipc_handle.offset >= r->ipc_handle.offset + r->ipc_handle.size)
            continue;
        if (r->ipc_handle.id != ipc_handle.id)
            return CUDA_ERROR_ALREADY_MAPPED;
        if (r->context == context)
            mapping = r;
    }
    if (!mapping) {
        char *bytes = map(&ipc_handle);
        if (!bytes)
            return CUDA_ERROR_INVALID_VALUE; /* the exporter has ended */
        if (!(mapping = region_place(IMPORTED, ipc_handle.size, context)))
            misuse("setup", "out of device addresses");
        mapping->bytes = bytes;
        mapping->ipc_handle = ipc_handle;
        most_open += ++open_count > most_open;
    }
    mapping_check(mapping, present_call);
    mapping->opens++;
    *out = mapping->base;
    return CUDA_SUCCESS;
}

void mapping_close(struct region *mapping)
{
    munmap(mapping->bytes - HEADER_SIZE, HEADER_SIZE + mapping->size);
    open_count--;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr base)
{
    BEGIN();
    struct region *mapping = need_base(base, 1 << IMPORTED);
    if (mapping->context != need_context())
        misuse("context", "a mapping must be closed in the one that opened it");
    stream_finish(mapping->context->legacy); /* undocumented, but cuMemFree does */
    if (--mapping->opens == 0)
        region_free(mapping);
    return CUDA_SUCCESS;
}

__attribute__((destructor)) static void report(void)
{
    char ending[40];
    snprintf(ending, sizeof ending, " most_mappings=%d", most_open);
    calls_report(ending);
}
