/* cuda_hooks.h - what the double of CUDA offers to those of NCCL, EFA and UCX. */
#pragma once

#include <dlfcn.h>
#include <stdbool.h>

#include "gpu_api.h"

struct cuda_view {
    char *bytes;    /* where the CPU can reach them */
    bool is_device; /* false for host memory and for managed memory */
    bool is_managed;
    int ordinal;
    unsigned long long id; /* of its allocation; 0 for ordinary memory */
};

/* These abort, naming `user`, if the bytes are out of bounds or freed. The second also does if
 * work that conflicts with this use is still queued on a default stream. */
struct cuda_view cuda_double_view(const void *address, size_t length, const char *user);
struct cuda_view cuda_double_touch(const void *address, size_t length, bool writes,
                                   const char *user);
/* Returns the id of the allocation at that address, or 0. */
unsigned long long cuda_double_id(const void *address);
/* The ordinal of that stream's device. NULL gives the current context's, or -1 if there is none. */
int cuda_double_ordinal(CUstream stream);
/* The host's number in the upper half, and the device's own in the lower. */
uint64_t cuda_double_identity(int ordinal);
/* Queues a kernel, as a step that is tried under the lock until it returns true. */
void cuda_double_launch(CUstream stream, bool (*step)(void *), void *argument);

/* For doubles that also work without the CUDA double. The hooks are NULL unless it is loaded. */
struct cuda_hooks {
    __typeof__(cuda_double_view) *view;
    __typeof__(cuda_double_touch) *touch;
    __typeof__(cuda_double_id) *id;
    __typeof__(cuda_double_ordinal) *ordinal;
};

static inline struct cuda_hooks cuda_hooks_find(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return (struct cuda_hooks){ NULL };
    return (struct cuda_hooks){ dlsym(library, "cuda_double_view"),
                                dlsym(library, "cuda_double_touch"),
                                dlsym(library, "cuda_double_id"),
                                dlsym(library, "cuda_double_ordinal") };
}

/* The lock is recursive. */
int cuda_double_lock(void);
void cuda_double_unlock(const int *unused);
#define HOLD_CUDA_LOCK()                                                                           \
    __attribute__((cleanup(cuda_double_unlock), unused)) const int held = cuda_double_lock()
