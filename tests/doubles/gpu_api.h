/* gpu_api.h - CUDA's driver API and NCCL, for test programs and the doubles: NVIDIA's headers if
 * they are on the include path, or else enough declarations for the same binary interface.
 * The top of the source tree must be on that path, and this folder must not. */
#pragma once

/* The linter always gets ours, so that it says the same everywhere. */
#if __has_include(<cuda.h>) && !defined(WITHOUT_NVIDIA_HEADERS) && !defined(__clang_analyzer__)
#include <cuda.h>
#if __has_include(<nccl.h>)
#include <nccl.h>
#endif
#endif

#include "transport/gpu/nccl.h"

/* clang-format off */
#define MORE_CUDA_CONSTANTS(X)                                                                     \
    X(CUDA_ERROR_INVALID_VALUE, 1) X(CUDA_ERROR_OUT_OF_MEMORY, 2) X(CUDA_ERROR_NOT_INITIALIZED, 3) \
    X(CUDA_ERROR_NO_DEVICE, 100) X(CUDA_ERROR_INVALID_DEVICE, 101)                                 \
    X(CUDA_ERROR_INVALID_CONTEXT, 201)                                                             \
    X(CUDA_ERROR_PEER_ACCESS_NOT_ENABLED, 705) X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709)             \
    X(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, 712) X(CUDA_ERROR_NOT_SUPPORTED, 801)             \
    X(CUDA_ERROR_UNKNOWN, 999) X(CU_STREAM_DEFAULT, 0) X(CU_EVENT_DEFAULT, 0)                      \
    X(CU_STREAM_WAIT_VALUE_GEQ, 0) X(CU_STREAM_WAIT_VALUE_EQ, 1) X(CU_MEM_ATTACH_GLOBAL, 1)        \
    X(CU_MEM_ALLOCATION_TYPE_PINNED, 1) X(CU_MEM_LOCATION_TYPE_DEVICE, 1)                          \
    X(CU_MEM_ACCESS_FLAGS_PROT_READWRITE, 3) X(CU_MEM_ALLOC_GRANULARITY_MINIMUM, 0)                \
    X(CU_MEM_ALLOC_GRANULARITY_RECOMMENDED, 1) X(CU_STREAM_CAPTURE_MODE_GLOBAL, 0)                 \
    X(CU_STREAM_CAPTURE_STATUS_NONE, 0) X(CU_STREAM_CAPTURE_STATUS_ACTIVE, 1)

#define MORE_CUDA_CALLS(X)                                                                         \
    X(CtxSetCurrent, , CUcontext)                                                                  \
    X(CtxSynchronize, , void)                                                                      \
    X(DevicePrimaryCtxReset, _v2, CUdevice)                                                        \
    X(MemAlloc, _v2, CUdeviceptr *, size_t)                                                        \
    X(MemFree, _v2, CUdeviceptr)                                                                   \
    X(MemAllocManaged, , CUdeviceptr *, size_t, unsigned)                                          \
    X(MemAllocHost, _v2, void **, size_t)                                                          \
    X(MemFreeHost, , void *)                                                                       \
    X(MemHostUnregister, , void *)                                                                 \
    X(MemHostGetDevicePointer, _v2, CUdeviceptr *, void *, unsigned)                               \
    X(MemAllocAsync, , CUdeviceptr *, size_t, CUstream)                                            \
    X(MemFreeAsync, , CUdeviceptr, CUstream)                                                       \
    X(MemGetAllocationGranularity, , size_t *, const CUmemAllocationProp *,                        \
      CUmemAllocationGranularity_flags)                                                            \
    X(MemAddressReserve, , CUdeviceptr *, size_t, size_t, CUdeviceptr, unsigned long long)         \
    X(MemAddressFree, , CUdeviceptr, size_t)                                                       \
    X(MemCreate, , CUmemGenericAllocationHandle *, size_t, const CUmemAllocationProp *,            \
      unsigned long long)                                                                          \
    X(MemRelease, , CUmemGenericAllocationHandle)                                                  \
    X(MemMap, , CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle, unsigned long long)     \
    X(MemUnmap, , CUdeviceptr, size_t)                                                             \
    X(MemSetAccess, , CUdeviceptr, size_t, const CUmemAccessDesc *, size_t)                        \
    X(Memcpy, , CUdeviceptr, CUdeviceptr, size_t)                                                  \
    X(MemcpyHtoD, _v2, CUdeviceptr, const void *, size_t)                                          \
    X(MemcpyDtoH, _v2, void *, CUdeviceptr, size_t)                                                \
    X(MemcpyDtoD, _v2, CUdeviceptr, CUdeviceptr, size_t)                                           \
    X(MemsetD8, _v2, CUdeviceptr, unsigned char, size_t)                                           \
    X(MemsetD8Async, , CUdeviceptr, unsigned char, size_t, CUstream)                               \
    X(StreamDestroy, _v2, CUstream)                                                                \
    X(StreamWaitValue32, _v2, CUstream, CUdeviceptr, uint32_t, unsigned)                           \
    X(StreamBeginCapture, _v2, CUstream, CUstreamCaptureMode)                                      \
    X(StreamEndCapture, , CUstream, CUgraph *)                                                     \
    X(GraphDestroy, , CUgraph)                                                                     \
    X(EventDestroy, _v2, CUevent)

#define MORE_NCCL_CONSTANTS(X)                                                                     \
    X(ncclUnhandledCudaError, 1) X(ncclSystemError, 2) X(ncclInternalError, 3)                     \
    X(ncclInvalidArgument, 4) X(ncclInvalidUsage, 5) X(ncclRemoteError, 6)
/* clang-format on */

#ifdef CUDA_VERSION
MORE_CUDA_CONSTANTS(CHECK_CONSTANT)
#else
MORE_CUDA_CONSTANTS(DECLARE_CONSTANT)
typedef unsigned CUmemAllocationGranularity_flags;
typedef struct CUgraph_st *CUgraph;
typedef unsigned long long CUmemGenericAllocationHandle;
typedef struct {
    unsigned type;
    int id;
} CUmemLocation;
typedef struct {
    unsigned type, requestedHandleTypes;
    CUmemLocation location;
    void *win32HandleMetaData;
    unsigned char allocFlags[8];
} CUmemAllocationProp;
typedef struct {
    CUmemLocation location;
    unsigned flags;
} CUmemAccessDesc;

#define cuCtxPopCurrent cuCtxPopCurrent_v2
#define cuCtxPushCurrent cuCtxPushCurrent_v2
#define cuDeviceGetUuid cuDeviceGetUuid_v2
#define cuDevicePrimaryCtxRelease cuDevicePrimaryCtxRelease_v2
#define cuDevicePrimaryCtxReset cuDevicePrimaryCtxReset_v2
#define cuEventDestroy cuEventDestroy_v2
#define cuIpcOpenMemHandle cuIpcOpenMemHandle_v2
#define cuMemAlloc cuMemAlloc_v2
#define cuMemAllocHost cuMemAllocHost_v2
#define cuMemFree cuMemFree_v2
#define cuMemHostGetDevicePointer cuMemHostGetDevicePointer_v2
#define cuMemHostRegister cuMemHostRegister_v2
#define cuMemcpy2DAsync cuMemcpy2DAsync_v2
#define cuMemcpyDtoD cuMemcpyDtoD_v2
#define cuMemcpyDtoH cuMemcpyDtoH_v2
#define cuMemcpyHtoD cuMemcpyHtoD_v2
#define cuMemsetD8 cuMemsetD8_v2
#define cuStreamBeginCapture cuStreamBeginCapture_v2
#define cuStreamDestroy cuStreamDestroy_v2
#define cuStreamWaitValue32 cuStreamWaitValue32_v2
#endif

MORE_CUDA_CALLS(CUDA_PROTOTYPE)
CHECK_CONSTANT(sizeof(CUmemAllocationProp), 32)
CHECK_CONSTANT(sizeof(CUmemAccessDesc), 12)

#ifdef NCCL_MAJOR
MORE_NCCL_CONSTANTS(CHECK_CONSTANT)
#else
MORE_NCCL_CONSTANTS(DECLARE_CONSTANT)
ncclResult_t ncclCommDestroy(ncclComm_t comm);
#endif
