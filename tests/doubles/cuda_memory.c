/* cuda_memory.c - every kind of allocation, and what is known about an address.
 * Device addresses lie in an inaccessible arena, and their bytes at the same offset in a memfd. */
#include "cuda.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ARENA_SIZE ((size_t)64 << 30)
#define ARENA_HINT ((void *)0x7e9000000000) /* processes have equal addresses, as real ones may */
#define MOST_POISONED ((size_t)64 << 20)

int store_fd;
CUdeviceptr arena;

static char *store;
static struct region **regions; /* by address */
static size_t count;

static size_t first_after(CUdeviceptr address)
{
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (regions[middle]->base > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

struct region *region_at(CUdeviceptr address)
{
    size_t i = first_after(address);
    return i && address - regions[i - 1]->base < regions[i - 1]->size ? regions[i - 1] : NULL;
}

struct region *region_next(const struct region *previous)
{
    size_t i = previous ? first_after(previous->base) : 0;
    return i < count ? regions[i] : NULL;
}

struct region *need_base(CUdeviceptr address, unsigned kinds)
{
    struct region *region = region_at(address);
    if (!region || region->base != address || !(kinds >> region->kind & 1))
        misuse("base", "%s needs the start of an allocation of the right kind", present_call);
    return region;
}

static struct region *add(enum kind kind, CUdeviceptr base, size_t size, CUcontext context)
{
    size_t i = first_after(base), pieces = kind == RESERVED ? size / PIECE : 0;
    struct region *region = allocate(sizeof *region + pieces * sizeof *region->pieces);
    *region = (struct region){ .kind = kind,
                               .base = base,
                               .size = size,
                               .bytes = (char *)base,
                               .id = new_id(),
                               .context = context,
                               .ordinal = context ? context->ordinal : 0 };
    if (!(regions = reallocarray(regions, ++count, sizeof *regions)))
        misuse("setup", "out of memory");
    memmove(regions + i + 1, regions + i, (count - 1 - i) * sizeof *regions);
    return regions[i] = region;
}

static void open_arena(void)
{
    void *addresses =
        mmap(ARENA_HINT, ARENA_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    store_fd = memfd_create("cuda double", MFD_CLOEXEC);
    if (addresses == MAP_FAILED || ftruncate(store_fd, ARENA_SIZE) ||
        (store = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, store_fd, 0)) ==
            MAP_FAILED)
        misuse("setup", "cannot make device memory: %m");
    madvise(store, ARENA_SIZE, MADV_DONTDUMP);
    arena = (uintptr_t)addresses;
}

/* Takes the first gap that fits, so that a freed address is reused at once. IPC mappings have their
 * own half of the arena, so that none gets its exporter's address. */
struct region *region_place(enum kind kind, size_t size, CUcontext context)
{
    if (!arena)
        open_arena();
    CUdeviceptr free_from = arena + (kind == IMPORTED ? ARENA_SIZE / 2 : 0), base;
    CUdeviceptr limit = free_from + ARENA_SIZE / 2;
    for (size_t i = first_after(free_from);; i++) {
        base = kind == RESERVED ? round_up(free_from + 1, PIECE) : free_from + HEADER_SIZE;
        if (size > ARENA_SIZE || base + size > limit)
            return NULL;
        if (i == count || base + size + HEADER_SIZE <= regions[i]->base)
            break;
        free_from = round_up(regions[i]->base + regions[i]->size, PAGE);
    }
    struct region *region = add(kind, base, size, context);
    region->bytes = store + (base - arena);
    return region;
}

void poison(char *bytes, size_t size)
{
    memset(bytes, POISON, min_size(size, MOST_POISONED));
}

void region_free(struct region *region)
{
    if (region->kind == DEVICE)
        memset(region->bytes - HEADER_SIZE, 0, sizeof(struct ipc_handle));
    if (region->kind == DEVICE && region->size > MOST_POISONED)
        madvise(region->bytes - HEADER_SIZE, region->size, MADV_REMOVE);
    if (region->kind == IMPORTED)
        mapping_close(region);
    if (region->kind == MANAGED || region->kind == PINNED)
        munmap(region->bytes, region->size);
    size_t i = first_after(region->base);
    memmove(regions + i - 1, regions + i, (count-- - i) * sizeof *regions);
    free(region);
}

void regions_free(CUcontext context)
{
    for (size_t i = count; i--;)
        if (regions[i]->context == context)
            region_free(regions[i]);
}

static struct piece *piece_at(struct region *region, CUdeviceptr address)
{
    return &region->pieces[(address - region->base) / PIECE];
}

struct region *region_check(CUdeviceptr address, size_t length, const char *user)
{
    struct region *region = region_at(address);
    if (!region && arena && address < arena + ARENA_SIZE && address + length > arena)
        misuse("freed", "%s uses device memory that is not allocated", user);
    if (!region)
        return NULL;
    if (length > region->base + region->size - address)
        misuse("bounds", "%s uses %zu bytes at offset %llu of %zu", user, length,
               address - region->base, region->size);
    if (region->kind == IMPORTED)
        mapping_check(region, user);
    for (CUdeviceptr at = address; region->kind == RESERVED && at < address + length;
         at = round_up(at + 1, PIECE))
        if (!piece_at(region, at)->is_accessible)
            misuse("access", "%s uses reserved addresses that have none", user);
    return region;
}

struct cuda_view cuda_double_view(const void *address, size_t length, const char *user)
{
    HOLD_CUDA_LOCK();
    const struct region *region = length ? region_check((uintptr_t)address, length, user) : NULL;
    if (!region)
        return (struct cuda_view){ .bytes = (char *)address };
    return (struct cuda_view){ .bytes = region->bytes + ((uintptr_t)address - region->base),
                               .is_device = region->kind < MANAGED,
                               .is_managed = region->kind == MANAGED,
                               .ordinal = region->ordinal,
                               .id = region->id };
}

unsigned long long cuda_double_id(const void *address)
{
    HOLD_CUDA_LOCK();
    const struct region *region = region_at((uintptr_t)address);
    return region ? region->id : 0;
}

/* Attributes */

CUresult cuPointerGetAttributes(unsigned asked, CUpointer_attribute *attributes, void **answers,
                                CUdeviceptr address)
{
    BEGIN();
    static struct region unknown = { .kind = REGISTERED, .ordinal = -2 };
    struct region *r = region_at(address);
    unsigned long long id = !r ? 0 : r->kind == RESERVED ? piece_at(r, address)->id : r->id;
    r = id ? r : &unknown;
    unsigned type = !id ? 0 : r->kind >= PINNED ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
#define ANSWER(name, type, value)                                                                  \
    case CU_POINTER_ATTRIBUTE_##name:                                                              \
        memcpy(answers[i], &(type){ value }, sizeof(type));                                        \
        break
    for (unsigned i = 0; i < asked; i++) {
        switch (attributes[i]) {
            ANSWER(CONTEXT, CUcontext, r->context);
            ANSWER(MEMORY_TYPE, unsigned, type);
            ANSWER(SYNC_MEMOPS, unsigned, r->syncs_memops);
            ANSWER(BUFFER_ID, unsigned long long, id);
            ANSWER(IS_MANAGED, unsigned, r->kind == MANAGED);
            ANSWER(DEVICE_ORDINAL, int, r->ordinal);
            ANSWER(IS_LEGACY_CUDA_IPC_CAPABLE, unsigned, r->kind == DEVICE);
            ANSWER(RANGE_START_ADDR, CUdeviceptr, r->base);
            ANSWER(RANGE_SIZE, size_t, r->size);
        default:
            misuse("unsupported", "pointer attribute %d", (int)attributes[i]);
        }
    }
    return CUDA_SUCCESS;
}

/* Memory that a context owns */

CUresult cuMemAlloc(CUdeviceptr *out, size_t size)
{
    BEGIN();
    CUcontext context = need_context();
    struct region *region = size ? region_place(DEVICE, size, context) : NULL;
    if (!region)
        return size ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_VALUE;
    poison(region->bytes, size);
    *out = region->base;
    return CUDA_SUCCESS;
}

static CUresult allocate_on_host(enum kind kind, void *out, size_t size)
{
    CUcontext context = need_context();
    char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED)
        return size ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_VALUE;
    poison(bytes, size);
    add(kind, (uintptr_t)bytes, size, context);
    memcpy(out, &bytes, sizeof bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemAllocManaged(CUdeviceptr *out, size_t size, unsigned flags)
{
    BEGIN();
    return flags ? allocate_on_host(MANAGED, out, size) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAllocHost(void **out, size_t size)
{
    BEGIN();
    return allocate_on_host(PINNED, out, size);
}

/* Only the default stream is waited for, so that a copy left on any other one is caught. */
static CUresult release(CUdeviceptr base, unsigned kinds)
{
    need_context();
    CUcontext owner = base ? need_base(base, kinds)->context : NULL;
    if (owner)
        stream_finish(owner->legacy);
    if (base)
        region_free(need_base(base, kinds));
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr base)
{
    BEGIN();
    return release(base, 1 << DEVICE | 1 << MANAGED | 1 << POOLED);
}

CUresult cuMemFreeHost(void *base)
{
    BEGIN();
    return release((uintptr_t)base, 1 << PINNED);
}

CUresult cuMemHostRegister(void *address, size_t size, unsigned flags)
{
    BEGIN();
    CUcontext context = need_context();
    size_t next = first_after((uintptr_t)address);
    if (region_at((uintptr_t)address) ||
        (next < count && regions[next]->base - (uintptr_t)address < size))
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    if (!address || !size)
        return CUDA_ERROR_INVALID_VALUE;
    add(REGISTERED, (uintptr_t)address, size, context);
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *base)
{
    BEGIN();
    return release((uintptr_t)base, 1 << REGISTERED);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *out, void *address, unsigned flags)
{
    BEGIN();
    need_context();
    const struct region *region = region_at(*out = (uintptr_t)address);
    return region && region->kind >= PINNED && !flags ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* Pools. The memory is the caller's only once the stream has come that far. */

CUresult cuMemAllocAsync(CUdeviceptr *out, size_t size, CUstream handle)
{
    BEGIN();
    CUstream stream = stream_find(handle);
    struct region *region = size ? region_place(POOLED, size, NULL) : NULL;
    *out = region ? region->base : 0;
    if (!region)
        return size ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
    region->ordinal = stream_ordinal(stream);
    fill_queue(stream, region->base, POISON, min_size(size, MOST_POISONED));
    return CUDA_SUCCESS;
}

static bool free_in_turn(void *base)
{
    region_free(need_base((uintptr_t)base, 1 << POOLED | 1 << DEVICE));
    return true;
}

CUresult cuMemFreeAsync(CUdeviceptr base, CUstream stream)
{
    BEGIN();
    if (base)
        cuda_double_launch(stream, free_in_turn, (void *)base);
    stream_hurry(stream_find(stream));
    return CUDA_SUCCESS;
}

/* Virtual memory. A handle encodes the number of pieces and the device. */

CUresult cuMemGetAllocationGranularity(size_t *size, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags option)
{
    BEGIN();
    *size = PIECE;
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, unsigned long long flags)
{
    BEGIN();
    CUmemLocation where = properties->location;
    if (!size || size % PIECE || flags || properties->type != CU_MEM_ALLOCATION_TYPE_PINNED ||
        where.type != CU_MEM_LOCATION_TYPE_DEVICE || where.id < 0 || where.id >= device_count)
        return CUDA_ERROR_INVALID_VALUE;
    *handle = size | (unsigned)where.id;
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    BEGIN();
    return handle >= PIECE ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAddressReserve(CUdeviceptr *out, size_t size, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags)
{
    BEGIN();
    if (!size || size % PIECE || alignment > PIECE || flags)
        return CUDA_ERROR_INVALID_VALUE;
    const struct region *region = region_place(RESERVED, size, NULL);
    *out = region ? region->base : 0;
    return region ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static struct region *need_pieces(CUdeviceptr address, size_t size, bool are_mapped)
{
    struct region *region = region_at(address);
    if (!region || region->kind != RESERVED || (address | size) % PIECE ||
        size > region->base + region->size - address)
        misuse("pieces", "%s needs whole ones, in one reservation", present_call);
    for (size_t i = 0; i < size / PIECE; i++)
        if ((piece_at(region, address)[i].id != 0) != are_mapped)
            misuse("pieces", "%s needs ones that are %smapped", present_call,
                   are_mapped ? "" : "not ");
    return region;
}

CUresult cuMemAddressFree(CUdeviceptr base, size_t size)
{
    BEGIN();
    if (need_base(base, 1 << RESERVED)->size != size)
        return CUDA_ERROR_INVALID_VALUE;
    region_free(need_pieces(base, size, false));
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    BEGIN();
    struct region *region = need_pieces(address, size, false);
    if (offset || flags || size / PIECE != handle / PIECE)
        return CUDA_ERROR_NOT_SUPPORTED;
    struct piece mapped = { .id = new_id() };
    for (size_t i = 0; i < size / PIECE; i++)
        piece_at(region, address)[i] = mapped;
    region->ordinal = (int)(handle % PIECE);
    poison(region->bytes + (address - region->base), size);
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size)
{
    BEGIN();
    struct region *region = need_pieces(address, size, true);
    memset(piece_at(region, address), 0, size / PIECE * sizeof(struct piece));
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *grants,
                        size_t grant_count)
{
    BEGIN();
    struct region *region = need_pieces(address, size, true);
    for (size_t g = 0; g < grant_count; g++)
        for (size_t i = 0; i < size / PIECE && grants[g].location.id == region->ordinal; i++)
            piece_at(region, address)[i].is_accessible =
                grants[g].flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    return CUDA_SUCCESS;
}
