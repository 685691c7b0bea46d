/* cuda.h - a test double of CUDA's driver, libcuda.so.1.
 * The CPU faults on device memory, which starts full of 0xA5. Queued work runs as late as the API
 * allows: once it is waited for, or after up to three polls. Misuse gets one line, "cuda double:
 * RULE: detail", and SIGABRT. A call that a correct program may try and see fail returns an error.
 *
 *   CUDA_DOUBLE_DEVICES    how many each host has (8, or as many as CUDA_DOUBLE_PCI lists)
 *   CUDA_DOUBLE_PCI        their bus ids, with commas between (0000:10:00.0,0000:11:00.0,...)
 *   CUDA_VISIBLE_DEVICES   numbers, or prefixes of UUIDs. Device 3's starts GPU-03d0b1e0
 *   CUDA_DOUBLE_FAIL       CALL[:N],... fail with CUDA_ERROR_UNKNOWN, always or the Nth time only.
 *                          Names have no _v2
 *   CUDA_DOUBLE_FAIL_RANK  only where OMPI_COMM_WORLD_RANK is this
 *   CUDA_DOUBLE_COUNTS=1   at exit, prints "cuda double: calls: cuInit=1 ... most_mappings=0":
 *                          the calls made, by name, and the most IPC mappings open at once
 *   CUDA_DOUBLE_TIMEOUT    the seconds that a call may block (40)
 *   SEED                   picks the delays, together with OMPI_COMM_WORLD_RANK
 *
 * It has no kernels, and no contexts but the primary ones. Memory from cuMemCreate keeps its
 * contents only while it is mapped. It captures only empty graphs, and a call that would ruin a
 * capture counts as misuse. nccl.h lists the variables of the NCCL double. */
#pragma once

#include "cuda_hooks.h"
#include "gpu_calls.h"

#pragma GCC visibility push(hidden)

enum { POISON = 0xA5, PAGE = 4096, PIECE = 2 << 20, HEADER_SIZE = 512 };

struct CUctx_st {
    unsigned long long id; /* 0 unless it is active */
    int ordinal, physical, retains;
    CUstream legacy;
};

enum kind { DEVICE, POOLED, RESERVED, IMPORTED, MANAGED, PINNED, REGISTERED };

/* What an IPC handle holds. */
struct ipc_handle {
    uint64_t mark, id, offset, size;
    uint32_t host;
    int pid, fd, physical;
};

struct region {
    enum kind kind;
    CUdeviceptr base;
    size_t size;
    char *bytes; /* where the CPU finds them; device memory has its IPC handle just before */
    unsigned long long id;
    CUcontext context; /* NULL if none owns it */
    int ordinal;
    bool syncs_memops;
    struct ipc_handle ipc_handle; /* IMPORTED */
    int opens;
    struct piece { /* RESERVED: one for every PIECE bytes */
        unsigned long long id;
        bool is_accessible;
    } pieces[];
};

/* Queued work: a copy, a fill, or a function that is called until it returns true. */
struct work {
    struct span {
        CUdeviceptr address;
        size_t pitch;
        unsigned long long id; /* of its region, when it was queued */
    } into, from;
    size_t width, height;
    unsigned char value;
    bool is_memop; /* from one of the calls that are named synchronous */
    bool (*step)(void *argument);
    void *argument;
    const char *call;
    uint64_t number, due;
    struct work *next;
    char staged[];
};

/* cuda_contexts.c */
/* Starts every call: takes the lock until it returns, counts it, and perhaps fails it. */
#define BEGIN_AT_ANY_TIME()                                                                        \
    static struct call this_call = { .function = __func__ };                                       \
    HOLD_CUDA_LOCK();                                                                              \
    if (call_count(&this_call))                                                                    \
    return CUDA_ERROR_UNKNOWN
#define BEGIN()                                                                                    \
    BEGIN_AT_ANY_TIME();                                                                           \
    capture_check_call(this_call.name);                                                            \
    if (!device_count)                                                                             \
    return CUDA_ERROR_NOT_INITIALIZED
extern int device_count;
extern uint32_t host_number;
unsigned long long new_id(void);
CUcontext need_context(void);

/* cuda_memory.c */
extern int store_fd;
extern CUdeviceptr arena;
/* NULL for ordinary memory, and for a device address that is not allocated. */
struct region *region_at(CUdeviceptr address);
struct region *need_base(CUdeviceptr address, unsigned kinds);
/* Makes a region at a free device address. Returns NULL if there is no room. */
struct region *region_place(enum kind kind, size_t size, CUcontext context);
void region_free(struct region *region);
void regions_free(CUcontext context);
struct region *region_next(const struct region *previous);
/* Aborts unless those bytes may be used. Returns their region, or NULL for ordinary memory. */
struct region *region_check(CUdeviceptr address, size_t length, const char *user);
void poison(char *bytes, size_t size);

/* cuda_ipc.c */
void mapping_check(const struct region *mapping, const char *user);
void mapping_close(struct region *mapping);

/* cuda_streams.c */
extern uint64_t running_number; /* of the work that is running, or else the highest so far */
CUstream stream_new(CUcontext context, bool is_blocking);
/* Both resolve the default stream. The second always needs a current context. */
CUstream stream_check(CUstream handle);
CUstream stream_find(CUstream handle);
int stream_ordinal(CUstream stream);
/* Whether `stream` is a default one that takes turns with `other`. */
bool stream_is_default_for(CUstream stream, CUstream other);
/* Takes over `work`, which is from `allocate`. */
void stream_add(CUstream stream, struct work *work);
/* Runs as much of the stream's work as can run now. Returns whether that was all of it. */
bool stream_hurry(CUstream stream);
void stream_finish(CUstream stream);
void streams_end(CUcontext context);
/* Returns the first work on any default stream that is earlier than `number` and `matches`. */
const struct work *default_work(bool (*matches)(const struct work *, const void *),
                                const void *argument, uint64_t number);
void await(bool (*is_done)(void *), void *argument);

/* cuda_capture.c */
/* These abort if the call, or its use of the stream, would ruin the capture of a graph. */
void capture_check_call(const char *name);
void capture_check_stream(CUstream stream);

/* cuda_copies.c */
void copy_run(const struct work *work);
void fill_queue(CUstream stream, CUdeviceptr address, unsigned char value, size_t length);

#pragma GCC visibility pop
