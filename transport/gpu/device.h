/* device.h - finds out where a buffer is, and copies GPU memory in the right CUDA context.
 *
 * Nothing here initialises CUDA; that is left to the program. Copies go on streams of our own,
 * which never wait for the program's work. To come after that work, a caller first waits for an
 * event on the default stream. A failed copy ends the process, because its data is lost.
 *
 * The caller serialises the gpu_event functions. Any thread may call the others. */
#pragma once

#include <stdbool.h>

#include "common/cuda.h"

enum memory_kind {
    MEMORY_HOST,    /* unknown to CUDA */
    MEMORY_PINNED,  /* host memory that CUDA has page-locked */
    MEMORY_DEVICE,  /* from cudaMalloc */
    MEMORY_MANAGED, /* from cudaMallocManaged */
    MEMORY_MAPPED,  /* from a pool or the virtual memory API; no context owns it */
};

/* Each kind of work has its own stream, so that none waits behind another. */
enum gpu_stream { STREAM_TO_HOST, STREAM_TO_DEVICE, STREAM_TO_PEER, STREAM_NCCL, STREAM_COUNT };

/* One CUDA context, with our streams and events in it. It is never destroyed, because the program
 * may have reset the device by then, which leaves the handles invalid. */
struct gpu {
    CUcontext context;
    unsigned long long id; /* after a reset the context may have the same handle, but a new id */
    CUdevice device;
    bool is_primary; /* it is the device's primary context, which CUDA's runtime uses */
    CUstream streams[STREAM_COUNT];
    CUevent *spare_events; /* released events, kept for reuse */
    size_t spare_count;
    size_t event_count; /* how many events have been created in all */
    struct gpu *next;
};

struct gpu_place {
    enum memory_kind kind;
    struct gpu *gpu; /* NULL if the CPU should do the copying */
};

/* The whole of what one call of cudaMalloc returned. */
struct gpu_allocation {
    CUdeviceptr base;
    size_t size;
    unsigned long long id; /* unlike the address, it is never reused within a process */
};

/* Whether gpu_load has found a driver. If not, all memory is the host's, and nothing else here may
 * be called, except with a NULL GPU where that is allowed. */
extern bool gpu_has_driver;
/* Whether gpu_load has been called. */
extern bool gpu_was_sought;
/* A GPU whose default stream the current operation has already waited for, or NULL. A collective
 * sets it, for example, so that its messages do not wait for work that the program queued later. */
extern _Thread_local const struct gpu *gpu_synchronized;

/* Loads the driver on the first call, unless the setting gpu is off. Returns a text for the user,
 * which gives the driver's version or says why there is none. */
const char *gpu_load(void);
/* Asks the driver what kind of memory is at this address. */
struct gpu_place gpu_locate(const void *address) NOINLINE;
/* Finds the allocation that holds all these bytes. Returns false if there is none, or if it is of a
 * kind that CUDA IPC cannot share. */
bool gpu_find_allocation(const void *address, size_t length, struct gpu_allocation *out);
/* Returns false once the program has destroyed the context or reset its device. */
bool gpu_is_alive(const struct gpu *gpu);
/* Whether the default stream has unfinished work, or cannot be asked during a graph's capture. */
bool gpu_is_busy(const struct gpu *gpu);

/* gpu_enter makes the context current, and gpu_leave restores the caller's. NULL does nothing.
 * Calls between the two do not break a CUDA graph that any thread of the program is capturing. */
void gpu_enter(const struct gpu *gpu);
void gpu_leave(const struct gpu *gpu);
/* As gpu_enter, but if the context cannot be made current it returns false instead of exiting. */
bool gpu_try_enter(const struct gpu *gpu);

/* Copies */

/* A 2D copy of `count` rows of `width` bytes. Either side may be on the host or on a GPU. */
struct gpu_rows {
    char *into;
    const char *from;
    size_t width, count;
    size_t into_pitch, from_pitch; /* the distance from the start of one row to the next */
};

/* Queues a copy on one of our streams, and does not wait for it. */
void gpu_copy(struct gpu *gpu, enum gpu_stream stream, const struct gpu_rows *rows);
/* Waits for everything on one of our streams. */
void gpu_finish_copies(struct gpu *gpu, enum gpu_stream stream);
/* Waits for the program's default stream, unless `gpu` is NULL or is gpu_synchronized. */
void gpu_finish_default_stream(struct gpu *gpu);

/* Events. A NULL event counts as complete. */

/* Returns an event that completes with everything that is now on one of our streams. */
CUevent gpu_event_record(struct gpu *gpu, enum gpu_stream stream);
/* The same for the program's default stream. Returns NULL if there is nothing to wait for. */
CUevent gpu_event_record_default(struct gpu *gpu);
/* Returns whether the event is complete, and releases it if so. */
bool gpu_event_test(struct gpu *gpu, CUevent *event);
/* Takes an event back for reuse, complete or not, and sets `*event` to NULL. */
void gpu_event_release(struct gpu *gpu, CUevent *event);
