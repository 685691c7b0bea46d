/* buffers.h - buffers in each kind of memory that CUDA offers, through the driver's API alone.
 * The variable MEMORY picks the usual kind: one of `kind_names`, or "mixed" for any at random. */
#pragma once

#include <pthread.h>

#include "tests/doubles/gpu_api.h"
#undef COUNT_OF /* the harness has its own */
#include "tests/mpi/harness.h"

#define CU(call) CHECK((call) == CUDA_SUCCESS)

enum memory { HOST, PINNED, DEVICE, MANAGED, POOL, VMM, MEMORIES };
enum { GUARD = 256, GUARD_BYTE = 0x3c };
/* SHORT is eager on every transport, MEDIUM is a few short chunks, and LONG is more full chunks
 * than a pipeline holds. */
enum { SHORT = 1000, MEDIUM = 100000, LONG = (5 << 19) + 8 };

struct buffer {
    char *at; /* with a guard on each side */
    size_t length;
    enum memory kind;
    CUdeviceptr reserved;
    size_t piece;
};

static CUdevice device;
static CUcontext context;

static inline void start_cuda(void)
{
    int count;
    if (context)
        return;
    CU(cuInit(0));
    CU(cuDeviceGetCount(&count));
    CU(cuDeviceGet(&device, number_from("OMPI_COMM_WORLD_LOCAL_RANK") % count));
    CU(cuDevicePrimaryCtxRetain(&context, device));
    CU(cuCtxSetCurrent(context));
}

static inline CUdeviceptr on_device(const void *address)
{
    return (uintptr_t)address;
}

static inline enum memory usual_kind(void)
{
    static const char *const kind_names[] = {
        "host", "pinned", "device", "managed", "pool", "vmm"
    };
    static _Thread_local uint64_t state;
    const char *name = getenv("MEMORY");
    for (int kind = 0; name && kind < MEMORIES; kind++)
        if (strcmp(name, kind_names[kind]) == 0)
            return kind;
    if (!name)
        return DEVICE;
    CHECK(strcmp(name, "mixed") == 0);
    state += (uint64_t)number_from("SEED") * 1000 + (uint64_t)number_from("OMPI_COMM_WORLD_RANK");
    int pick = random_below(&state, MEMORIES + 3);
    return pick < MEMORIES ? pick : DEVICE;
}

/* It straddles two pieces, as a tensor in one of PyTorch's expandable segments may. */
static inline CUdeviceptr map_pieces(struct buffer *b, size_t span)
{
    CUmemAllocationProp wanted = { .type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                   .location = { CU_MEM_LOCATION_TYPE_DEVICE, device } };
    CUmemAccessDesc access = { wanted.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
    size_t grain, before = span / 32 * 16;
    CU(cuMemGetAllocationGranularity(&grain, &wanted, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    b->piece = ((span - before) / grain + 1) * grain;
    CU(cuMemAddressReserve(&b->reserved, 2 * b->piece, 0, 0, 0));
    for (size_t i = 0; i < 2; i++) {
        CUmemGenericAllocationHandle piece;
        CU(cuMemCreate(&piece, b->piece, &wanted, 0));
        CU(cuMemMap(b->reserved + i * b->piece, b->piece, 0, piece, 0));
        CU(cuMemRelease(piece));
    }
    CU(cuMemSetAccess(b->reserved, 2 * b->piece, &access, 1));
    return b->reserved + b->piece - before;
}

/* The copy may still be on the default stream when this returns. */
static inline void store(struct buffer b, const void *bytes)
{
    CHECK(b.at);
    char *image =
        memset(allocate(b.length + GUARD + GUARD, 1), GUARD_BYTE, b.length + GUARD + GUARD);
    memcpy(image + GUARD, bytes, b.length);
    if (b.kind <= PINNED)
        memcpy(b.at - GUARD, image, b.length + GUARD + GUARD);
    else
        CU(cuMemcpyHtoD(on_device(b.at - GUARD), image, b.length + GUARD + GUARD));
    free(image);
}

/* Returns a copy to free, having checked the guards. */
static inline void *fetch(struct buffer b)
{
    unsigned char *image = allocate(b.length + GUARD + GUARD, 1);
    if (b.kind <= PINNED)
        memcpy(image, b.at - GUARD, b.length + GUARD + GUARD);
    else
        CU(cuMemcpyDtoH(image, on_device(b.at - GUARD), b.length + GUARD + GUARD));
    for (size_t i = 0; i < GUARD; i++)
        CHECK(image[i] == GUARD_BYTE && image[GUARD + b.length + i] == GUARD_BYTE);
    return memmove(image, image + GUARD, b.length);
}

static inline struct buffer buffer_in(enum memory kind, const void *bytes, size_t length)
{
    struct buffer b = { .length = length, .kind = kind };
    size_t span = length + GUARD + GUARD;
    CUdeviceptr base = 0;
    void *host = NULL;
    start_cuda();
    if (kind == HOST)
        host = allocate(span, 1);
    else if (kind == PINNED)
        CU(cuMemAllocHost(&host, span));
    else if (kind == DEVICE)
        CU(cuMemAlloc(&base, span));
    else if (kind == MANAGED)
        CU(cuMemAllocManaged(&base, span, CU_MEM_ATTACH_GLOBAL));
    else if (kind == POOL)
        CU(cuMemAllocAsync(&base, span, CU_STREAM_LEGACY));
    else
        base = map_pieces(&b, span);
    char *start = kind <= PINNED ? host : (char *)(uintptr_t)base;
    CHECK(start);
    b.at = start + GUARD;
    store(b, bytes);
    return b;
}

static inline void discard(struct buffer b)
{
    char *base = b.at - GUARD;
    if (b.kind == HOST) {
        free(base);
    } else if (b.kind == PINNED) {
        CU(cuMemFreeHost(base));
    } else if (b.kind == POOL) {
        CU(cuMemFreeAsync(on_device(base), CU_STREAM_LEGACY));
    } else if (b.kind == VMM) {
        CU(cuStreamSynchronize(CU_STREAM_LEGACY));
        CU(cuMemUnmap(b.reserved, b.piece));
        CU(cuMemUnmap(b.reserved + b.piece, b.piece));
        CU(cuMemAddressFree(b.reserved, 2 * b.piece));
    } else {
        CU(cuMemFree(on_device(base)));
    }
}

static inline struct buffer buffer_of(const void *bytes, size_t length)
{
    return buffer_in(usual_kind(), bytes, length);
}

/* Special seeds: BLANK gives zeros, and QUEUED gives what hold_stream_then_fill() writes. */
enum { BLANK = -1, QUEUED = -2, QUEUED_BYTE = 0x11 };

static inline unsigned char *bytes_for(size_t length, int seed)
{
    return seed >= 0 ? patterned(length, seed)
                     : memset(allocate(length, 1), seed == QUEUED ? QUEUED_BYTE : 0, length);
}

static inline struct buffer filled_in(enum memory kind, size_t length, int seed)
{
    unsigned char *bytes = bytes_for(length, seed);
    struct buffer b = buffer_in(kind, bytes, length);
    free(bytes);
    return b;
}

static inline struct buffer filled(size_t length, int seed)
{
    return filled_in(usual_kind(), length, seed);
}

static inline void refill(struct buffer b, int seed)
{
    unsigned char *bytes = bytes_for(b.length, seed);
    store(b, bytes);
    free(bytes);
}

static inline bool equals(struct buffer b, const void *expected)
{
    void *got = fetch(b);
    bool is_equal = memcmp(got, expected, b.length) == 0;
    free(got);
    return is_equal;
}

static inline bool holds(struct buffer b, int seed)
{
    unsigned char *expected = bytes_for(b.length, seed);
    bool is_equal = equals(b, expected);
    free(expected);
    return is_equal;
}

/* These check a buffer, and then discard it. */

static inline bool ends_as(struct buffer b, const void *expected)
{
    bool is_equal = equals(b, expected);
    discard(b);
    return is_equal;
}

static inline bool ends_with(struct buffer b, int seed)
{
    bool is_equal = holds(b, seed);
    discard(b);
    return is_equal;
}

/* Passes a message round the ring. */
static inline void pass_on(size_t length)
{
    struct buffer out = filled(length, rank), in = filled(length, BLANK);
    MPI_Sendrecv(out.at, (int)length, MPI_BYTE, next, 0, in.at, (int)length, MPI_BYTE, previous, 0,
                 WORLD, MPI_STATUS_IGNORE);
    CHECK(ends_with(in, previous) && ends_with(out, rank));
}

/* Holding the default stream stands in for a long kernel, which ends by filling a buffer. */

static _Atomic uint32_t *stream_flag;

static inline void hold_stream_then_fill(struct buffer b)
{
    CUdeviceptr flag;
    if (!stream_flag)
        CU(cuMemAllocHost((void **)&stream_flag, sizeof *stream_flag));
    CU(cuStreamSynchronize(CU_STREAM_LEGACY));
    *stream_flag = 0;
    flag = on_device((void *)stream_flag);
    CU(cuStreamWaitValue32(CU_STREAM_LEGACY, flag, 1, CU_STREAM_WAIT_VALUE_EQ));
    CU(cuMemsetD8Async(on_device(b.at), QUEUED_BYTE, b.length, CU_STREAM_LEGACY));
}

static inline void release_stream(void)
{
    *stream_flag = 1;
}

static inline void *release_after_a_pause(void *unused)
{
    pause_ms(20); /* how long the imagined kernel runs */
    release_stream();
    return NULL;
}

/* Releases the stream from a thread, for a call that blocks. The caller joins the thread. */
static inline pthread_t release_stream_soon(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, release_after_a_pause, NULL) == 0);
    return thread;
}
