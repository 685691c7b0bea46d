/* cuda.h - the part of CUDA's driver API that Muster calls, through `cu`, so that building needs no
 * toolkit. If NVIDIA's cuda.h was included first, as in a test, this header uses its types and
 * checks its own constants, layouts and prototypes against it. */
#pragma once

#include "common/message.h"

/* clang-format off */
#define CUDA_CONSTANTS(X)                                                                          \
    X(CUDA_SUCCESS, 0) X(CUDA_ERROR_ALREADY_MAPPED, 208) X(CUDA_ERROR_NOT_READY, 600)              \
    X(CU_MEMORYTYPE_HOST, 1) X(CU_MEMORYTYPE_DEVICE, 2) X(CU_MEMORYTYPE_UNIFIED, 4)                \
    X(CU_POINTER_ATTRIBUTE_CONTEXT, 1) X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                      \
    X(CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, 6) X(CU_POINTER_ATTRIBUTE_BUFFER_ID, 7)                    \
    X(CU_POINTER_ATTRIBUTE_IS_MANAGED, 8) X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                \
    X(CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, 10)                                         \
    X(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11) X(CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12)            \
    X(CU_STREAM_NON_BLOCKING, 1) X(CU_EVENT_DISABLE_TIMING, 2)                                     \
    X(CU_MEMHOSTREGISTER_PORTABLE, 1) X(CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1)                   \
    X(CU_STREAM_CAPTURE_MODE_RELAXED, 2) X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906)

/* Each row has a function's name without "cu", the suffix of the version that we call, and the types
 * of its parameters. */
#define CUDA_CALLS(X)                                                                              \
    X(Init, , unsigned)                                                                            \
    X(DriverGetVersion, , int *)                                                                   \
    X(GetErrorName, , CUresult, const char **)                                                     \
    X(DeviceGet, , CUdevice *, int)                                                                \
    X(DeviceGetCount, , int *)                                                                     \
    X(DeviceGetName, , char *, int, CUdevice)                                                      \
    X(DeviceGetPCIBusId, , char *, int, CUdevice)                                                  \
    X(DeviceGetUuid, _v2, CUuuid *, CUdevice)                                                      \
    X(DevicePrimaryCtxGetState, , CUdevice, unsigned *, int *)                                     \
    X(DevicePrimaryCtxRetain, , CUcontext *, CUdevice)                                             \
    X(DevicePrimaryCtxRelease, _v2, CUdevice)                                                      \
    X(CtxGetCurrent, , CUcontext *)                                                                \
    X(CtxGetDevice, , CUdevice *)                                                                  \
    X(CtxPushCurrent, _v2, CUcontext)                                                              \
    X(CtxPopCurrent, _v2, CUcontext *)                                                             \
    X(PointerGetAttributes, , unsigned, CUpointer_attribute *, void **, CUdeviceptr)               \
    X(PointerSetAttribute, , const void *, CUpointer_attribute, CUdeviceptr)                       \
    X(MemHostRegister, _v2, void *, size_t, unsigned)                                              \
    X(MemcpyAsync, , CUdeviceptr, CUdeviceptr, size_t, CUstream)                                   \
    X(Memcpy2DAsync, _v2, const CUDA_MEMCPY2D *, CUstream)                                         \
    X(StreamCreate, , CUstream *, unsigned)                                                        \
    X(StreamQuery, , CUstream)                                                                     \
    X(StreamSynchronize, , CUstream)                                                               \
    X(StreamIsCapturing, , CUstream, CUstreamCaptureStatus *)                                      \
    X(ThreadExchangeStreamCaptureMode, , CUstreamCaptureMode *)                                    \
    X(EventCreate, , CUevent *, unsigned)                                                          \
    X(EventRecord, , CUevent, CUstream)                                                            \
    X(EventQuery, , CUevent)                                                                       \
    X(IpcGetMemHandle, , CUipcMemHandle *, CUdeviceptr)                                            \
    X(IpcOpenMemHandle, _v2, CUdeviceptr *, CUipcMemHandle, unsigned)                              \
    X(IpcCloseMemHandle, , CUdeviceptr)

/* A driver for CUDA 11 lacks these, and their pointers are then NULL. */
#define CUDA_NEWER_CALLS(X) X(CtxGetId, , CUcontext, unsigned long long *)
/* clang-format on */

/* The layout of CUDA_MEMCPY2D. */
struct cuda_memcpy2d {
    size_t srcXInBytes, srcY;
    unsigned srcMemoryType;
    const void *srcHost;
    unsigned long long srcDevice;
    void *srcArray;
    size_t srcPitch, dstXInBytes, dstY;
    unsigned dstMemoryType;
    void *dstHost;
    unsigned long long dstDevice;
    void *dstArray;
    size_t dstPitch, WidthInBytes, Height;
};

#define DECLARE_CONSTANT(name, value) enum { name = (value) };
#define CHECK_CONSTANT(name, value) _Static_assert((name) == (value), #name);

#ifdef CUDA_VERSION
#define CHECK_OFFSET(field)                                                                        \
    CHECK_CONSTANT(offsetof(CUDA_MEMCPY2D, field), offsetof(struct cuda_memcpy2d, field))
CUDA_CONSTANTS(CHECK_CONSTANT)
CHECK_OFFSET(srcMemoryType)
CHECK_OFFSET(srcDevice)
CHECK_OFFSET(srcPitch)
CHECK_OFFSET(dstMemoryType)
CHECK_OFFSET(dstDevice)
CHECK_OFFSET(dstPitch)
CHECK_OFFSET(WidthInBytes)
CHECK_OFFSET(Height)
#else
CUDA_CONSTANTS(DECLARE_CONSTANT)
#define CU_STREAM_LEGACY ((CUstream)1)
typedef unsigned CUresult, CUpointer_attribute, CUstreamCaptureMode, CUstreamCaptureStatus;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct cuda_memcpy2d CUDA_MEMCPY2D;
typedef struct {
    char bytes[16];
} CUuuid;
typedef struct {
    char reserved[64];
} CUipcMemHandle;
#endif

#define CUDA_PROTOTYPE(name, suffix, ...) CUresult cu##name##suffix(__VA_ARGS__);
#define CUDA_POINTER(name, suffix, ...) __typeof__(cu##name##suffix) *(name);

CUDA_CALLS(CUDA_PROTOTYPE)
CUDA_NEWER_CALLS(CUDA_PROTOTYPE)

/* cu.Init is cuInit, and so on. The driver is loaded once for each process, so this is global. */
extern struct cuda_calls {
    CUDA_CALLS(CUDA_POINTER)
    CUDA_NEWER_CALLS(CUDA_POINTER)
} cu;

/* Loads the driver, without initialising it. Returns its version, as 13000 for 13.0, or -ENOENT. */
int cuda_load(struct cause *cause);
/* Returns a name such as "CUDA_ERROR_NOT_READY". The driver must be loaded. */
const char *cuda_error_name(CUresult error);
