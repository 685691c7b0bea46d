/* device.h - finds out where memory is, and works in its CUDA context.
 * Nothing here initialises CUDA. Copies go on streams of our own, which never wait for the
 * program's work; a gate says when that is done. A failed copy ends the process, as its data is
 * lost. Events are for whoever holds the library's lock; any thread may use the rest. */
#pragma once

#include <stdbool.h>

#include "common/cuda.h"

enum memory_kind {
    MEMORY_HOST,
    MEMORY_PINNED,
    MEMORY_DEVICE,
    MEMORY_MANAGED,
    MEMORY_MAPPED, /* from a pool or the virtual memory API, so in pieces that no context owns */
};

enum gpu_stream { STREAM_TO_HOST, STREAM_TO_DEVICE, STREAM_TO_PEER, STREAM_NCCL, STREAM_COUNT };

/* One context. It is never dismantled, since the program may have reset the device by then. */
struct gpu {
    CUcontext context;
    unsigned long long id; /* a reset changes it */
    CUdevice device;
    bool is_primary;
    CUstream streams[STREAM_COUNT];
    CUevent *spare_events;
    size_t spare_count, event_count;
    struct gpu *next;
};

struct gpu_place {
    enum memory_kind kind;
    struct gpu *gpu; /* NULL if the CPU should do the copying */
};

struct gpu_allocation {
    CUdeviceptr base;
    size_t size;
    unsigned long long id; /* never used again in its process */
};

/* Unless it is set, all memory is the host's, and only gpu_load may be called. */
extern bool gpu_has_driver;
/* The one whose default stream this thread's present work has already waited for, or NULL. */
extern _Thread_local const struct gpu *gpu_synchronized;

/* Tries once, unless the setting gpu is off. Returns what was found, or why nothing was. */
const char *gpu_load(void);
struct gpu_place gpu_locate(const void *address) NOINLINE;
/* Returns false unless those bytes lie in one allocation that can be shared with others. */
bool gpu_find_allocation(const void *address, size_t length, struct gpu_allocation *out);
bool gpu_is_alive(const struct gpu *gpu);
bool gpu_is_busy(const struct gpu *gpu); /* with work on its default stream */

/* Make its context current, and the caller's again. NULL does nothing. */
void gpu_enter(const struct gpu *gpu);
void gpu_leave(const struct gpu *gpu);

/* `count` runs of `width` bytes, each a pitch after the last. Either end may be anywhere. */
struct gpu_rows {
    char *into;
    const char *from;
    size_t width, count, into_pitch, from_pitch;
};

void gpu_copy(struct gpu *gpu, enum gpu_stream stream, const struct gpu_rows *rows);
void gpu_finish_copies(struct gpu *gpu, enum gpu_stream stream);
void gpu_finish_default_stream(struct gpu *gpu);

/* These return an event for what is on the stream so far. NULL is one that has passed. */
CUevent gpu_event_record(struct gpu *gpu, enum gpu_stream stream);
CUevent gpu_event_record_default(struct gpu *gpu); /* on the default stream */
/* These take the event back, and clear it: once it has passed, and at once. */
bool gpu_event_test(struct gpu *gpu, CUevent *event);
void gpu_event_release(struct gpu *gpu, CUevent *event);
