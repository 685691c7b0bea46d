/* cuda_copies.c - copies and fills, which return as early as NVIDIA's "API synchronization
 * behavior" allows, and read their source only when they run. */
#include "cuda.h"

#include <stdlib.h>
#include <string.h>

struct use {
    CUdeviceptr address;
    size_t length;
    bool writes;
};

static bool covers(const struct work *work, struct span span, const struct use *use)
{
    for (size_t row = 0; span.address && row < work->height; row++, span.address += span.pitch)
        if (span.address < use->address + use->length && use->address < span.address + work->width)
            return true;
    return false;
}

static bool conflicts(const struct work *work, const void *argument)
{
    const struct use *use = argument;
    return covers(work, work->into, use) || (use->writes && covers(work, work->from, use));
}

static void check_turn(struct use use, uint64_t number, const char *user)
{
    const struct work *earlier = use.length ? default_work(conflicts, &use, number) : NULL;
    if (earlier)
        misuse("race", "%s ran ahead of a %s of the same bytes on the default stream", user,
               earlier->call);
}

struct cuda_view cuda_double_touch(const void *address, size_t length, bool writes,
                                   const char *user)
{
    HOLD_CUDA_LOCK();
    check_turn((struct use){ (uintptr_t)address, length, writes }, running_number, user);
    return cuda_double_view(address, length, user);
}

static size_t extent(const struct work *work, struct span span)
{
    return (work->height - 1) * span.pitch + work->width;
}

static char *reach(const struct work *work, struct span span, bool writes)
{
    if (span.id && cuda_double_id((void *)span.address) != span.id)
        misuse("freed", "memory was freed or closed under a queued %s", work->call);
    for (size_t row = 0; row < work->height; row++)
        check_turn((struct use){ span.address + row * span.pitch, work->width, writes },
                   work->number, work->call);
    size_t length = span.id ? extent(work, span) : 0;
    return cuda_double_view((void *)span.address, length, work->call).bytes;
}

void copy_run(const struct work *work)
{
    if (!work->height)
        return;
    char *into = reach(work, work->into, true);
    const char *from = work->from.address ? reach(work, work->from, false) : NULL;
    if (!from)
        memset(into, work->value, work->width);
    for (size_t row = 0; from && row < work->height; row++)
        memcpy(into + row * work->into.pitch, from + row * work->from.pitch, work->width);
}

struct end {
    bool is_host, is_pageable, syncs_memops;
};

static struct end examine(const struct work *work, struct span *span)
{
    if (!span->address)
        misuse("null", "%s was given a null pointer", present_call);
    const struct region *region = region_check(span->address, extent(work, *span), present_call);
    span->id = region && region->kind != REGISTERED ? region->id : 0;
    return (struct end){ !region || region->kind >= PINNED, !region,
                         region && region->syncs_memops };
}

/* Takes the source now, as the driver does with pageable memory. */
static void stage(struct work *work)
{
    const char *from = (const char *)work->from.address;
    for (size_t row = 0; row < work->height; row++)
        memcpy(work->staged + row * work->width, from + row * work->from.pitch, work->width);
    work->from = (struct span){ (uintptr_t)work->staged, work->width, 0 };
}

static CUresult copy(CUstream handle, struct work asked)
{
    CUstream stream = stream_find(handle);
    if (!asked.width || !asked.height)
        return CUDA_SUCCESS;
    struct end into = examine(&asked, &asked.into), from = examine(&asked, &asked.from);
    if (asked.height == 1 && asked.into.address != asked.from.address &&
        covers(&asked, asked.into, &(struct use){ asked.from.address, asked.width, false }))
        misuse("overlap", "%s copies onto its own source", present_call);
    /* An asynchronous copy of pageable memory may act like a synchronous one, or may not. */
    bool is_prompt = asked.is_memop || ((into.is_pageable || from.is_pageable) && random_below(2));
    bool waits = (into.is_host && from.is_host) ||
                 (is_prompt && (into.is_host || (from.is_host && !from.is_pageable))) ||
                 (asked.is_memop && (into.syncs_memops || from.syncs_memops));
    bool stages = is_prompt && from.is_pageable && !waits;
    struct work *work = allocate(sizeof *work + (stages ? asked.width * asked.height : 0));
    *work = asked;
    if (stages) {
        stream_finish(stream);
        stage(work);
    }
    stream_add(stream, work);
    if (waits)
        stream_finish(stream);
    return CUDA_SUCCESS;
}

static struct work line(CUdeviceptr into, CUdeviceptr from, size_t length, bool is_memop)
{
    return (struct work){ { into, 0, 0 }, { from, 0, 0 }, length, 1, .is_memop = is_memop };
}

static CUdeviceptr need_side(CUdeviceptr address, size_t length, bool is_device)
{
    struct cuda_view view = cuda_double_view((void *)address, length != 0, present_call);
    if (length && (is_device ? !view.id : view.is_device))
        misuse("direction", "%s was given %s memory", present_call, is_device ? "host" : "device");
    return address;
}

CUresult cuMemcpyAsync(CUdeviceptr into, CUdeviceptr from, size_t length, CUstream stream)
{
    BEGIN();
    return copy(stream, line(into, from, length, false));
}

CUresult cuMemcpy(CUdeviceptr into, CUdeviceptr from, size_t length)
{
    BEGIN();
    return copy(NULL, line(into, from, length, true));
}

CUresult cuMemcpyHtoD(CUdeviceptr into, const void *from, size_t length)
{
    BEGIN();
    return copy(NULL, line(need_side(into, length, true), need_side((uintptr_t)from, length, false),
                           length, true));
}

CUresult cuMemcpyDtoH(void *into, CUdeviceptr from, size_t length)
{
    BEGIN();
    return copy(NULL, line(need_side((uintptr_t)into, length, false), need_side(from, length, true),
                           length, true));
}

CUresult cuMemcpyDtoD(CUdeviceptr into, CUdeviceptr from, size_t length)
{
    BEGIN();
    return copy(NULL,
                line(need_side(into, length, true), need_side(from, length, true), length, true));
}

static CUdeviceptr origin(unsigned type, const void *host, CUdeviceptr device)
{
    if (type == CU_MEMORYTYPE_UNIFIED)
        return device;
    if (type != CU_MEMORYTYPE_HOST && type != CU_MEMORYTYPE_DEVICE)
        misuse("unsupported", "%s with memory of type %u", present_call, type);
    return type == CU_MEMORYTYPE_HOST ? need_side((uintptr_t)host, 1, false)
                                      : need_side(device, 1, true);
}

static bool is_acceptable(const struct work *work, struct span span, size_t x)
{
    const struct region *region = region_at(span.address);
    return span.pitch >= work->width + x && span.pitch <= INT32_MAX &&
           (!region || extent(work, span) <= region->base + region->size - span.address);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *c, CUstream stream)
{
    BEGIN();
    CUdeviceptr into = origin(c->dstMemoryType, c->dstHost, c->dstDevice);
    CUdeviceptr from = origin(c->srcMemoryType, c->srcHost, c->srcDevice);
    struct work work = { .into = { into + c->dstY * c->dstPitch + c->dstXInBytes, c->dstPitch },
                         .from = { from + c->srcY * c->srcPitch + c->srcXInBytes, c->srcPitch },
                         .width = c->WidthInBytes,
                         .height = c->Height };
    if (c->Height && !(is_acceptable(&work, work.into, c->dstXInBytes) &&
                       is_acceptable(&work, work.from, c->srcXInBytes)))
        return CUDA_ERROR_INVALID_VALUE;
    return copy(stream, work);
}

static void fill(CUstream stream, struct work asked, unsigned char value)
{
    if (!asked.width)
        return;
    struct end into = examine(&asked, &asked.into);
    need_side(asked.into.address, asked.width, true);
    struct work *work = allocate(sizeof *work);
    *work = asked;
    work->value = value;
    stream_add(stream, work);
    if (asked.is_memop && (into.is_host || into.syncs_memops))
        stream_finish(stream);
}

void fill_queue(CUstream stream, CUdeviceptr address, unsigned char value, size_t length)
{
    fill(stream, line(address, 0, length, false), value);
}

CUresult cuMemsetD8(CUdeviceptr address, unsigned char value, size_t length)
{
    BEGIN();
    fill(stream_find(NULL), line(address, 0, length, true), value);
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t length, CUstream stream)
{
    BEGIN();
    fill_queue(stream_find(stream), address, value, length);
    return CUDA_SUCCESS;
}

static bool is_memop_on(const struct work *work, const void *id)
{
    return work->is_memop && (work->into.id == (uintptr_t)id || work->from.id == (uintptr_t)id);
}

static bool has_no_memops(void *id)
{
    return !default_work(is_memop_on, id, UINT64_MAX);
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute,
                               CUdeviceptr address)
{
    BEGIN();
    struct region *region = region_at(address);
    if (!region || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS)
        return CUDA_ERROR_INVALID_VALUE;
    if (region->kind == RESERVED)
        return CUDA_ERROR_NOT_SUPPORTED;
    if ((region->syncs_memops = *(const unsigned *)value))
        await(has_no_memops, (void *)region->id);
    return CUDA_SUCCESS;
}
